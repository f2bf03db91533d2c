"""The chosen rows of face datasets: who is in each, which pairs are listed, and their pictures."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcnn_data.core.arrow import array, numbers
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.loaders.augment import FaceAugment
from mtcnn_data.loaders.batch import channels_first
from mtcnn_data.loaders.permutation import permuted
from mtcnn_data.loaders.scattered import ScatteredReader
from mtcnn_data.records.jpeg import read_jpegs
from mtcnn_data.store.manifest import decode
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_data.store.selection import Filters, Selection, select

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows

_NOBODY = -1


class _People(NamedTuple):
    """The P people who have two faces or more.

    Attributes:
        faces: Every face that has an identity, person after person.
        first: (P,) where each person's faces begin in `faces`.
        sizes: (P,) how many they are.
    """

    faces: np.ndarray
    first: np.ndarray
    sizes: np.ndarray


class FaceRows:
    """The chosen rows of face datasets, and the people in them.

    A face is known by its index among the N chosen rows, and a person by their index among the P people who have two
    faces or more. The arguments are those of `select`.

    Attributes:
        positions: int64 (N,), where each face lies in the shards.
        rows: int64 (N,), what a batch calls each face: its place in the DataFrame, or else its position.
        edits: What a DataFrame has changed about who is who, for a loader's fingerprint.
    """

    def __init__(self, shards: Shards, frame: "FrameRows | None", split: str | None, where: Filters) -> None:
        self.shards = shards
        selection = select(shards, frame, split, where)
        shards.check_sizes(selection.shards)
        self._used_shards = selection.shards
        self.positions = selection.listed(shards).astype(np.int64, copy=False)
        self.rows = self.positions if selection.rows is None else selection.rows
        table = _stored_rows(shards, selection)
        self._offsets, self._lengths = numbers(table["offset"]), numbers(table["length"])

        sources, names = table["source"].combine_chunks(), table["identity"].combine_chunks()
        self._renamed = np.zeros(len(names), bool)
        is_edited = frame is not None and frame.has_edits(["source", "identity"])
        if frame is not None and is_edited:
            sources, names = _sources_of_names(frame).take(self.rows), frame.column("identity").take(self.rows)
            self._renamed = frame.edited("identity")[self.rows]

        # A name means one person only within its source: many sources have a "1". So a person's key holds both.
        coded_sources, coded_names = sources.fill_null("").dictionary_encode(), names.dictionary_encode()
        self._sources: list[str] = coded_sources.dictionary.to_pylist()
        self._names: list[str] = coded_names.dictionary.to_pylist()
        name_codes: np.ndarray = np.from_dlpack(pc.coalesce(coded_names.indices, array([_NOBODY], pa.int32())[0]))
        source_codes: np.ndarray = np.from_dlpack(coded_sources.indices)
        self._person_keys = name_codes.astype(np.int64) * len(self._sources) + source_codes
        self._person_keys[name_codes == _NOBODY] = _NOBODY
        self.edits = [self._person_keys] if is_edited else []

    @cached_property
    def _people(self) -> _People:
        known = np.flatnonzero(self._person_keys != _NOBODY)
        keys = self._person_keys[known]
        _, count = np.unique(keys, return_counts=True)
        first = np.cumsum(count) - count
        return _People(known[keys.argsort(kind="stable")], first[count > 1], count[count > 1])

    @property
    def count(self) -> np.ndarray:
        """int64 (P,): how many faces each person has."""
        return self._people.sizes

    @property
    def identities(self) -> list[str]:
        """The P people's names. People of two sources may have the same."""
        return [self._name(key) for key in self._person_keys[self._people.faces[self._people.first]].tolist()]

    def _name(self, person_key: int) -> str:
        return self._names[person_key // len(self._sources)]

    def classes(self) -> tuple[list[str], np.ndarray]:
        """The names of all the people, even those with one face; and int32 (N,), each face's index among them or -1.

        They are sorted by source and name, so the order of the rows does not matter.
        """

        def source_and_name(key: int) -> tuple[str, int, str]:
            name = self._name(key)
            return self._sources[key % len(self._sources)], len(name) if name.isdecimal() else 0, name  # 9 before 10

        keys = sorted(set(np.unique(self._person_keys).tolist()) - {_NOBODY}, key=source_and_name)
        label_of_key = np.full(max(keys, default=0) + 2, _NOBODY, np.int32)  # the last is for _NOBODY
        label_of_key[keys] = np.arange(len(keys))
        labels = label_of_key[self._person_keys]
        if keys and (unnamed := np.count_nonzero(labels == _NOBODY)):
            log.warning("%d faces have no identity, so their label is -1.", unnamed)
        return [self._name(key) for key in keys], labels

    def need_people(self) -> None:
        """Raises unless there are two people, and says how many faces belong to none of them."""
        if len(self.count) < 2:
            raise UserError(f"These rows hold {len(self.count)} people with two photos or more; two are needed.")
        named = len(self._people.faces)
        if unnamed := len(self.positions) - named:
            log.warning("%d faces are left out: they have no identity.", unnamed)
        if alone := named - int(self.count.sum()):
            log.warning("%d photos are left out: each is the only one known of its person.", alone)

    def photo(self, people: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """Each person's `turns`th face in the stored order, going round. The two arrays broadcast."""
        return self._people.faces[self._people.first[people] + turns % self.count[people]]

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

    def reader(self) -> Reader:
        """A reader for `images`, which suits faces that are wanted in no order. Use it in a `with` statement."""
        return ScatteredReader(self.shards, self._used_shards)

    def images(
        self,
        reader: Reader,
        chosen: np.ndarray,
        augment: FaceAugment | None = None,
        rng: np.random.Generator | None = None,
    ) -> np.ndarray:
        """The chosen faces as uint8 (len(chosen), 3, S, S). `augment` needs `rng`."""
        places = self.positions[chosen], self._offsets[chosen], self._lengths[chosen]
        if isinstance(reader, ScatteredReader):
            reader.prefetch(*places)
        faces = read_jpegs(reader, *places)
        if augment is None:
            return channels_first(faces)
        assert rng is not None
        augment.degrade(faces, rng)
        return augment.apply(channels_first(faces), rng)[0]


def _stored_rows(shards: Shards, selection: Selection) -> pa.Table:
    """Where the selected faces lie, and who is in them."""
    columns = ["offset", "length", "source", "identity"]
    if selection.positions is not None:
        return shards.rows(selection.positions.astype(np.int64), columns)
    # Whole shards need none of the sorting and copying that `rows` does, which counts with millions of faces.
    return pa.concat_tables(storage.each(lambda shard: shards.part(shard, columns), selection.shards))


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
