"""Feeds tasks to an executor, a few at a time."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def as_they_finish(executor: Executor, tasks: Iterable[Callable[[], T]], window: Callable[[], int]) -> Iterator[T]:
    """Runs the tasks and gives their results in the order of finishing.

    Args:
        executor: Where they run.
        tasks: Taken only as they are needed, since a large build's tasks would not fit in memory together.
        window: Gives how many may be under way. It is asked at least once a second, and may raise to end the run.
    """
    waiting = iter(tasks)
    running: set[Future[T]] = set()
    while True:
        running.update(executor.submit(task) for task in islice(waiting, max(window() - len(running), 0)))
        if not running:
            return
        done, running = wait(running, timeout=1, return_when=FIRST_COMPLETED)
        for future in done:
            yield future.result()
