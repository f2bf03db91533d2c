"""Runs tasks through joblib: on local processes, or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from mtcnn_data.errors import UserError

T = TypeVar("T")


def _die_with(parent: int) -> None:
    """Loky's workers would otherwise outlive a killed parent and go on writing."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_tasks(
    function: Callable[..., T],
    calls: Iterable[tuple[Any, ...]],
    count: int,
    workers: int | None,
    scheduler: str | None = None,
    needs: Sequence[str] = (),
) -> Iterator[T]:
    """Results as they finish. `needs` are the places that a cluster's workers must be able to see."""
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    jobs = (joblib.delayed(function)(*call) for call in calls)
    options = {"return_as": "generator_unordered", "batch_size": 1}
    if scheduler:
        from mtcnn_data.building.cluster import on_cluster

        yield from on_cluster(scheduler, jobs, options, needs)
        return
    # More processes than cores would only add their start-up time and memory.
    processes = max(1, min(workers or count, joblib.cpu_count(), count))
    try:
        with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_die_with, initargs=(os.getpid(),)):
            yield from joblib.Parallel(processes, max_nbytes=None, **options)(jobs)
    except TerminatedWorkerError:
        raise UserError(
            "A worker was killed, perhaps for lack of memory. Run the same command again to go on from here."
        ) from None
