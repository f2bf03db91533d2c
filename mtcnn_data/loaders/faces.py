"""Batches of people, and of pairs, for face comparison."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import FaceAugment, as_augment
from mtcnn_data.loaders.base import Loader, as_batch, through_pipe, whole_number
from mtcnn_data.loaders.crops import planar
from mtcnn_data.store import manifest as schemas
from mtcnn_data.store.manifest import numbers
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.selection import select


class FaceBatch(NamedTuple):
    images: Tensor  # uint8 (P * K, 3, S, S), person after person
    labels: Tensor  # int64 (P * K,), indices into the loader's `identities`
    rows: Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


class PairBatch(NamedTuple):
    a: Tensor  # uint8 (N, 3, S, S)
    b: Tensor
    same: Tensor  # bool (N,)
    rows: Tensor  # int64 (N, 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


class Faces:
    """The chosen rows of face datasets, and the people in them who have two photos or more."""

    def __init__(
        self, manifest: Any, split: str | None, where: Any, root: storage.Location | None, **cache: Any
    ) -> None:
        self.shards = shards = Shards.open(manifest, "faces", root, **cache)
        selection = select(shards, manifest, split, where)
        shards.check_sizes(selection.shards)
        self.positions = selection.listed(shards).astype(np.int64)
        self.rows = self.positions if selection.rows is None else selection.rows
        table = shards.table(["offset", "length", "source", "identity"]).take(self.positions)
        self.offsets, self.lengths = numbers(table["offset"]), numbers(table["length"])
        sources, names = (table[name].combine_chunks().dictionary_encode() for name in ("source", "identity"))
        codes = names.indices.fill_null(-1).to_numpy().astype(np.int64)
        known = np.flatnonzero(codes >= 0)
        keys = (codes * len(sources.dictionary) + sources.indices.to_numpy())[known]
        self._members = known[keys.argsort(kind="stable")]
        count = np.unique(keys, return_counts=True)[1]
        self.first, self.count = (np.cumsum(count) - count)[count > 1], count[count > 1]
        self.alone = len(self.positions) - int(self.count.sum())
        self.identities: list[str] = names.take(self._members[self.first]).to_pylist()

    def photo(self, people: np.ndarray, turns: np.ndarray) -> np.ndarray:
        return self._members[self.first[people] + turns % self.count[people]]

    def need_people(self) -> None:
        if len(self.count) < 2:
            raise UserError(f"These rows hold {len(self.count)} people with two photos or more; two are needed.")
        if self.alone:
            log.warning("%d photos are left out: each is the only one known of its person.", self.alone)

    def listed_pairs(self) -> np.ndarray:
        """Rows of a, b, same and fold, for the listed pairs whose photos are both chosen."""
        urls = [dataset.paths.pairs for dataset in self.shards.datasets if dataset.description.pairs]
        keys = self.shards.table(["key"])["key"].take(self.positions).to_pylist() if urls else []
        index = {key: at for at, key in enumerate(keys)}
        listed = (row for url in urls for row in schemas.decode(storage.read(url)).to_pylist())
        pairs = [(index.get(row["a"], -1), index.get(row["b"], -1), row["same"], row["fold"]) for row in listed]
        return np.array([pair for pair in pairs if min(pair[:2]) >= 0], np.int64).reshape(-1, 4)

    def images(
        self, reader: Reader, chosen: np.ndarray, augment: FaceAugment | None = None, rng: Any = None
    ) -> np.ndarray:
        faces = reader.faces(self.positions[chosen], self.offsets[chosen], self.lengths[chosen])
        if augment is None:
            return planar(faces)
        augment.spoil(faces, rng)
        return augment.apply(planar(faces), rng)[0]


class FaceLoader(Loader[FaceBatch]):
    """Streams batches of `people` people with `photos` photos each.

    An epoch gives each person once across all ranks and workers. A person's photos take turns from epoch to
    epoch, and repeat within a batch only if there are fewer than `photos`.
    """

    def __init__(
        self,
        manifest: Any,
        people: int = 32,
        photos: int = 4,
        split: str | None = "train",
        seed: int = 0,
        *,
        shuffle: bool = True,
        augment: bool | FaceAugment | None = False,
        where: Any = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.faces = faces = Faces(manifest, split, where, root, cache=cache, cache_bytes=cache_bytes)
        faces.need_people()
        self.photos, self.identities = whole_number("photos", photos, 1), faces.identities
        self.shuffle, self.augment = shuffle, as_augment(augment, FaceAugment())
        identity = (faces.positions, self.photos, shuffle, self.augment)
        super().__init__(faces.shards, len(faces.count), people, seed, rank, world_size, identity)

    def _batches(self, epoch: int, steps: range) -> Iterator[FaceBatch]:
        faces, edges = self.faces, self.edges(self.rank)
        order = self.rng(epoch).permutation(self.items) if self.shuffle else np.arange(self.items)
        with Reader(self.shards) as reader:
            for step in steps:
                people = order[edges[step] : edges[step + 1], None]
                chosen = faces.photo(people, epoch * self.photos + np.arange(self.photos)).ravel()
                images = faces.images(reader, chosen, self.augment, self.rng(epoch, self.rank, step))
                yield as_batch(FaceBatch, images, people.repeat(self.photos), faces.rows[chosen])


class PairLoader(Loader[PairBatch]):
    """Streams a dataset's listed pairs, each once an epoch.

    Where none are listed, or `pairs` gives a number, each epoch draws its own: half of one person, half of two.
    """

    def __init__(
        self,
        manifest: Any,
        batch_size: int = 64,
        split: str | None = "train",
        seed: int = 0,
        *,
        pairs: int | None = None,
        shuffle: bool = True,
        augment: bool | FaceAugment | None = False,
        where: Any = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.faces = faces = Faces(manifest, split, where, root, cache=cache, cache_bytes=cache_bytes)
        self.shuffle, self.augment = shuffle, as_augment(augment, FaceAugment())
        self._listed = faces.listed_pairs() if pairs is None else np.empty((0, 4), np.int64)
        if not len(self._listed):
            faces.need_people()
        items = len(self._listed) or (2 * len(faces.count) if pairs is None else whole_number("pairs", pairs, 1))
        identity = (faces.positions, self._listed, shuffle, self.augment)
        super().__init__(faces.shards, items, batch_size, seed, rank, world_size, identity)

    def pairs(self, epoch: int) -> np.ndarray:
        """The epoch's rows of a, b and same."""
        rng, faces = self.rng(epoch), self.faces
        if len(self._listed):
            return (rng.permutation(self._listed) if self.shuffle else self._listed)[:, :3]
        index, people = np.arange(self.items), len(faces.count)
        same, person = index % 2 == 0, rng.permutation(people)[index // 2 % people]
        other = np.where(same, person, (person + rng.integers(1, people, self.items)) % people)
        turn = rng.integers(faces.count[person])
        later = turn + rng.integers(1, faces.count[other])
        return np.column_stack([faces.photo(person, turn), faces.photo(other, later), same])

    def _batches(self, epoch: int, steps: range) -> Iterator[PairBatch]:
        pairs, edges = self.pairs(epoch), self.edges(self.rank)
        with Reader(self.shards) as reader:
            for step in steps:
                batch, rng = pairs[edges[step] : edges[step + 1]], self.rng(epoch, self.rank, step)
                a, b = (self.faces.images(reader, side, self.augment, rng) for side in batch.T[:2])
                yield as_batch(PairBatch, a, b, batch[:, 2] > 0, self.faces.rows[batch[:, :2]])
