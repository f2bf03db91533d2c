"""Building a face dataset that is aligned by the detector's landmarks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.building.build import plan_build, run_build
from mtcnn_data.building.options import Built, Options
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.faces.kind import Faces, LabelledFace, faces_to_store
from mtcnn_data.records.faces.settings import FaceSettings
from mtcnn_data.records.jpeg import Cutout, readable_images
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import Skip
from mtcnn_models.comparison.locate import landmark_detector, locate
from mtcnn_models.detection.detector import Detector, groups
from mtcnn_models.detection.gpus import limit_workers

_SURROUNDINGS = 0.6  # of a labelled box's long side, searched on each side of it


class _Search(NamedTuple):
    """Where the detector looks for one face: about its labelled box, or without one, in the whole photo."""

    row: int
    image: LazyImage
    labelled: LabelledFace
    region: LazyImage
    corner: np.ndarray  # of the region, in the photo

    @classmethod
    def of(cls, row: int, image: LazyImage, labelled: LabelledFace) -> "_Search":
        box = labelled.box
        if box is None:
            return cls(row, image, labelled, image, np.zeros(2))
        margin = _SURROUNDINGS * (box[2:] - box[:2]).max()
        (left, top), (right, bottom) = (
            np.floor(box[:2] - margin).clip(0).astype(int),
            np.ceil(box[2:] + margin).astype(int),
        )
        return cls(row, image, labelled, LazyImage(image.pixels[top:bottom, left:right]), np.array([left, top]))

    def is_labelled_face(self, landmarks: np.ndarray) -> bool:
        """Whether a face that was found in the region is the one meant, and not its neighbour."""
        box, centre = self.labelled.box, landmarks.mean(axis=0) + self.corner
        return box is None or bool(((box[:2] < centre) & (centre < box[2:])).all())


class AlignedFaces(Faces):
    """Each labelled face, or without labels a photo's main face, aligned by the detector's landmarks."""

    takes_unlabelled = True

    def __init__(self, settings: FaceSettings, detector: Detector) -> None:
        super().__init__(settings)
        self.detector = detector

    def further_recipe(self, size: int) -> dict[str, Any]:
        """The detector decides the pictures too."""
        return {"weights": [net.digest() for net in self.detector.stages.nets]}

    def cutouts(self, photos: AnnotatedPhotos, sizes: Sequence[int], skipped: list[Skip]) -> Iterator[Cutout]:
        """Searches several photos at once. A face that is not found is framed by its labels."""
        searches = (
            _Search.of(row, image, labelled)
            for row, image in readable_images(photos, skipped, whole=True)
            for labelled in faces_to_store(photos, row, image, skipped)
        )
        for group in groups(searches, lambda search: search.region):
            for search, located in zip(group, locate(self.detector, [each.region for each in group]), strict=True):
                row, (face, box, landmarks) = search.row, search.labelled
                if located.face and located.credible and search.is_labelled_face(located.face.landmarks):
                    yield self.face_cutout(row, face, located.picture, sizes, None, located.face.landmarks)
                else:
                    image = located.picture if box is None else search.image
                    yield self.face_cutout(row, face, image, sizes, box, landmarks)


def align(
    sources: Sources = None,
    *,
    weights: storage.Location | None = None,
    recipe: storage.Location | None = None,
    device: str | None = None,
    **keywords: Any,
) -> list[Built]:
    """`mtcnn-models align` from Python: `build_faces`, with each face aligned by the detector.

    Args:
        sources: Identity folders, pair lists or folders of loose photos.
        weights: A folder with a detector, or None for the bundled one.
        recipe: A TOML file with a `[faces]` table.
        device: A torch device's name, or None for the GPUs where there are any.
        keywords: The command's other flags, and the keys of a `[faces]` table.

    Returns:
        One result for each size.
    """
    options = Options.take(keywords)
    file = Recipe(recipe)
    settings = file.settings(FaceSettings, file.table("faces"), keywords)
    kind = AlignedFaces(settings, landmark_detector(weights, device))
    options = limit_workers(options, device)
    return run_build(plan_build(kind, sources, options), options)
