"""A dataset once it is read and settled. It holds a few numbers for each photo, and gives photos a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64

from mtcnn_data.core import arrow, limits
from mtcnn_data.core.arrays import hashes, ranges, slices, spans
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.columns import FACE_WIDTH, FLAW, AnnotatedPhotos, Origin
from mtcnn_data.sources.face_list import FaceList
from mtcnn_data.sources.photo import OTHER_CLASS, Skip
from mtcnn_data.sources.survey import PhotoFiles, Request, survey_here

BATCH_PHOTOS = 4096
_BATCH_FACES = 1 << 16


@dataclass(eq=False)
class Source:
    """A dataset's N photos. A build may change the splits and the role.

    Attributes:
        name: As the manifest's `source` column has it.
        url: The dataset's folder.
        upright: Whether its photos are read as EXIF turns them.
        role: See `[build.roles]` in the manual.
        split: (N,) int8 indices into SPLITS.
        person: (N,) indices into `people`; 0 where nobody is named, or several are.
        people: The names. The first is "".
        pairs: (P, 4) listed pairs: the rows of a and b (-1 for a photo left out), same (-1 if unknown), and the fold.
        pair_names: Each pair's photos, as its list spells them.
        skipped: What was left out in reading.
        missing: Those of `skipped` that are photos which could not be found, or are too large.
        notes: What the summary says of how it was read.
        refusals: Why a build would refuse it. Only `read_sources(strict=False)` gives a source that has any.
        is_aligned: Whether its photos are faces that are already aligned to ArcFace's template.
    """

    name: str
    url: str
    upright: bool
    role: str
    files: PhotoFiles
    split: np.ndarray
    person: np.ndarray
    people: np.ndarray
    faces: FaceList
    pairs: np.ndarray
    pair_names: list[tuple[str, str]]
    skipped: list[Skip]
    missing: list[Skip]
    notes: list[str]
    refusals: list[str] = field(default_factory=list)
    is_aligned: bool = False

    def __len__(self) -> int:
        return len(self.split)

    def __str__(self) -> str:
        return f"{self.name}: {len(self):,} photos in {short(self.url)}"

    @property
    def count(self) -> np.ndarray:
        """(N,) each photo's number of boxes."""
        return self.faces.count

    @cached_property
    def _first_face(self) -> np.ndarray:
        return np.cumsum(self.count) - self.count

    def column(self, name: Literal["image", "identity"]) -> Iterator[str]:
        """Each photo's path or person."""
        return iter(self.files.image) if name == "image" else iter(self.people[self.person])

    def group_hashes(self, seed: int = 0) -> np.ndarray:
        """(N,) a hash of each photo's person where that is known, and else of its path."""
        return group_hashes(self.files, self.person, self.people, seed)

    def appearances(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of photos, and for each one of the people in it. A group photo comes once for each named face."""
        named = np.flatnonzero(self.person)
        photos, people = [named], [self.person[named]]
        unnamed = np.flatnonzero((self.person == 0) & (self.count > 0)) if len(self.people) > 1 else named[:0]
        for rows in self.spans(unnamed):
            person = self.faces.rows.take(self.face_rows(rows))["identity"]
            photos.append(np.repeat(rows, self.count[rows])[person > 0])
            people.append(person[person > 0])
        return np.concatenate(photos), np.concatenate(people)

    def digests(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The uint64 digest of some photos' bytes, or of all. Photos that no survey has read are read now."""
        rows = np.arange(len(self)) if rows is None else rows
        survey_here([Request(self.files, rows)])
        return self.files.facts["digest"][rows]

    def sample(self, limit: int, rows: np.ndarray | None = None) -> np.ndarray:
        """At most `limit` usable photos of `rows` or of all: always the same ones, person by person. 0 is no limit."""
        rows = np.arange(len(self), dtype=np.int32) if rows is None else rows
        rows = limited(rows, limit, self.files, self.person, self.people)
        return rows[~self.faces.is_unfit[rows]]

    def face_rows(self, rows: np.ndarray) -> np.ndarray:
        """Where the faces of some photos lie in `faces.rows`."""
        return self.faces.order[ranges(self._first_face[rows], self.count[rows])]

    def photos(self, rows: np.ndarray | None = None) -> AnnotatedPhotos:
        """Some photos, or all of them at once."""
        return gather([self], np.arange(len(self)) if rows is None else rows)

    def spans(self, rows: np.ndarray) -> list[np.ndarray]:
        """Cuts `rows` into batches with a bounded number of photos and faces."""
        return bounded_batches(rows, self.count[rows])

    def batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, AnnotatedPhotos]]:
        """Batches of `rows`, each with its photos."""
        return ((batch, self.photos(batch)) for batch in self.spans(rows))

    def summary(self) -> dict[str, Any]:
        """The source's entry in a dataset's description. Its digests are the same wherever the files lie."""
        digests = {
            "annotations": self._annotations_digest(),
            "photos": xxh3_64(hashes(self.files.image).tobytes() + self.files.length.tobytes()).hexdigest(),
            "content": xxh3_64(self.files.facts["digest"].tobytes()).hexdigest(),
            "columns": self._columns_digest(),
        }
        counts = {"photos": len(self), "faces": int(self.faces.face_count.sum())}
        return {"name": self.name, "role": self.role, **counts, "digests": digests, "notes": self.notes}

    def _annotations_digest(self) -> str:
        """Of the people, splits, pairs and faces. Stored datasets hold it, so what goes into it must not change."""
        digest = xxh3_64(hashes(self.people)[self.person].data)
        for column in (self.split, self.faces.face_count, self.pairs):
            digest.update(column.tobytes())
        for span in slices(len(self.faces.order), _BATCH_FACES):
            faces = self.faces.rows.take(self.faces.order[span])["face"]
            digest.update(faces[faces[:, FLAW] != OTHER_CLASS].tobytes())
        return digest.hexdigest()

    def _columns_digest(self) -> str:
        """Of the rest of the labels: each face's person, the boxes of unused classes, and users' own columns."""
        digest, others = xxh3_64(), xxh3_64()  # apart, so that the result does not depend on the size of a chunk
        people = hashes(self.people)
        for rows in self.faces.rows.chunks():
            digest.update(people[rows["identity"]].data)
            others.update(rows["face"][rows["face"][:, FLAW] == OTHER_CLASS].tobytes())
        digest.update(others.digest())
        for name, values in self.faces.attributes.items():
            for part in (name.encode(errors="replace"), *filter(None, values.buffers())):
                digest.update(part)
        return digest.hexdigest()


def bounded_batches(rows: np.ndarray, face_counts: np.ndarray) -> list[np.ndarray]:
    """Cuts the rows of photos, which have these numbers of faces, into batches of a bounded size."""
    return spans(rows, np.maximum(face_counts, _BATCH_FACES // BATCH_PHOTOS), _BATCH_FACES)


def group_hashes(files: PhotoFiles, person: np.ndarray, people: np.ndarray, seed: int) -> np.ndarray:
    """(N,) a hash of each photo's person where that is known, and else of its path."""
    result = hashes(people, seed)[person]
    result[person == 0] = hashes(files.image[person == 0], seed)
    return result


def limited(rows: np.ndarray, limit: int, files: PhotoFiles, person: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The `limit` rows whose `group_hashes` are lowest, in their order; all of them for a limit of 0."""
    if not limit:
        return rows
    return np.sort(rows[group_hashes(files, person, people, seed=2)[rows].argsort(kind="stable")[:limit]])


def attribute_types(sources: Sequence[Source]) -> dict[str, pa.DataType]:
    """Users' own columns in any of the sources, each with a type that fits them all."""
    names = dict.fromkeys(name for source in sources for name in source.faces.attributes)
    columns = [source.faces.attributes for source in sources]
    return {name: arrow.common_type(each[name].type for each in columns if name in each) for name in names}


def gather(sources: Sequence[Source], rows: np.ndarray) -> AnnotatedPhotos:
    """The photos at some rows of the sources, counted end to end."""
    starts = np.cumsum([0, *map(len, sources)])
    which = starts.searchsorted(rows, side="right") - 1
    local_rows = rows - starts[which]
    present = sorted(set(which.tolist()))

    def column(dtype: type, read: Callable[[Source, np.ndarray], np.ndarray | list[str]]) -> np.ndarray:
        values: np.ndarray = np.empty(len(rows), dtype)
        for at in present:
            values[which == at] = read(sources[at], local_rows[which == at])
        return values

    count = column(np.int64, lambda source, mine: source.count[mine])
    faces = np.empty((count.sum(), FACE_WIDTH))
    face_identity = np.empty(len(faces), object)
    attribute_rows = {}
    for at in present:
        source, is_mine = sources[at], which == at
        mine, is_my_face = local_rows[is_mine], np.repeat(is_mine, count)
        face_rows = source.face_rows(mine)
        stored = source.faces.rows.take(face_rows)
        person = np.where(stored["identity"] > 0, stored["identity"], np.repeat(source.person[mine], count[is_mine]))
        faces[is_my_face] = stored["face"]
        face_identity[is_my_face] = source.people[person]
        attribute_rows[source] = np.full(len(faces) + len(rows), -1)
        attribute_rows[source][np.append(is_my_face, is_mine)] = np.append(face_rows, source.faces.photo_row[mine])

    return AnnotatedPhotos(
        origins=[Origin(source.name, source.role, source.upright) for source in sources],
        source=which,
        image=column(object, lambda source, mine: source.files.image[mine]),
        location=column(object, lambda source, mine: source.files.locations(mine)),
        digest=column(np.uint64, lambda source, mine: source.files.facts["digest"][mine]),
        identity=column(object, lambda source, mine: source.people[source.person[mine]]),
        split=column(np.int8, lambda source, mine: source.split[mine]),
        count=count,
        faces=faces,
        face_identity=face_identity,
        attributes=_gather_attributes(attribute_types(sources), attribute_rows, len(faces) + len(rows)),
    )


def _gather_attributes(
    types: dict[str, pa.DataType], rows: dict[Source, np.ndarray], length: int
) -> dict[str, pa.Array]:
    """`rows` has, for each source, its row for each of `length` wanted rows, or -1 where that is another source's."""
    if not types:
        return {}
    import pyarrow.compute as pc  # slow to load, and most sources have no columns of their own

    indices = {source: arrow.row_indices(mine) for source, mine in rows.items()}
    gathered = {}
    for name, kind in types.items():
        parts = [
            arrow.array(source.faces.attributes[name].take(mine), kind)
            for source, mine in indices.items()
            if name in source.faces.attributes
        ]
        gathered[name] = parts[0] if len(parts) == 1 else pc.coalesce(pa.nulls(length, kind), *parts)
    return gathered


def check_bad_photos(source: Source, unreadable: Sequence[Skip], limit: int = 0) -> None:
    """Refuses a source in which too many photos are missing or, of those tried, unreadable."""
    missing, tried = ([], limit) if 0 < limit < len(source) else (source.missing, len(source))
    bad, listed = [*unreadable, *missing], len(missing) + tried
    if not listed:
        raise UserError(f"{source.url}: the annotations of {source.name} list no photo.")
    if len(bad) > limits.BAD_PHOTO_SHARE * listed:
        raise UserError(
            f"{source.url}: {len(bad):,} of {listed:,} photos are missing or unreadable, more than "
            f"{limits.BAD_PHOTO_SHARE:.0%}; for one, {bad[0].image} ({bad[0].detail or bad[0].reason}). "
            "Check that the names lead to the photos from that folder, or cut the lists down to the photos you have."
        )
