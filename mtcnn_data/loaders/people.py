"""The chosen rows of face datasets: who is in each, which pairs are listed, and their pictures."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.io.cache import DEFAULT_BYTES
from mtcnn_data.loaders.augment import FaceAugment
from mtcnn_data.loaders.batch import channels_first
from mtcnn_data.loaders.permutation import permuted
from mtcnn_data.records.jpeg import read_jpegs
from mtcnn_data.store.manifest import decode
from mtcnn_data.store.reader import Reader
from mtcnn_data.store.selection import Filters, Rows, open_rows, select

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows

_NOBODY = -1


class FaceRows:
    """The chosen rows of face datasets, and the people in them who have two faces or more.

    A face is known by its index among the N chosen rows, and a person by their index among the P people. The
    arguments are those of `CropLoader`.

    Attributes:
        positions: int64 (N,), where each face lies in the shards.
        rows: int64 (N,), what a batch calls each face: its place in the DataFrame, or else its position.
        identities: The P people's names. People of two sources may have the same.
        count: int64 (P,), how many faces each person has.
        edits: What a DataFrame has changed about who is who, for a loader's fingerprint.
    """

    def __init__(
        self,
        manifest: Rows,
        split: str | None,
        where: Filters,
        root: storage.Location | None,
        cache: storage.Location | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.shards, frame = open_rows(manifest, "faces", root, cache, cache_bytes)
        selection = select(self.shards, frame, split, where)
        self.shards.check_sizes(selection.shards)
        self.positions = selection.listed(self.shards).astype(np.int64)
        self.rows = self.positions if selection.rows is None else selection.rows
        table = self.shards.rows(self.positions, ["offset", "length", "source", "identity"])
        self._offsets, self._lengths = numbers(table["offset"]), numbers(table["length"])

        sources, names = table["source"].combine_chunks(), table["identity"].combine_chunks()
        self._renamed = np.zeros(len(names), bool)
        is_edited = frame is not None and frame.has_edits(["source", "identity"])
        if frame is not None and is_edited:
            sources, names = _sources_of_names(frame).take(self.rows), frame.column("identity").take(self.rows)
            self._renamed = frame.edited("identity")[self.rows]
        self._person_keys = _person_keys(sources, names)
        self.edits = [self._person_keys] if is_edited else []

        known = np.flatnonzero(self._person_keys != _NOBODY)
        self._by_person = known[self._person_keys[known].argsort(kind="stable")]
        _, count = np.unique(self._person_keys[known], return_counts=True)
        self._first = (np.cumsum(count) - count)[count > 1]  # each person's first face in `_by_person`
        self.count = count[count > 1]
        self.identities: list[str] = names.take(self._by_person[self._first]).to_pylist()

    def need_people(self) -> None:
        """Raises unless there are two people, and says how many faces belong to none of them."""
        if len(self.count) < 2:
            raise UserError(f"These rows hold {len(self.count)} people with two photos or more; two are needed.")
        if unnamed := len(self.positions) - len(self._by_person):
            log.warning("%d faces are left out: they have no identity.", unnamed)
        if alone := len(self._by_person) - int(self.count.sum()):
            log.warning("%d photos are left out: each is the only one known of its person.", alone)

    def photo(self, people: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """Each person's `turns`th face in the stored order, going round. The two arrays broadcast."""
        return self._by_person[self._first[people] + turns % self.count[people]]

    def shuffled_photos(self, people: np.ndarray, photos: int, epoch: int, salt: int) -> np.ndarray:
        """(len(people), photos) faces for one epoch.

        A person's faces are shuffled and dealt out over as many epochs as that takes, and then shuffled again. So all
        are used before any comes back, but to fill the last hand, and any of them can meet.
        """
        count = self.count[people, None]
        shuffle_number, hand = np.divmod(epoch, -(-count // photos))
        turns = (hand * photos + np.arange(photos)) % count
        keys = (shuffle_number * len(self.count) + people[:, None]) ^ salt
        return self.photo(people[:, None], permuted(turns, count, keys))

    def listed_pairs(self) -> np.ndarray:
        """int64 (M, 4): a, b, same and fold of the listed pairs whose faces are both chosen.

        Where a DataFrame has renamed either face and names both, its names say whether they are the same.
        """
        found = [np.empty((0, 4), np.int64)]
        start = 0
        for dataset in self.shards.datasets:  # one at a time, since datasets of one name have the same keys
            stop = start + int(dataset.starts[-1])
            faces = np.flatnonzero((self.positions >= start) & (self.positions < stop))
            start = stop
            if dataset.description.pairs and len(faces):
                keys = self.shards.rows(self.positions[faces], ["key"])["key"].to_pylist()
                face_of = dict(zip(keys, faces.tolist(), strict=True))
                listed = [
                    (face_of[pair["a"]], face_of[pair["b"]], pair["same"], pair["fold"])
                    for pair in decode(storage.read(dataset.paths.pairs)).to_pylist()
                    if pair["a"] in face_of and pair["b"] in face_of
                ]
                found.append(np.array(listed, np.int64).reshape(-1, 4))
        pairs = np.concatenate(found)
        a, b, same, _ = pairs.T
        person_a, person_b = self._person_keys[a], self._person_keys[b]
        overruled = (self._renamed[a] | self._renamed[b]) & (person_a != _NOBODY) & (person_b != _NOBODY)
        same[overruled] = (person_a == person_b)[overruled]
        return pairs

    def images(
        self,
        reader: Reader,
        chosen: np.ndarray,
        augment: FaceAugment | None = None,
        rng: np.random.Generator | None = None,
    ) -> np.ndarray:
        """The chosen faces as uint8 (len(chosen), 3, S, S). `augment` needs `rng`."""
        faces = read_jpegs(reader, self.positions[chosen], self._offsets[chosen], self._lengths[chosen])
        if augment is None:
            return channels_first(faces)
        assert rng is not None
        augment.degrade(faces, rng)
        return augment.apply(channels_first(faces), rng)[0]


def _person_keys(sources: pa.Array, names: pa.Array) -> np.ndarray:
    """A number for each face's person. A name means one person only within its source: many sources have a "1"."""
    coded_sources = sources.fill_null("").dictionary_encode()
    name_codes = names.dictionary_encode().indices.fill_null(_NOBODY).to_numpy().astype(np.int64)
    keys = name_codes * len(coded_sources.dictionary) + coded_sources.indices.to_numpy()
    return np.where(name_codes == _NOBODY, _NOBODY, keys)


def _sources_of_names(frame: "FrameRows") -> pa.Array:
    """For each of a DataFrame's rows, the source within which its identity is meant.

    A renamed row joins the person who already has that name, in its own source if there is one, or else in another.
    A name that the user has made up belongs to no source, so it is one person in all of them.
    """
    sources, names = frame.column("source").fill_null(""), frame.column("identity")
    renamed = frame.edited("identity")
    kept = pa.array(~renamed)
    full_names = pc.binary_join_element_wise(sources, names, "\n")
    in_own_source = pc.is_in(full_names, full_names.filter(kept))
    source_of_namesake = sources.filter(kept).take(pc.index_in(names, names.filter(kept)))
    return pc.if_else(in_own_source, sources, source_of_namesake)
