"""Whole photos as a record kind."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtcnn_data.core import arrow, geometry
from mtcnn_data.core.arrow import Column, numbers
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.records.jpeg import Cutout, JpegKind
from mtcnn_data.records.kind import Charts, Marks, Pictures, Quotas, Row, ShardContents, Task
from mtcnn_data.records.photos import layout, views
from mtcnn_data.records.photos.edits import checked_labels
from mtcnn_data.records.photos.layout import COMPLETE, LANDMARKS_ONLY, PARTIAL, FaceLists
from mtcnn_data.records.photos.settings import PhotoSettings
from mtcnn_data.records.photos.shrink import fitted_jpeg, fitted_size
from mtcnn_data.records.roles import assign_roles
from mtcnn_data.sources.columns import FLAW, AnnotatedPhotos
from mtcnn_data.sources.photo import OTHER_CLASS, OUT_OF_RANGE, Skip
from mtcnn_data.sources.source import Source
from mtcnn_data.sources.usable import OUTSIDE, mostly_outside, reasons_left_out
from mtcnn_data.store import tar
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.reader import Reader

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows

_ROLES = {
    COMPLETE: "every face is labelled, so the rest of each photo is background",
    PARTIAL: "other faces may be in its photos, so only those labelled as having none are background",
    LANDMARKS_ONLY: "it teaches landmarks only",
}


class Photos(JpegKind):
    """A record for each photo. All its labelled boxes are kept in their order, and the unusable ones are marked."""

    name = "photos"
    schema = layout.SCHEMA
    further_columns: ClassVar[Mapping[str, str]] = {"image_digest": "string"}
    groups = ("photo",)
    is_square = False
    task_cost = 256
    preview_side = 288
    export_columns = ("role", "faces")
    settings: PhotoSettings

    def assign_roles(self, sources: Sequence[Source]) -> list[str]:
        """A role decides what counts as background."""
        assign_roles(sources, self.settings.roles)
        return [f"{source}; {_ROLES[source.role]} (role: {source.role})." for source in sources]

    def quotas(self, photos: AnnotatedPhotos) -> tuple[Quotas, list[Skip]]:
        """A record for each photo that can teach something."""
        owner = np.repeat(np.arange(len(photos)), photos.count)
        needs_landmarks = np.array([origin.role == LANDMARKS_ONLY for origin in photos.origins])[photos.source]
        reasons = reasons_left_out(photos.faces, 0, needs_landmarks[owner])
        index = np.arange(len(owner)) - photos.first[owner]
        skipped = [photos.skip(owner[at], reasons[at], face=index[at]) for at in np.flatnonzero(reasons != "")]
        faceless = np.flatnonzero(needs_landmarks & (photos.count == 0))
        skipped += [photos.skip(row, "no landmarks") for row in faceless.tolist()]
        has_usable_face = np.bincount(owner[reasons == ""], minlength=len(photos)) > 0
        wanted = np.flatnonzero(has_usable_face | ~needs_landmarks)
        return Quotas(wanted, np.full(len(wanted), -1), np.ones((len(wanted), 1), np.int64)), skipped

    @classmethod
    def record_bytes(cls, size: int) -> int:
        """An estimate, for a photo whose longer side is `size`."""
        return 5 * tar.TAR_BLOCK + size * size // 6

    def write(self, task: Task, key_prefixes: Mapping[int, str]) -> Iterator[ShardContents]:
        """A photo's row has those of the users' own values that all its faces share."""
        photos = task.photos
        attributes = {name: _with_shared_values(values, photos) for name, values in photos.attributes.items()}
        return super().write(task._replace(photos=replace(photos, attributes=attributes)), key_prefixes)

    def cut(
        self, photos: AnnotatedPhotos, row: int, image: LazyImage, sizes: Sequence[int], skipped: list[Skip]
    ) -> list[Cutout]:
        """The whole photo, shrunk to fit each size, with its labels."""
        jpegs = [fitted_jpeg(image, size, self.settings.quality) for size in sizes]
        first, role = photos.first[row], photos.origin(row).role
        faces = photos.faces[first : first + photos.count[row]]
        is_usable = reasons_left_out(faces, 0, role == LANDMARKS_ONLY) == ""
        is_outside = is_usable & mostly_outside(faces, np.array([image.width, image.height]))
        skipped += [photos.skip(row, OUTSIDE, face=face) for face in np.flatnonzero(is_outside).tolist()]
        values = {
            "image_size": (image.width, image.height),
            "role": _role_of_photo(role, faces),
            "points": faces[:, :FLAW].reshape(-1, 7, 2),  # two corners and five landmarks
            "ignore": ~is_usable | is_outside,
        }
        return [Cutout(row, jpegs, values=values)]

    def own_columns(self, cutouts: Sequence[Cutout], size: int) -> dict[str, Column]:
        """The sizes, and the faces in the stored photo's pixels."""
        photos = [cutout.values for cutout in cutouts]
        original = np.array([photo["image_size"] for photo in photos]).reshape(-1, 2)
        stored = np.array([fitted_size(width, height, size) for width, height in original.tolist()]).reshape(-1, 2)
        counts = np.array([len(photo["ignore"]) for photo in photos], np.int64)
        points = np.concatenate([np.empty((0, 7, 2)), *(photo["points"] for photo in photos)])
        points *= np.repeat(stored / original, counts, axis=0)[:, None]
        ignore = np.concatenate([np.empty(0, bool), *(photo["ignore"] for photo in photos)])
        faces = FaceLists(counts, points[:, :2].reshape(-1, 4), points[:, 2:], ignore)
        return {
            "width": stored[:, 0],
            "height": stored[:, 1],
            "image_width": original[:, 0],
            "image_height": original[:, 1],
            "face_count": faces.count_usable(),
            "role": [photo["role"] for photo in photos],
            "faces": faces.to_column(),
        }

    def own_json(self, columns: Mapping[str, Column], count: int) -> list[dict[str, Any]]:
        """The same labels as the manifest has."""
        return layout.json_fields(arrow.table(pa.schema(map(self.schema.field, layout.JSON_COLUMNS)), columns))

    @classmethod
    def read_images(cls, reader: Reader, positions: np.ndarray) -> Pictures:
        """A list of uint8 (H, W, 3) arrays, since photos differ in shape."""
        return list(cls.each_image(reader, positions))

    @classmethod
    def each_image(cls, reader: Reader, positions: np.ndarray) -> Iterator[np.ndarray]:
        """One photo at a time, to bound the memory."""
        places = reader.shards.rows(positions, ["offset", "length"]).to_pylist()
        for shard, place in zip(reader.shards.shard_of(positions).tolist(), places, strict=True):
            yield np.ascontiguousarray(read_photo(reader, shard, place["offset"], place["length"]).pixels[..., :3])

    @classmethod
    def edited_json(cls, frame: "FrameRows") -> dict[str, pa.Array]:
        """The labels, if the frame has changed any `role` or `faces`."""
        if not frame.has_edits(["role", "faces"]):
            return {}
        checked_labels(frame)
        fields = pa.array(layout.json_fields(pa.table({name: frame.column(name) for name in layout.JSON_COLUMNS})))
        return dict(zip(fields.type.names, fields.flatten(), strict=True))

    @classmethod
    def agrees_with_manifest(cls, records: memoryview, rows: pa.Table, size: int) -> bool:
        """Compares each record's JSON."""
        offsets = numbers(rows["offset"])
        for start, fields in zip((offsets - offsets[0]).tolist(), layout.json_fields(rows), strict=True):
            json_start = start + tar.TAR_BLOCK + tar.padded_length(len(tar.first_member(records[start:])))
            if not fields.items() <= json.loads(bytes(tar.first_member(records[json_start:]))).items():
                return False
        return True

    @classmethod
    def count_unsound(cls, rows: pa.Table, recipe: Mapping[str, Any]) -> int:
        """A photo must fit the size, and its faces must be sound and as many as it counts."""
        faces = FaceLists.from_column(rows["faces"].combine_chunks())
        is_unsound = np.maximum(numbers(rows["width"]), numbers(rows["height"])) > recipe["size"]
        is_unsound |= numbers(rows["face_count"]) != faces.count_usable()
        is_unsound[faces.owners[faces.is_unsound]] = True
        return int(is_unsound.sum())

    @classmethod
    def marks(cls, row: Row) -> Marks:
        """Every face, and the regions to ignore."""
        return views.photo_marks(row)

    @classmethod
    def charts(cls, dataset: StoredDataset) -> Charts:
        """The faces' sizes and numbers."""
        return views.photo_charts(dataset)

    @classmethod
    def export(cls, pictures: Iterable[tuple[np.ndarray, Row]], folder: ExportFolder, layout: str) -> None:
        """JPEG files, and a table of their faces."""
        views.export_photos(pictures, folder)


def read_photo(reader: Reader, shard: int, offset: int, length: int) -> LazyImage:
    """A stored photo, checked but not yet decoded. `offset` and `length` are the manifest's, in bytes."""
    record = memoryview(bytearray(length))
    reader.block(shard, offset, record)
    return LazyImage(bytes(tar.first_member(record)), upright=False)


def _role_of_photo(role: str, faces: np.ndarray) -> str:
    """A photo's role is its source's, unless its own labels say more about the faces that have no box."""
    if role == PARTIAL and (faces[:, FLAW] == OTHER_CLASS).all():  # it is labelled as having no face
        return COMPLETE
    is_lost = (faces[:, FLAW] == OUT_OF_RANGE) | (geometry.sides(faces) < 0).any(axis=1)
    if role == COMPLETE and is_lost.any():  # the face that such a box stands for may be anywhere
        return PARTIAL
    return role


def _with_shared_values(values: pa.Array, photos: AnnotatedPhotos) -> pa.Array:
    """A column of `photos.attributes`, in which a photo without a value of its own has the one that its faces share."""
    owner = np.repeat(np.arange(len(photos)), photos.count)
    of_faces, of_photos = values[: len(owner)], values[len(owner) :]
    codes = np.from_dlpack(of_faces.dictionary_encode(null_encoding="encode").indices)
    agreeing = np.bincount(owner[codes == codes[photos.first[owner]]], minlength=len(photos))
    is_shared = (photos.count > 0) & (agreeing == photos.count)
    shared = of_faces.take(arrow.row_indices(np.where(is_shared, photos.first, -1)))
    return pa.concat_arrays([of_faces, pc.coalesce(of_photos, shared)])
