"""What the library does to the process that calls it, and on machines unlike this one."""

import sys
from types import SimpleNamespace

import pytest
from numba.core.caching import CacheImpl
from support import own_dataset, run

from mtcnn_data.core import jit, memory

BUILD_IN_A_HOST = """
import gc, logging, multiprocessing, random, signal, sys, threading
import numpy as np
from tqdm import tqdm
from mtcnn_data import build
from mtcnn_data.core import memory

def state():
    return (
        gc.get_threshold(), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), threading.active_count(),
        tqdm.monitor_interval, multiprocessing.get_start_method(allow_none=True), random.getstate(),
        np.random.get_state()[1].tolist(), memory._libc.cache_info(),
    )

logging.basicConfig(level=logging.INFO)
before = state()
build("set", size=12, workers=1)
assert state() == before
"""


def test_a_build_leaves_its_host_alone(tmp_path):
    own_dataset(tmp_path / "set", [["a.jpg", 60, 40, 130, 120]])
    run(sys.executable, "-c", BUILD_IN_A_HOST)
    assert (tmp_path / "manifests/crops-12.json").exists()


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch, caplog):
    def double(value):
        return 2 * value

    monkeypatch.setattr(CacheImpl, "_locator_classes", [])  # each gives up when its folder is read-only
    assert jit.compiled(double)(21) == 42 and "NUMBA_CACHE_DIR" in caplog.text


@pytest.fixture
def allocator(monkeypatch):
    """The settings that a simulated glibc has accepted. Like 2.34, it refuses a mapping threshold over 32 MB."""
    settings = {}

    def mallopt(parameter, value):
        if parameter == -3 and value > 32 << 20:
            return 0
        settings[{-1: "trim_threshold", -3: "mmap_threshold", -4: "mmap_max"}[parameter]] = value
        return 1

    monkeypatch.setattr(memory, "_libc", lambda: SimpleNamespace(mallopt=mallopt, malloc_trim=int))
    return settings


def test_an_old_glibc_keeps_freed_memory_too(allocator):
    memory.keep_freed_memory()
    assert allocator == {"mmap_max": 0, "trim_threshold": 1 << 30}


def test_a_dask_worker_gets_its_allocator_settings_back(allocator, monkeypatch):
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    memory.suspend_trimming()
    assert not allocator
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    memory.suspend_trimming()
    assert allocator["trim_threshold"] == 1 << 30
    memory.resume_trimming()
    assert allocator == {"trim_threshold": 65536, "mmap_threshold": 128 << 10, "mmap_max": 65536}
