"""Runs `SCRIPT ...` or `-m MODULE ...` as a rank, and fails if gloo's threads outlive it.

They would abort the process as Python shuts down, but only now and then.
"""

import atexit
import os
import runpy
import sys
from pathlib import Path


@atexit.register
def check():
    if any("gloo" in name.read_text() for name in Path("/proc/self/task").glob("*/comm")):
        os.write(2, b"gloo's threads are still running\n")
        os._exit(1)


as_module = sys.argv[1] == "-m"
del sys.argv[: 1 + as_module]
names = (runpy.run_module if as_module else runpy.run_path)(sys.argv[0], run_name="__main__")
