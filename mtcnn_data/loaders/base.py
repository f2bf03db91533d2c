"""What all loaders share: each rank's steps, the epoch, and the position that a state restores."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import IterableDataset, get_worker_info
from xxhash import xxh3_64

from mtcnn_data.core.errors import UserError
from mtcnn_data.store.reader import Shards

B = TypeVar("B")
_MOST_WORKERS = 1024
_PIPED_BYTES = 1 << 19


def through_pipe(batch: Any) -> tuple[Any, ...]:
    """A batch's `__reduce__`. A tensor leaves a worker by shared memory, which is slow for small ones."""
    fields = [t.numpy() if t.nbytes < _PIPED_BYTES and t.is_cpu and not t.requires_grad else t for t in batch]
    return as_batch, (type(batch), *fields)


def as_batch(kind: type[B], *fields: Any) -> B:
    return kind(*(torch.from_numpy(field) if isinstance(field, np.ndarray) else field for field in fields))


def whole_number(name: str, value: Any, least: int) -> int:
    if not hasattr(value, "__index__") or value < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)


class Loader(IterableDataset[B], Generic[B]):
    """An epoch is a list of items, dealt to the ranks. Batch k depends on the settings, the epoch and k alone.

    Each pass moves on to the next epoch unless `set_epoch` says otherwise.
    """

    def __init__(
        self,
        shards: Shards,
        items: int,
        batch_size: int,
        seed: int,
        rank: int | None,
        world_size: int | None,
        identity: tuple[Any, ...],
    ) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.shards, self.size, self.items = shards, shards.size, items
        self.batch_size, self.seed = whole_number("batch_size", batch_size, 1), whole_number("seed", seed, 0)
        self.rank = (dist.get_rank() if joined else 0) if rank is None else whole_number("rank", rank, 0)
        default_size = dist.get_world_size() if joined else 1
        self.world_size = default_size if world_size is None else whole_number("world_size", world_size, 1)
        if self.rank >= self.world_size:
            raise UserError(f"rank {self.rank} does not exist in a world_size of {self.world_size}.")
        self._steps = -(-items // (self.world_size * self.batch_size))
        if items // self.world_size < self._steps:
            raise UserError(
                f"{items:,} rows cannot give {self.world_size} ranks the same number of batches of at most "
                f"{self.batch_size}. Use fewer ranks or a larger batch."
            )
        digest = xxh3_64(np.array(shards.seals, np.uint64).tobytes())
        for part in identity:
            digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
        self._selection = digest.intdigest() >> 11  # exact in JSON
        # Workers hold copies of the loader, so what they must agree on lies in shared memory.
        self._next = torch.zeros(_MOST_WORKERS, 2, dtype=torch.int64).share_memory_()
        self._in_workers = torch.zeros((), dtype=torch.bool).share_memory_()
        self._position, self._restored = (0, 0), False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._next.share_memory_()
        self._in_workers.share_memory_()

    def __len__(self) -> int:
        return self._steps

    def edges(self, rank: int) -> np.ndarray:
        """Where a rank's batches begin in the epoch's list, and where the last ends. None is empty."""
        first, last = (self.items * r // self.world_size for r in (rank, rank + 1))
        steps = np.arange(self._steps + 1)
        return np.minimum(first + steps * self.batch_size, last - (self._steps - steps))

    def rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, len(key), *key])

    def _batches(self, epoch: int, steps: range) -> Iterator[B]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[B]:
        worker, workers = _worker()
        epoch, step = self._next[worker].tolist()
        self._position = epoch, step + worker
        # A worker may be shut down before its first batch, and must not fall an epoch behind the others.
        if get_worker_info() and not self._restored:
            self._move_on(epoch)
        return self._run(epoch, range(step + worker, self._steps, workers))

    def _move_on(self, epoch: int) -> None:
        worker, workers = _worker()
        self._next[worker] = following = torch.tensor([epoch + 1, 0])
        if worker == 0:
            self._next[workers:] = following
        self._in_workers.fill_(get_worker_info() is not None)

    def _run(self, epoch: int, steps: range) -> Iterator[B]:
        if self._restored or not get_worker_info():
            self._move_on(epoch)
        self._restored = False
        for batch, step in zip(self._batches(epoch, steps), steps, strict=True):
            self._position = epoch, step + steps.step
            yield batch
        self._position = epoch + 1, _worker()[0]

    @property
    def epoch(self) -> int:
        """The epoch that the next pass gives."""
        return int(self._next[0, 0])

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. A position restored within that epoch is kept."""
        epoch = whole_number("epoch", epoch, 0)
        self._go_to(epoch, int(self._next[0, 1]) if epoch == self.epoch else 0)

    def _go_to(self, epoch: int, step: int) -> None:
        self._next[:] = torch.tensor([epoch, step])
        self._in_workers.fill_(False)
        self._position = epoch, step

    def _settings(self) -> dict[str, int]:
        names = ("seed", "batch_size", "world_size", "items")
        return {name: getattr(self, name) for name in names} | {"selection": self._selection}

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch given. It is the same on every rank."""
        if self._in_workers and not get_worker_info():
            raise UserError(
                "DataLoader workers run ahead of the batches you have seen, so the position is unknown here. "
                "Use torchdata's StatefulDataLoader and its state_dict(), or iterate without workers."
            )
        return {"epoch": self._position[0], "step": self._position[1]} | self._settings()

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        for name, value in self._settings().items():
            if state.get(name) != value:
                other = f"{name} {state.get(name)}, not {value}"
                other = "other data, filters, ratio or augmentation" if name == "selection" else other
                raise UserError(f"This state was saved with {other}. Restore it under the same settings.")
        epoch, step = whole_number("epoch", state["epoch"], 0), whole_number("step", state["step"], 0)
        if get_worker_info():
            worker = _worker()[0]
            self._next[worker] = torch.tensor([epoch, step - worker])
            self._position, self._restored = (epoch, step), True
        else:
            self._go_to(epoch, step)


def _worker() -> tuple[int, int]:
    info = get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)
