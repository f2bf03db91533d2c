"""Runs batches side by side on threads of our own, each of which keeps torch to one core.

Whole batches share out far better than torch's single small operations do. These threads also work in a forked child,
where a thread that has already run torch on several cores waits for ever for OpenMP threads that were not copied.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Batch = TypeVar("Batch")
Result = TypeVar("Result")


def map_batches(function: Callable[[Batch], Result], batches: Iterable[Batch], device: torch.device) -> list[Result]:
    """`function` of each batch, in order. On a CPU, `torch.get_num_threads()` batches run at a time.

    Torch keeps its grad mode for each thread, so `function` must enter `torch.inference_mode()` itself.
    """
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads == 1:
        return list(map(function, batches))
    return list(_pool(threads, os.getpid()).map(function, batches))


def call_on_one_core(function: Callable[[], Result]) -> Result:
    """`function()`, with torch kept to one core. Loading weights this way is safe before and after a fork."""
    return map_batches(lambda call: call(), [function], torch.device("cpu"))[0]


def call_on_all_cores(function: Callable[[], Result], device: torch.device) -> Result:
    """`function()`, with torch sharing out each operation. This suits one large batch, and is as safe with a fork."""
    threads = torch.get_num_threads()
    if device.type != "cpu" or threads == 1:
        return function()
    return _own_thread(threads, os.getpid()).submit(function).result()


@cache
def _own_thread(threads: int, process: int) -> ThreadPoolExecutor:
    """A new thread for each count, since a thread takes torch's count once, when it first runs it."""
    return ThreadPoolExecutor(1, "mtcnn")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked child has none of its parent's threads."""
    pool = ThreadPoolExecutor(threads, "mtcnn")
    one_at_a_time, all_started = threading.Lock(), threading.Barrier(threads)

    def start(_: int) -> None:
        all_started.wait()  # so that each call gets a thread of its own
        with one_at_a_time:
            _keep_this_thread_to_one_core()

    list(pool.map(start, range(threads)))
    return pool


def _keep_this_thread_to_one_core() -> None:
    """`set_num_threads` sets the calling thread's count and the default for new threads. A spare one resets that."""
    default = torch.get_num_threads()
    torch.set_num_threads(1)
    spare = threading.Thread(target=torch.set_num_threads, args=[default])
    spare.start()
    spare.join()


def even_batch_size(total: int, most: int, multiple: int = 1) -> int:
    """The size that cuts `total` into an even number of like batches, so that a small photo keeps two threads busy.

    It is at most `most`, if that is a multiple of `multiple`. It does not depend on the number of threads, so neither
    do the results.
    """
    batches = 2 * max(1, -(-total // (2 * most)))
    return multiple * max(1, -(-total // (batches * multiple)))
