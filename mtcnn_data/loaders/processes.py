"""The processes around a loader: its rank among the trainer's, and its DataLoader workers."""

import inspect
import multiprocessing
import os
import threading
import traceback
import weakref
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import get_worker_info

from mtcnn_data.core.errors import UserError

_MOST_WORKERS = 1024
_SHARED = np.dtype(
    [
        ("group", "i8", 2),  # the rank and world size in the process group, or zeros without one
        ("workers_ran", "i8"),  # whether workers began the last pass
        ("next_start", "i8", (_MOST_WORKERS, 2)),  # the epoch and step at which each worker's next pass begins
    ]
)
_ACCELERATE_DEALERS = ("DataLoaderDispatcher.", "IterableDatasetShard.")


class Place(NamedTuple):
    """One of several processes that share some work."""

    number: int
    total: int


def in_worker() -> bool:
    """Whether this process is a DataLoader worker."""
    return get_worker_info() is not None


def worker_place() -> Place:
    """This process among the DataLoader's workers. Without workers, it is the only one."""
    info = get_worker_info()
    return Place(info.id, info.num_workers) if info else Place(0, 1)


def _process_group() -> Place | None:
    return Place(dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else None


class Ranks:
    """A loader's rank, looked up each time it is needed, and the memory that the rank shares with its workers.

    Workers hold mere copies of a loader, and a spawned one cannot see the process group. So the rank notes its place
    in the shared memory whenever it forks or is pickled.

    Args:
        rank: None takes the process group's.
        world_size: Likewise.
    """

    def __init__(self, rank: int | None = None, world_size: int | None = None) -> None:
        self._rank = rank
        self._world_size = world_size
        self._memory = torch.zeros(_SHARED.itemsize, dtype=torch.uint8).share_memory_()
        self._owner = os.getpid()
        self._worker_passes = 0
        _alive.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.note_process_group()
        self.refuse_accelerate()
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._memory.share_memory_()  # a deep copy's is private
        _alive.add(self)

    @property
    def shared(self) -> np.ndarray:
        """The record that this rank shares with its workers, and with no other rank. `_SHARED` lists its fields."""
        if self._owner != os.getpid() and not in_worker():
            # A launcher has handed the loader to this rank, and the same memory to the others.
            self._memory = self._memory.clone().share_memory_()
            self._owner = os.getpid()
        return self._memory.numpy().view(_SHARED).reshape(())

    def note_process_group(self) -> None:
        """Tells the workers, present and future, of this process's group."""
        if not in_worker():
            self.shared["group"] = _process_group() or (0, 0)

    def _group(self) -> Place | None:
        self.note_process_group()
        noted = Place(*self.shared["group"].tolist())
        return noted if noted.total else _process_group()

    @property
    def is_settled(self) -> bool:
        """False while a process group that begins later could still change the world size."""
        return self._world_size is not None or in_worker() or self._group() is not None

    @property
    def place(self) -> Place:
        """The rank and the world size, as of now."""
        group = self._group() or Place(0, 1)
        rank = group.number if self._rank is None else self._rank
        world_size = group.total if self._world_size is None else self._world_size
        return Place(rank, world_size)

    def begin_pass(self) -> None:
        """Refuses a pass that would lose or repeat rows, and makes a worker end when its trainer does."""
        self.refuse_accelerate()
        if not in_worker():
            return
        _end_with_parent(os.getpid())
        # A persistent worker may be older than the group, and a loader made in a worker was never told of it.
        may_be_uninformed = self._worker_passes > 0 or self._owner == os.getpid()
        self._worker_passes += 1
        launched_as_many = os.environ.get("WORLD_SIZE", "1") != "1"
        if may_be_uninformed and launched_as_many and self._rank is None and self._group() is None:
            raise UserError(
                "WORLD_SIZE is set, but this DataLoader worker knows of no process group. Make the loader outside the "
                "worker and call its set_epoch() after init_process_group(), or give it rank= and world_size=."
            )

    def refuse_accelerate(self) -> None:
        """Raises if Accelerate is about to deal out rows that are already only this rank's share.

        Accelerate tells a dataset nothing of this, so the callers are searched. A forked worker keeps its parent's.
        """
        if self.place.total == 1:
            return
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            is_accelerate = frame.f_globals.get("__name__") == "accelerate.data_loader"
            if is_accelerate and frame.f_code.co_qualname.startswith(_ACCELERATE_DEALERS):
                raise UserError(
                    "Accelerate would split these batches among the ranks, but the loader has already done so, and "
                    "rows would be lost. Leave the loader and its DataLoader out of accelerator.prepare(), and move "
                    "each batch with accelerate.utils.send_to_device(batch, accelerator.device)."
                )


_alive: weakref.WeakSet[Ranks] = weakref.WeakSet()


def _before_fork() -> None:
    for ranks in list(_alive):
        ranks.note_process_group()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


@cache  # by process id, since a fork copies the cache but not the thread
def _end_with_parent(pid: int) -> None:
    """Torch's own watchdog leaves a worker waiting for ever to flush its batches into a pipe that nobody reads."""
    parent, parent_pid = multiprocessing.parent_process(), os.getppid()

    def watch() -> None:
        # Either sign can fail alone: a forked sibling keeps `parent` alive, and on Windows the id never changes.
        while parent is not None and parent.is_alive() and os.getppid() == parent_pid:
            parent.join(1)
        os._exit(1)

    if parent is not None:
        threading.Thread(target=watch, daemon=True).start()
