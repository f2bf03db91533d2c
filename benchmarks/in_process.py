"""`timed` for tiny runs of the benchmarks, where starting Python and importing torch would be nearly all the time."""

import io
import runpy
import sys
import time
from contextlib import redirect_stdout
from unittest import mock

import common


def timed(program, *arguments):
    """`common.timed`, but a tiny run keeps a Python script or one of our commands in this process."""
    if not common.TINY:
        return common.timed(program, *arguments)
    command = [str(word) for word in (arguments if program == sys.executable else (program, *arguments))]
    began = time.perf_counter()
    with mock.patch.object(sys, "argv", command), redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_path(command[0], run_name="__main__")
        except SystemExit as end:
            assert not end.code, command
    return common.Timed(time.perf_counter() - began, 0, 0, output.getvalue())
