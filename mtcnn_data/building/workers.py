"""Runs tasks through joblib: on local processes, or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import ProcessPoolExecutor
from joblib.parallel import ParallelBackendBase

from mtcnn_data.core.errors import UserError

T = TypeVar("T")
_FORKED_BYTES = 150e6  # a larger parent would swell each worker, and its build is long anyway


def _start_worker(parent: int) -> None:
    def watch() -> None:  # a worker would otherwise outlive a killed parent and go on writing
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends them
    # Start-up is much of a short build. The collector need not walk over Numba as it loads, and Numba
    # need not import SciPy's BLAS, which no kernel uses.
    gc.set_threshold(100_000)
    if "scipy.linalg" not in sys.modules:
        sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
        with suppress(ImportError):
            import numba.np.arraymath  # noqa: F401
        del sys.modules["scipy.linalg"]


class _Forked(ParallelBackendBase):
    """Loky's executor on forked workers, which have our imports already. joblib's own refuses to fork."""

    supports_retrieve_callback = True

    def effective_n_jobs(self, n_jobs: int) -> int:
        return n_jobs

    def configure(self, n_jobs: int, parallel: Any, **_: Any) -> int:
        context, self.parallel = multiprocessing.get_context("fork"), parallel
        self._pool = ProcessPoolExecutor(n_jobs, context=context, initializer=_start_worker, initargs=(os.getpid(),))
        return n_jobs

    def submit(self, func: Any, callback: Any) -> Future[Any]:
        future = self._pool.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Future[Any]) -> Any:
        return future.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        self._pool.shutdown(kill_workers=True)

    def terminate(self) -> None:
        self._pool.shutdown()


def _can_fork() -> bool:
    """Only from a small process that has no other threads."""
    if sys.platform != "linux" or threading.active_count() > 1 or "torch" in sys.modules:
        return False
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") < _FORKED_BYTES


def run_tasks(
    function: Callable[..., T],
    calls: Iterable[tuple[Any, ...]],
    count: int,
    workers: int | None,
    scheduler: str | None = None,
    needs: Sequence[str] = (),
) -> Iterator[T]:
    """Results as they finish. `needs` are the places that a cluster's workers must be able to see."""
    jobs = (joblib.delayed(function)(*call) for call in calls)
    options = {"return_as": "generator_unordered", "batch_size": 1}
    if scheduler:
        from mtcnn_data.building.cluster import on_cluster

        yield from on_cluster(scheduler, jobs, options, needs)
        return
    # More processes than cores would only add their start-up time and memory.
    processes = max(1, min(workers or count, joblib.cpu_count(), count))
    spawned = {"inner_max_num_threads": 1, "initializer": _start_worker, "initargs": (os.getpid(),)}
    forks = processes > 1 and _can_fork()
    try:
        with joblib.parallel_config(_Forked()) if forks else joblib.parallel_config("loky", **spawned):
            yield from joblib.Parallel(processes, max_nbytes=None, **options)(jobs)
    except BrokenExecutor:
        raise UserError(
            "A worker was killed, perhaps for lack of memory. Run the same command again to go on from here."
        ) from None
