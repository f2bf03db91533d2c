import os
import signal
import subprocess
import sys

import joblib
import psutil
import pytest
from support import BIN, cli, run, tree, wait_for

from mtcnn_data.building.workers import run_tasks

pytestmark = pytest.mark.skipif(joblib.cpu_count() < 2, reason="with one core, tasks run in the parent")
MANY = ["--size", 12, "--negatives", 900]
TWO_PASSES = """
import logging, multiprocessing, sys
from mtcnn_data.building.workers import run_tasks
from mtcnn_data.core.console import progress

def task():
    import mtcnn_data.images.header, mtcnn_data.images.picture
    return multiprocessing.current_process().name.startswith("Fork"), "numba" in sys.modules

logging.basicConfig(level=logging.INFO)
for _ in range(2):
    with progress(9, "tasks"):
        print(*set(run_tasks(task, [()] * 9, 9, 2)))
"""
SPAWNED_AND_STUCK = """
import os, threading, time
from mtcnn_data.building.workers import run_tasks

def task():
    open(f"{os.getpid()}.pid", "w").close()
    time.sleep(60)

threading.Thread(target=time.sleep, args=(60,), daemon=True).start()  # so that it cannot fork
list(run_tasks(task, [()] * 2, 2, 2))
"""


def has_ended(process):
    return not process.is_running() or process.status() == "zombie"


@pytest.fixture(scope="module")
def unbroken(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    cli("data build --workers 1", demo, *MANY, "--out", folder)
    return tree(folder)


@pytest.mark.parametrize("victim", ["parent", "worker", "interrupt"])
def test_a_killed_build_leaves_no_orphan_and_resumes(demo, unbroken, tmp_path, victim):
    command = list(map(str, [BIN / "mtcnn-data", "build", demo, *MANY, "--workers", 2]))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job hands down its SIG_IGN
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, before)
    wait_for(lambda: any(tmp_path.glob(".staging/*/*/receipts/*")))
    children = psutil.Process(process.pid).children()
    workers = [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]
    if victim == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    else:
        (workers[0] if victim == "worker" and workers else process).kill()
    errors = process.communicate()[1]
    assert process.returncode != 0 and "Traceback" not in errors
    wait_for(lambda: all(map(has_ended, children)), 20)
    assert not (tmp_path / "manifests").exists()
    cli("data build --workers 1", demo, *MANY)
    assert tree(tmp_path) == unbroken


def test_a_second_pass_still_forks_and_workers_load_no_numba_unasked():
    assert run(sys.executable, "-c", TWO_PASSES).splitlines() == ["(True, False)"] * 2


def test_spawned_workers_end_with_a_killed_parent(tmp_path):
    with subprocess.Popen([sys.executable, "-c", SPAWNED_AND_STUCK], stderr=subprocess.DEVNULL) as parent:
        wait_for(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        workers = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
        parent.kill()
    wait_for(lambda: all(map(has_ended, workers)), 20)


def test_one_worker_is_this_process():
    assert list(run_tasks(os.getpid, [()] * 2, 2, 1)) == [os.getpid()] * 2
