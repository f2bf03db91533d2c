"""What all loaders share: each rank's steps, the epoch, and the position that a state restores."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self

import numpy as np
from torch.utils.data import DataLoader, IterableDataset
from xxhash import xxh3_64

from mtcnn_data.core.errors import UserError
from mtcnn_data.loaders.batch import Batch, with_columns
from mtcnn_data.loaders.columns import Columns
from mtcnn_data.loaders.processes import Ranks, in_worker, worker_place
from mtcnn_data.loaders.transform import Transform, transformed
from mtcnn_data.store.reader import Shards

_TRANSFORM_KEY = 2**31  # keeps the transform's random stream apart from those of the subclasses


def whole_number(name: str, value: Any, least: int) -> int:
    """An argument as an int, or a UserError that names it."""
    if not hasattr(value, "__index__") or value < least:
        raise UserError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)


class _Position(NamedTuple):
    epoch: int
    step: int


class _OwnSampler:
    """Lightning calls `sampler.set_epoch` on whatever it iterates over, and expects a `batch_sampler` beside it."""

    batch_sampler = None

    @property
    def sampler(self) -> Self:
        """The object itself, which chooses its own rows."""
        return self


class Loader(_OwnSampler, IterableDataset[Batch], Generic[Batch]):
    """An epoch is a list of items, dealt to the ranks. Batch k depends on the settings, the epoch and k alone.

    Each pass moves on to the next epoch unless `set_epoch` says otherwise. A subclass writes `_batches`.

    Args:
        shards: The datasets.
        items: How many items (rows, people or pairs) an epoch has, over all ranks.
        batch_size: The most items in a batch.
        seed: Of the order and the augmentation.
        rank: None takes torch.distributed's, at the time of use.
        world_size: Likewise.
        fingerprint: The arrays and values that decide the batches besides. A state saved with others is refused.
        transform: Is called on each batch, and its result is given instead.
        columns: What `read_columns` gives. Each batch gets their values at its `rows`, in a last field `columns`.

    Attributes:
        size: The side of the pictures, in pixels.
    """

    def __init__(
        self,
        shards: Shards,
        items: int,
        batch_size: int,
        seed: int,
        rank: int | None,
        world_size: int | None,
        fingerprint: Sequence[object],
        transform: Transform | None = None,
        columns: Columns | None = None,
    ) -> None:
        if transform is not None and not callable(transform):
            raise UserError(f"transform must be one function from a batch to a batch, not {transform!r}.")
        self.transform = transform
        self._columns = columns
        self.shards = shards
        self.size = shards.size
        self.items = items
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.seed = whole_number("seed", seed, 0)
        self._ranks = Ranks(
            None if rank is None else whole_number("rank", rank, 0),
            None if world_size is None else whole_number("world_size", world_size, 1),
        )
        if self._ranks.is_settled:
            self._check_ranks()
        self._digest = _digest([np.array(shards.digests, np.uint64), *fingerprint])
        self._position = _Position(0, 0)
        self._position_world_size = self.world_size  # the one for which the position's step is counted
        self._restored_in_worker = False

    @property
    def rank(self) -> int:
        """The given rank, or else the process group's as of now, or else 0."""
        return self._ranks.place.number

    @property
    def world_size(self) -> int:
        """The given number of ranks, or else the process group's as of now, or else 1."""
        return self._ranks.place.total

    def __len__(self) -> int:
        """The batches in an epoch, which are as many on every rank."""
        return -(-self.items // (self.world_size * self.batch_size))

    def _check_ranks(self) -> None:
        rank, world_size = self._ranks.place
        if rank >= world_size:
            raise UserError(f"rank {rank} does not exist in a world_size of {world_size}.")
        if self.items // world_size < len(self):
            raise UserError(
                f"{self.items:,} rows cannot give {world_size} ranks the same number of batches of at most "
                f"{self.batch_size}. Use fewer ranks or a larger batch."
            )

    def edges(self, rank: int) -> np.ndarray:
        """Where a rank's batches begin in the epoch's list of items, and where the last ends. None is empty."""
        world_size, steps = self.world_size, len(self)
        first = self.items * rank // world_size
        stop = self.items * (rank + 1) // world_size
        step = np.arange(steps + 1)
        return np.minimum(first + step * self.batch_size, stop - (steps - step))  # leaves each later step an item

    def rng(self, *key: int) -> np.random.Generator:
        """A new generator that depends on the seed and the key alone."""
        return np.random.default_rng([self.seed, len(key), *key])

    def _batches(self, epoch: int, steps: range) -> Iterator[Batch]:
        """This rank's batches at these steps of an epoch."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Batch]:
        start = self._position = self._next_start()
        if not in_worker() or self._restored_in_worker:
            return self._pass_from_first_use()
        # A worker may be shut down before its first batch, and must not fall an epoch behind the others.
        self._begin(start)
        return self._pass(start)

    def _pass_from_first_use(self) -> Iterator[Batch]:
        """Lightning makes its iterator first and sets the epoch afterwards."""
        start = self._next_start()
        self._begin(start)
        yield from self._pass(start)

    def _next_start(self) -> _Position:
        """The first batch of this process's next pass. Workers take the steps in turn."""
        worker = worker_place().number
        epoch, step = self._ranks.shared["next_start"][worker].tolist()
        return _Position(epoch, step + worker)

    def _begin(self, start: _Position) -> None:
        """Claims a pass, so that the one after it is of the next epoch."""
        worker, workers = worker_place()
        if start.step > worker:
            _check_setting("world_size", self._position_world_size, self.world_size)
        self._position_world_size = self.world_size
        self._restored_in_worker = False
        shared = self._ranks.shared
        following = _Position(start.epoch + 1, 0)
        shared["next_start"][worker] = following
        if worker == 0:  # the next pass may have more workers
            shared["next_start"][workers:] = following
        shared["workers_ran"] = in_worker()

    def _pass(self, start: _Position) -> Iterator[Batch]:
        # Checked at the first batch: an error in `__iter__` would kill a persistent worker, and its message with it.
        self._ranks.begin_pass()
        self._check_ranks()
        worker, workers = worker_place()
        steps = range(start.step, len(self), workers)
        for batch, step in zip(self._batches(start.epoch, steps), steps, strict=True):
            finished = self._finished(batch, start.epoch, step)
            self._position = _Position(start.epoch, step + workers)
            yield finished
        self._position = _Position(start.epoch + 1, worker)

    def _finished(self, batch: Any, epoch: int, step: int) -> Batch:
        """The batch with the user's columns and transform."""
        if self._columns is not None:
            batch = with_columns(batch, self._columns.at(batch.rows.numpy()))
        if self.transform is not None:
            batch = transformed(self.transform, batch, self.rng(_TRANSFORM_KEY, epoch, self.rank, step))
        return batch

    @property
    def epoch(self) -> int:
        """The epoch that the next pass gives."""
        return self._next_start().epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's epoch. A position restored within that epoch is kept."""
        epoch = whole_number("epoch", epoch, 0)
        self._ranks.refuse_accelerate()  # it calls this on every rank, but iterates only on the first
        self._ranks.note_process_group()
        start = self._next_start()
        self._go_to(start if epoch == start.epoch else _Position(epoch, worker_place().number))

    def _go_to(self, position: _Position) -> None:
        shared = self._ranks.shared
        if in_worker():
            worker = worker_place().number
            shared["next_start"][worker] = position.epoch, position.step - worker
        else:
            shared["next_start"] = position
            shared["workers_ran"] = False
        self._position = position

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch given, and the settings that it holds for. It is the same on every rank."""
        if self._ranks.shared["workers_ran"] and not in_worker():
            raise UserError(
                "DataLoader workers run ahead of the batches you have seen, so the position is unknown here. "
                "Use torchdata's StatefulDataLoader and its state_dict(), or iterate without workers."
            )
        return {
            "epoch": self._position.epoch,
            "step": self._position.step,
            "seed": self.seed,
            "batch_size": self.batch_size,
            "world_size": self.world_size if self._ranks.is_settled else self._position_world_size,
            "items": self.items,
            "selection": self._digest,
        }

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next pass go on from a saved position.

        Raises:
            UserError: If the state was saved with other settings or data. Before the process group exists, the world
                size cannot be checked; the next pass does that.
        """
        _check_setting("seed", state.get("seed"), self.seed)
        _check_setting("batch_size", state.get("batch_size"), self.batch_size)
        if self._ranks.is_settled:
            _check_setting("world_size", state.get("world_size"), self.world_size)
        _check_setting("items", state.get("items"), self.items)
        if state.get("selection") != self._digest:
            raise _other_settings("other data, filters, ratio or augmentation")
        self._go_to(_Position(whole_number("epoch", state["epoch"], 0), whole_number("step", state["step"], 0)))
        self._position_world_size = state["world_size"]
        self._restored_in_worker = in_worker()

    def with_workers(self, workers: int, **options: Any) -> "WithWorkers[Batch]":
        """The same batches, made by this many DataLoader workers. `options` go to `DataLoader`."""
        return WithWorkers(self, DataLoader(self, batch_size=None, num_workers=workers, **options))


class WithWorkers(_OwnSampler, Generic[Batch]):
    """A loader's DataLoader, which unlike a plain one can be told the epoch and knows its position."""

    def __init__(self, loader: Loader[Batch], batches: DataLoader[Batch]) -> None:
        self.loader = loader
        self._batches = batches
        self._state: dict[str, int] | None = None  # kept here from a pass's start, since the workers run ahead

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        self.set_epoch(self.loader.epoch)  # takes the position back from the last pass's workers
        state = self._state = self.loader.state_dict()
        for batch in self._batches:
            state["step"] += 1
            yield batch
        state.update(epoch=state["epoch"] + 1, step=0)

    def set_epoch(self, epoch: int) -> None:
        """As `Loader.set_epoch`."""
        self.loader.set_epoch(epoch)
        self._state = None

    def state_dict(self) -> dict[str, int]:
        """As `Loader.state_dict`. It holds for any number of workers."""
        return dict(self._state or self.loader.state_dict())

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """As `Loader.load_state_dict`."""
        self.loader.load_state_dict(state)
        self._state = None


def _digest(parts: Sequence[object]) -> int:
    digest = xxh3_64()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.intdigest() >> 11  # 53 bits are exact in JSON


def _other_settings(what: str) -> UserError:
    return UserError(f"This state was saved with {what}. Restore it under the same settings.")


def _check_setting(name: str, saved: int | None, present: int) -> None:
    if saved != present:
        raise _other_settings(f"{name} {saved}, not {present}")
