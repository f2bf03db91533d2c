"""A dataset once it is read and settled. It holds a few numbers for each photo, and gives photos a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64

from mtcnn_data.core import arrow, limits
from mtcnn_data.core.arrays import hashes, ranges, slices
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.columns import FACE_WIDTH, FLAW, AnnotatedPhotos, Origin
from mtcnn_data.sources.photo import OTHER_CLASS, Skip
from mtcnn_data.sources.settle.faces import FaceList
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
        if limit:
            rows = limited(rows, self.group_hashes(seed=2), limit)
        return rows[~self.faces.is_unfit[rows]]

    def face_rows(self, rows: np.ndarray) -> np.ndarray:
        """Where the faces of some photos lie in `faces.rows`."""
        return self.faces.order[ranges(self._first_face[rows], self.count[rows])]

    def photos(self, rows: np.ndarray | None = None) -> AnnotatedPhotos:
        """Some photos, or all of them at once."""
        return gather([self], np.arange(len(self)) if rows is None else rows)

    def spans(self, rows: np.ndarray) -> list[np.ndarray]:
        """Cuts `rows` into batches with a bounded number of photos and faces."""
        batch = np.cumsum(np.maximum(self.count[rows], _BATCH_FACES // BATCH_PHOTOS)) // _BATCH_FACES
        return np.split(rows, np.flatnonzero(np.diff(batch)) + 1) if len(rows) else []

    def batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, AnnotatedPhotos]]:
        """Batches of `rows`, each with its photos."""
        return ((batch, self.photos(batch)) for batch in self.spans(rows))

    def summary(self) -> dict[str, Any]:
        """The source's entry in a dataset's description. Its digests are the same wherever the files lie."""
        photos = xxh3_64(hashes(self.files.image).data)
        photos.update(self.files.length.data)
        labels = xxh3_64(hashes(self.people)[self.person].data)
        for column in (self.split, self.count, self.pairs):
            labels.update(column.tobytes())
        columns, faces = xxh3_64(), 0
        for span in slices(len(self.faces.order), _BATCH_FACES):
            rows = self.faces.rows.take(self.faces.order[span])
            labels.update(rows["face"].tobytes())
            columns.update(hashes(self.people)[rows["identity"]].data if rows["identity"].any() else b"")
            faces += int((rows["face"][:, FLAW] != OTHER_CLASS).sum())
        for name, values in self.faces.attributes.items():
            for part in (name.encode(errors="replace"), *filter(None, values.buffers())):
                columns.update(part)
        digests = {
            "annotations": labels.hexdigest(),
            "photos": photos.hexdigest(),
            "content": xxh3_64(self.files.facts["digest"].tobytes()).hexdigest(),
            "columns": columns.hexdigest(),
        }
        counts = {"photos": len(self), "faces": faces}
        return {"name": self.name, "role": self.role, **counts, "digests": digests, "notes": self.notes}


def group_hashes(files: PhotoFiles, person: np.ndarray, people: np.ndarray, seed: int) -> np.ndarray:
    """(N,) a hash of each photo's person where that is known, and else of its path."""
    result = hashes(people, seed)[person]
    result[person == 0] = hashes(files.image[person == 0], seed)
    return result


def limited(rows: np.ndarray, group_hashes: np.ndarray, limit: int) -> np.ndarray:
    """The `limit` rows whose hashes are lowest, in their order."""
    return np.sort(rows[group_hashes[rows].argsort(kind="stable")[:limit]])


def attribute_types(sources: Sequence[Source]) -> dict[str, pa.DataType]:
    """Users' own columns in any of the sources, each with a type that fits them all."""
    names = dict.fromkeys(name for source in sources for name in source.faces.attributes)
    columns = [source.faces.attributes for source in sources]
    return {name: arrow.common_type(each[name].type for each in columns if name in each) for name in names}


def gather(sources: Sequence[Source], rows: np.ndarray) -> AnnotatedPhotos:
    """The photos at some rows of the sources, counted end to end."""
    starts = np.cumsum([0, *map(len, sources)])
    which = starts.searchsorted(rows, side="right") - 1
    parts = [(source, which == at, rows[which == at] - starts[at]) for at, source in enumerate(sources)]
    count = np.empty(len(rows), np.int64)
    digest = np.empty(len(rows), np.uint64)
    split = np.empty(len(rows), np.int8)
    image, location, identity = (np.empty(len(rows), object) for _ in range(3))
    for source, is_mine, mine in parts:
        count[is_mine], split[is_mine] = source.count[mine], source.split[mine]
        image[is_mine], location[is_mine] = source.files.image[mine], source.files.locations(mine)
        identity[is_mine], digest[is_mine] = source.people[source.person[mine]], source.files.facts["digest"][mine]

    faces, face_identity = np.empty((count.sum(), FACE_WIDTH)), np.empty(count.sum(), object)
    attribute_rows = []
    for source, is_mine, mine in parts:
        is_my_face, face_rows = np.repeat(is_mine, count), source.face_rows(mine)
        stored = source.faces.rows.take(face_rows)
        person = np.where(stored["identity"] > 0, stored["identity"], np.repeat(source.person[mine], count[is_mine]))
        faces[is_my_face], face_identity[is_my_face] = stored["face"], source.people[person]
        attribute_rows.append(np.full(len(faces) + len(rows), -1))
        attribute_rows[-1][np.concatenate([is_my_face, is_mine])] = np.append(face_rows, source.faces.photo_row[mine])

    origins = [Origin(source.name, source.role, source.upright) for source in sources]
    attributes = _gather_attributes(sources, attribute_rows)
    return AnnotatedPhotos(
        origins, which, image, location, digest, identity, split, count, faces, face_identity, attributes
    )


def _gather_attributes(sources: Sequence[Source], rows: Sequence[np.ndarray]) -> dict[str, pa.Array]:
    """`rows` has, for each source, its row for each of the wanted rows, or -1 where that is another source's."""
    indices, gathered = list(map(arrow.row_indices, rows)), {}
    for name, kind in attribute_types(sources).items():
        held = [(source.faces.attributes.get(name), taken) for source, taken in zip(sources, indices, strict=True)]
        parts = [arrow.array(column.take(taken), kind) for column, taken in held if column is not None]
        gathered[name] = parts[0] if len(parts) == 1 else pc.coalesce(*parts)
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
