"""Batches of people, and of pairs, for face comparison."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import FaceAugment, as_augment
from mtcnn_data.loaders.base import Loader, whole_number
from mtcnn_data.loaders.batch import as_batch, through_pipe
from mtcnn_data.loaders.people import FaceRows
from mtcnn_data.store.reader import Reader
from mtcnn_data.store.selection import Filters, Rows


class FaceBatch(NamedTuple):
    """K faces each of P people, person after person."""

    images: Tensor  # uint8 (P * K, 3, S, S), RGB
    labels: Tensor  # int64 (P * K,): indices into the loader's `identities`
    rows: Tensor  # int64 (P * K,): positions in the manifests, or in the DataFrame

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


class PairBatch(NamedTuple):
    """N pairs of faces."""

    a: Tensor  # uint8 (N, 3, S, S), RGB
    b: Tensor  # likewise
    same: Tensor  # bool (N,): whether both show one person
    rows: Tensor  # int64 (N, 2): positions in the manifests, or in the DataFrame

    def __reduce__(self) -> tuple[Any, ...]:
        return through_pipe(self)


class FaceLoader(Loader[FaceBatch]):
    """Streams batches of people. An epoch gives each person once across all ranks and workers.

    A person's photos take turns from epoch to epoch, in an order that is shuffled again once all have been used.
    Rows without an identity, and people with one photo, are left out.

    Args:
        manifest: A path or URL, a list of them, or a DataFrame, whose own split and identities are the ones given.
        people: The most people in a batch.
        photos: The photos of each. They repeat within a batch only if the person has fewer.
        augment: True, or a `FaceAugment`, mirrors, recolours, moves and degrades the faces.

    The other arguments are those of `CropLoader`.

    Attributes:
        identities: The name of the person that each label stands for.
    """

    def __init__(
        self,
        manifest: Rows,
        people: int = 32,
        photos: int = 4,
        split: str | None = "train",
        seed: int = 0,
        *,
        shuffle: bool = True,
        augment: bool | FaceAugment | None = False,
        where: Filters = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.faces = faces = FaceRows(manifest, split, where, root, cache, cache_bytes)
        faces.need_people()
        self.identities = faces.identities
        self.photos = whole_number("photos", photos, 1)
        self.shuffle = shuffle
        self.augment = as_augment(augment, FaceAugment())
        fingerprint = [faces.positions, self.photos, shuffle, self.augment, *faces.edits]
        super().__init__(faces.shards, len(faces.count), people, seed, rank, world_size, fingerprint)

    def _batches(self, epoch: int, steps: range) -> Iterator[FaceBatch]:
        rank = self.rank
        edges = self.edges(rank)
        order = self.rng(epoch).permutation(self.items) if self.shuffle else np.arange(self.items)
        mine = order[edges[0] : edges[-1]]
        if self.shuffle:
            photos = self.faces.shuffled_photos(mine, self.photos, epoch, salt=int(self.rng().integers(2**62)))
        else:
            photos = self.faces.photo(mine[:, None], epoch * self.photos + np.arange(self.photos))
        with Reader(self.shards) as reader:
            for step in steps:
                batch = slice(*edges[step : step + 2] - edges[0])
                people, chosen = mine[batch], photos[batch].ravel()
                images = self.faces.images(reader, chosen, self.augment, self.rng(epoch, rank, step))
                yield as_batch(FaceBatch, images, people.repeat(self.photos), self.faces.rows[chosen])


class PairLoader(Loader[PairBatch]):
    """Streams a dataset's listed pairs, each once an epoch across all ranks and workers.

    Where none are listed, each epoch draws two pairs for each person: one of that person, and one with another.

    Args:
        manifest: A path or URL, a list of them, or a DataFrame, whose own split and identities are the ones given.
        batch_size: The most pairs in a batch.
        pairs: Draws this many pairs an epoch, even if some are listed.
        augment: True, or a `FaceAugment`, mirrors, recolours, moves and degrades the faces.

    The other arguments are those of `CropLoader`.
    """

    def __init__(
        self,
        manifest: Rows,
        batch_size: int = 64,
        split: str | None = "train",
        seed: int = 0,
        *,
        pairs: int | None = None,
        shuffle: bool = True,
        augment: bool | FaceAugment | None = False,
        where: Filters = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.faces = faces = FaceRows(manifest, split, where, root, cache, cache_bytes)
        self.shuffle = shuffle
        self.augment = as_augment(augment, FaceAugment())
        self._listed = faces.listed_pairs() if pairs is None else np.empty((0, 4), np.int64)
        items = len(self._listed)
        if not items:
            faces.need_people()
            items = 2 * len(faces.count) if pairs is None else whole_number("pairs", pairs, 1)
        fingerprint = [faces.positions, self._listed, shuffle, self.augment, *faces.edits]
        super().__init__(faces.shards, items, batch_size, seed, rank, world_size, fingerprint)

    def pairs(self, epoch: int) -> np.ndarray:
        """int64 (items, 3): the epoch's pairs, as two indices into `faces` and 1 if they show one person."""
        rng = self.rng(epoch)
        if len(self._listed):
            return (rng.permutation(self._listed) if self.shuffle else self._listed)[:, :3]
        faces = self.faces
        people = len(faces.count)
        index = np.arange(self.items)
        same = index % 2 == 0
        person = rng.permutation(people)[index // 2 % people]
        other = np.where(same, person, (person + rng.integers(1, people, self.items)) % people)
        turn = rng.integers(faces.count[person])
        other_turn = turn + rng.integers(1, faces.count[other])  # never the same face twice
        return np.column_stack([faces.photo(person, turn), faces.photo(other, other_turn), same])

    def _batches(self, epoch: int, steps: range) -> Iterator[PairBatch]:
        rank = self.rank
        edges = self.edges(rank)
        pairs = self.pairs(epoch)
        with Reader(self.shards) as reader:
            for step in steps:
                a, b, same = pairs[edges[step] : edges[step + 1]].T
                rng = self.rng(epoch, rank, step)
                images_a = self.faces.images(reader, a, self.augment, rng)
                images_b = self.faces.images(reader, b, self.augment, rng)
                yield as_batch(PairBatch, images_a, images_b, same > 0, self.faces.rows[np.column_stack([a, b])])
