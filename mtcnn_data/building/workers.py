"""Runs a build's tasks: in this process, on local worker processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals import loky

from mtcnn_data.building.lock import ensure_held
from mtcnn_data.building.pool import as_they_finish
from mtcnn_data.core.errors import UserError
from mtcnn_data.core.process import tune_own_process

T = TypeVar("T")
_LARGEST_FORKED_BYTES = 150e6  # a larger parent would swell each worker, and its build is long anyway


def run_tasks(
    function: Callable[..., T],
    calls: Iterable[tuple[Any, ...]],
    count: int,
    workers: int | None,
    scheduler: str | None = None,
    needs: Sequence[str] = (),
) -> Iterator[T]:
    """Gives `function(*call)` for each call, in the order of finishing.

    Args:
        function: What each task runs. On a cluster a task may run twice.
        calls: Each task's arguments, taken only as they are needed.
        count: How many calls there are.
        workers: The most local processes to use; None for one a core. With one, the tasks run in this process.
        scheduler: A Dask scheduler's address, to run them there instead.
        needs: Files that each of a cluster's workers must be able to read.
    """
    tasks = (partial(function, *call) for call in calls)
    # More processes than cores would only add their start-up time and memory.
    processes = min(workers or count, joblib.cpu_count(), count)
    results: Generator[T, None, None]
    if scheduler:
        from mtcnn_data.building.cluster import on_cluster

        results = on_cluster(scheduler, tasks, needs)
    elif processes <= 1:
        results = (task() for task in tasks)
    else:
        results = _on_forked(tasks, processes) if _can_fork() else _on_spawned(tasks, processes)
    try:
        with closing(results):
            for result in results:
                ensure_held()
                yield result
    except BrokenExecutor:
        raise UserError(
            "A worker was killed, perhaps for lack of memory. Run the same command again to go on from here."
        ) from None


def _can_fork() -> bool:
    """Only from a small process that has no other threads."""
    if sys.platform != "linux" or threading.active_count() > 1 or "torch" in sys.modules:
        return False
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE") < _LARGEST_FORKED_BYTES


def _on_forked(tasks: Iterable[Callable[[], T]], processes: int) -> Generator[T, None, None]:
    """Forked workers have our imports already, which saves each half a CPU-second. joblib cannot do this with loky."""
    context = multiprocessing.get_context("fork")
    executor = loky.ProcessPoolExecutor(processes, context=context, initializer=_start_forked, initargs=_lifeline())
    try:
        yield from as_they_finish(executor, tasks, window=lambda: 2 * processes)
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise
    executor.shutdown()


def _on_spawned(tasks: Iterable[Callable[[], T]], processes: int) -> Generator[T, None, None]:
    """Fresh interpreters, which joblib keeps for the next build."""
    start = {"initializer": _start_worker, "initargs": _lifeline()[:1]}
    with joblib.parallel_config("loky", inner_max_num_threads=1, **start):
        parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1, max_nbytes=None)
    yield from parallel(joblib.delayed(task)() for task in tasks)


def _lifeline() -> tuple[Connection, Connection]:
    """The two ends of a pipe to which nothing is written. It closes when this process ends, however that happens."""
    return _pipe_of(os.getpid())


@cache
def _pipe_of(process: int) -> tuple[Connection, Connection]:
    return multiprocessing.Pipe(duplex=False)


def _start_forked(lifeline: Connection, parents_end: Connection) -> None:
    parents_end.close()
    _start_worker(lifeline)


def _start_worker(lifeline: Connection) -> None:
    def end_with_parent() -> None:  # a worker would otherwise outlive a killed parent and go on writing
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends its workers
    tune_own_process()
