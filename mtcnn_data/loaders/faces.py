"""Batches of people, and of pairs, for face comparison."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import FaceAugment, as_augment
from mtcnn_data.loaders.base import Loader, whole_number
from mtcnn_data.loaders.batch import as_batch, through_pipe
from mtcnn_data.loaders.columns import ColumnNames, read_columns
from mtcnn_data.loaders.people import FaceRows
from mtcnn_data.loaders.transform import Transform
from mtcnn_data.store.selection import Filters, Rows, open_rows


class FaceBatch(NamedTuple):
    """N faces. In a batch of people, each person's faces are next to each other."""

    images: Tensor  # uint8 (N, 3, S, S), RGB
    labels: Tensor  # int64 (N,): indices into the loader's `identities`, or -1 for a face without an identity
    rows: Tensor  # int64 (N,): positions in the manifests, or in the DataFrame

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
    """Streams batches of faces: every row once an epoch, or a few photos of every person.

    With `batch_size`, an epoch gives each row once across all ranks and workers, as a margin softmax or any other
    classifier wants. The people are numbered from 0 without gaps, in the order of their names.

    Without it, an epoch gives each person once, as a triplet loss wants. A person's photos take turns from epoch to
    epoch, in an order that is shuffled again once all have been used. Rows without an identity, and people with one
    photo, are left out.

    Args:
        manifest: A path or URL, a list of them, or a DataFrame, whose own split and identities are the ones given.
        people: The most people in a batch; 32 by default.
        photos: The photos of each; 4 by default. They repeat within a batch only if the person has fewer.
        batch_size: The most rows in a batch, in place of `people` and `photos`.
        augment: True, or a `FaceAugment`, mirrors, recolours, moves and degrades the faces.

    The other arguments are those of `CropLoader`.

    Attributes:
        identities: The name of the person that each label stands for.
    """

    def __init__(
        self,
        manifest: Rows,
        people: int | None = None,
        photos: int | None = None,
        split: str | None = "train",
        seed: int = 0,
        *,
        batch_size: int | None = None,
        shuffle: bool = True,
        augment: bool | FaceAugment | None = False,
        transform: Transform | None = None,
        columns: ColumnNames = None,
        where: Filters = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        if batch_size is not None and (people, photos) != (None, None):
            raise UserError("Give batch_size, for every row once an epoch, or people and photos, but not both.")
        shards, frame = open_rows(manifest, "faces", root, cache, cache_bytes)
        self.faces = faces = FaceRows(shards, frame, split, where)
        self.shuffle = shuffle
        self.augment = as_augment(augment, FaceAugment())
        if batch_size is None:
            faces.need_people()
            self.identities = faces.identities
            self.photos = whole_number("photos", 4 if photos is None else photos, 1)
            items = len(faces.count)
            batch_size = whole_number("people", 32 if people is None else people, 1)
            self._labels = None
        else:
            self.identities, self._labels = faces.classes()
            self.photos = 0
            items = len(faces.positions)
        fingerprint = [faces.positions, self.photos, shuffle, self.augment, *faces.edits]
        further = read_columns(shards, frame, columns)
        super().__init__(shards, items, batch_size, seed, rank, world_size, fingerprint, transform, further)

    def _batches(self, epoch: int, steps: range) -> Iterator[FaceBatch]:
        rank = self.rank
        edges = self.edges(rank)
        order = self.rng(epoch).permutation(self.items) if self.shuffle else np.arange(self.items)
        mine = order[edges[0] : edges[-1]]
        faces = self._faces_of(mine, epoch)
        with self.faces.reader() as reader:
            for step in steps:
                batch = slice(*edges[step : step + 2] - edges[0])
                chosen = faces[batch].ravel()
                labels = mine[batch].repeat(self.photos) if self._labels is None else self._labels[chosen]
                images = self.faces.images(reader, chosen, self.augment, self.rng(epoch, rank, step))
                yield as_batch(FaceBatch, images, labels.astype(np.int64), self.faces.rows[chosen])

    def _faces_of(self, items: np.ndarray, epoch: int) -> np.ndarray:
        """The faces that some of an epoch's items stand for: (N,) for N rows, or (N, photos) for N people."""
        if self._labels is not None:
            return items
        if self.shuffle:
            return self.faces.shuffled_photos(items, self.photos, epoch, salt=int(self.rng().integers(2**62)))
        return self.faces.photo(items[:, None], epoch * self.photos + np.arange(self.photos))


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
        transform: Transform | None = None,
        columns: ColumnNames = None,
        where: Filters = None,
        root: storage.Location | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        shards, frame = open_rows(manifest, "faces", root, cache, cache_bytes)
        self.faces = faces = FaceRows(shards, frame, split, where)
        self.shuffle = shuffle
        self.augment = as_augment(augment, FaceAugment())
        self._listed = faces.listed_pairs() if pairs is None else np.empty((0, 4), np.int64)
        items = len(self._listed)
        if not items:
            faces.need_people()
            items = 2 * len(faces.count) if pairs is None else whole_number("pairs", pairs, 1)
        fingerprint = [faces.positions, self._listed, shuffle, self.augment, *faces.edits]
        further = read_columns(shards, frame, columns)
        super().__init__(shards, items, batch_size, seed, rank, world_size, fingerprint, transform, further)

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
        with self.faces.reader() as reader:
            for step in steps:
                a, b, same = pairs[edges[step] : edges[step + 1]].T
                rng = self.rng(epoch, rank, step)
                images_a = self.faces.images(reader, a, self.augment, rng)
                images_b = self.faces.images(reader, b, self.augment, rng)
                yield as_batch(PairBatch, images_a, images_b, same > 0, self.faces.rows[np.column_stack([a, b])])
