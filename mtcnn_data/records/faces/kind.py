"""Faces as a record kind."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mtcnn_data.core.arrow import numbers
from mtcnn_data.images.align import DEFAULT_TEMPLATE, cut_face
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.records.faces.prealigned import THEIR_TEMPLATE, prealigned_face, size_advice
from mtcnn_data.records.faces.settings import FaceSettings
from mtcnn_data.records.jpeg import JPEG_COLUMNS, Cutout, JpegKind
from mtcnn_data.records.kind import Charts, Histogram, Quotas, Row
from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS, AnnotatedPhotos
from mtcnn_data.sources.photo import CROWD, INVALID, OTHER_CLASS, Skip
from mtcnn_data.sources.source import Source
from mtcnn_data.sources.usable import OUTSIDE, mostly_outside, reasons_left_out
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import StoredDataset

ALIGNED, UNALIGNED = "aligned", "unaligned"
_SMALLEST_FACE = 1.0
_LARGEST_TASK, _ENOUGH_TASKS = 8192, 64


class LabelledFace(NamedTuple):
    """What the labels say of a face that is to be stored."""

    face: int  # its index among the photo's, or -1
    box: np.ndarray | None  # (4,); None for the whole photo
    landmarks: np.ndarray | None  # (5, 2)


def faces_to_store(photos: AnnotatedPhotos, row: int, image: LazyImage, skipped: list[Skip]) -> list[LabelledFace]:
    """The usable faces of the photo at index `row`, or if it has none, the whole photo. It adds to `skipped`."""
    first = photos.first[row]
    faces = photos.faces[first : first + photos.count[row]]
    usable = np.flatnonzero(reasons_left_out(faces, _SMALLEST_FACE) == "").tolist() if len(faces) else []
    if not usable:
        return [LabelledFace(len(faces) - 1, None, None)]
    is_outside = mostly_outside(faces, np.array([image.width, image.height]))
    skipped += [photos.skip(row, OUTSIDE, face=face) for face in usable if is_outside[face]]
    is_marked = np.isfinite(faces[:, LANDMARKS.start])
    return [
        LabelledFace(face, faces[face, BOX], faces[face, LANDMARKS].reshape(5, 2) if is_marked[face] else None)
        for face in usable
        if not is_outside[face]
    ]


class Faces(JpegKind):
    """A record for each labelled face. A photo of a person, or of a listed pair, that has no box is stored whole."""

    settings: FaceSettings

    name = "faces"
    schema = manifest.schema(*JPEG_COLUMNS, (ALIGNED, pa.bool_()))
    groups = ("face",)
    need = "people"
    keeps_people_whole = True
    export_columns = ("source", "identity")

    def __init__(self, settings: FaceSettings) -> None:
        super().__init__(settings)
        self.quality = settings.quality
        self.template = settings.template or DEFAULT_TEMPLATE
        self._boxed_sources: set[str] = set()
        self._aligned_sources: set[str] = set()

    def assign_roles(self, sources: Sequence[Source]) -> list[str]:
        """Also notes which sources have boxes, and which are aligned already."""
        self._boxed_sources = {source.name for source in sources if source.count.any()}
        self._aligned_sources = {source.name for source in sources if source.is_aligned}
        if self._aligned_sources and self.settings.template is None:
            self.template = THEIR_TEMPLATE
            self.settings = replace(self.settings, template=THEIR_TEMPLATE)  # for the stored recipe
        # Millions of faces would make thousands of small shards, whose manifests a loader takes seconds to open.
        aligned_faces = sum(len(source) for source in sources if source.is_aligned)
        self.task_cost = min(max(self.task_cost, aligned_faces // _ENOUGH_TASKS), _LARGEST_TASK)
        for source in sources:
            source.role = "pairs" if len(source.pairs) else "people"
        return [self._sentence_about(source) for source in sources]

    def _sentence_about(self, source: Source) -> str:
        sentence = f"{source}, with {len(source.pairs):,} listed pairs." if len(source.pairs) else f"{source}."
        could_keep = source.is_aligned and self.template == THEIR_TEMPLATE
        return sentence + size_advice(source, self.settings.size) if could_keep else sentence

    def quotas(self, photos: AnnotatedPhotos) -> tuple[Quotas, list[Skip]]:
        """A record for each usable face, or one for a photo that is stored whole."""
        owner = np.repeat(np.arange(len(photos)), photos.count)
        reasons = reasons_left_out(photos.faces, _SMALLEST_FACE)
        faces = np.bincount(owner[reasons == ""], minlength=len(photos))
        has_boxes = np.array([origin.name in self._boxed_sources for origin in photos.origins])[photos.source]
        # A person's photo is still of use if its one box is broken, but not if that box is marked as no face.
        is_disowned = np.isin(photos.faces[:, FLAW], (INVALID, CROWD, OTHER_CLASS))
        may_be_whole = (photos.count <= 1) & (np.bincount(owner[is_disowned], minlength=len(photos)) == 0)
        is_whole = (faces == 0) & may_be_whole & (~has_boxes | (photos.identity != ""))
        skipped = [
            photos.skip(owner[at], reasons[at], face=at - photos.first[owner[at]])
            for at in np.flatnonzero((reasons != "") & ~is_whole[owner])
        ]
        skipped += [
            photos.skip(row, "no face labelled") for row in np.flatnonzero((photos.count == 0) & ~is_whole).tolist()
        ]
        wanted = np.flatnonzero(faces + is_whole)
        return Quotas(wanted, np.full(len(wanted), -1), (faces + is_whole)[wanted, None]), skipped

    def cut(
        self, photos: AnnotatedPhotos, row: int, image: LazyImage, sizes: Sequence[int], skipped: list[Skip]
    ) -> list[Cutout]:
        """Each face, framed by its labels."""
        if photos.origin(row).name in self._aligned_sources and image.width == image.height:
            pictures = [prealigned_face(image, size, self.template) for size in sizes]
            return [Cutout(row, pictures, -1, {ALIGNED: True}, ALIGNED)]
        return [
            self.face_cutout(row, face.face, image, sizes, face.box, face.landmarks)
            for face in faces_to_store(photos, row, image, skipped)
        ]

    def face_cutout(
        self,
        row: int,
        face: int,
        image: LazyImage,
        sizes: Sequence[int],
        box: np.ndarray | None,
        landmarks: np.ndarray | None,
    ) -> Cutout:
        """A face's record: aligned by its (5, 2) landmarks, else framed by its box, else the whole picture."""
        pixels = [cut_face(image, size, box, landmarks, self.template) for size in sizes]
        is_aligned = landmarks is not None
        return Cutout(row, pixels, face, {ALIGNED: is_aligned}, ALIGNED if is_aligned else UNALIGNED)

    @classmethod
    def charts(cls, dataset: StoredDataset) -> Charts:
        """The number of photos of each person."""
        named = dataset.table(["source", "identity"]).drop_null()
        people = named.group_by(["source", "identity"]).aggregate([([], "count_all")])
        present = {count.kind for count in dataset.description.counts}
        return Charts(
            dataset.description.rows,
            [Histogram("Photos of each person", {"people": numbers(people["count_all"])})],
            samples={group: [(ALIGNED, "==", group == ALIGNED)] for group in (ALIGNED, UNALIGNED) if group in present},
        )

    @classmethod
    def export(cls, pictures: Iterable[tuple[np.ndarray, Row]], folder: ExportFolder, layout: str) -> None:
        """A folder for each person. Those are numbered, so that no name from a label file becomes a path."""
        numbers: dict[tuple[str, str], int] = {}
        folder.add_line("cls_train.txt")
        for pixels, row in pictures:
            if row["identity"]:
                number = numbers.setdefault((row["source"], row["identity"]), len(numbers))
                name = folder.add_picture(f"{number:07d}", pixels)
                folder.add_line("cls_train.txt", f"{number};{number:07d}/{name}")
            else:
                folder.add_picture("unknown", pixels)
