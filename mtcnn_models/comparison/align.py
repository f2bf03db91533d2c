"""Building a face dataset that is aligned by the detector's landmarks."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mtcnn_data.building.build import plan_build, run_build
from mtcnn_data.building.options import Built, Options
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.faces.kind import Faces
from mtcnn_data.records.faces.settings import FaceSettings
from mtcnn_data.records.jpeg import Cutout, readable_images
from mtcnn_data.records.kind import Quotas
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import Skip
from mtcnn_models.comparison.locate import landmark_detector, locate
from mtcnn_models.detection.detector import Detector, groups
from mtcnn_models.detection.gpus import limit_workers


class AlignedFaces(Faces):
    """Each photo's main face, by the detector's landmarks. A group photo gives each face that its labels name."""

    takes_unlabelled = True

    def __init__(self, settings: FaceSettings, detector: Detector) -> None:
        super().__init__(settings)
        self.detector = detector

    def further_recipe(self, size: int) -> dict[str, Any]:
        return {"weights": [net.digest() for net in self.detector.stages.nets]}

    def quotas(self, photos: AnnotatedPhotos) -> tuple[Quotas, list[Skip]]:
        counts = np.where(_names_several(photos), photos.count, 1)
        return Quotas(np.arange(len(photos)), np.full(len(photos), -1), counts[:, None]), []

    def cutouts(self, photos: AnnotatedPhotos, sizes: Sequence[int], skipped: list[Skip]) -> Iterator[Cutout]:
        names_several = _names_several(photos)
        for group in groups(readable_images(photos, skipped, whole=True), lambda pair: pair[1]):
            for (row, image), located in zip(group, locate(self.detector, [image for _, image in group]), strict=True):
                if names_several[row]:
                    yield from self.cut(photos, row, image, sizes, skipped)
                    continue
                landmarks = located.face.landmarks if located.face and located.credible else None
                face = 0 if photos.count[row] == 1 else -1
                yield self.face_cutout(row, face, located.picture, sizes, None, landmarks)


def _names_several(photos: AnnotatedPhotos) -> np.ndarray:
    """(N,) which photos have no one person, but faces with names."""
    photo = np.repeat(np.arange(len(photos)), photos.count)
    has_named_face = np.bincount(photo[photos.face_identity != ""], minlength=len(photos)) > 0
    return has_named_face & (photos.identity == "")


def align(
    sources: Sources = None,
    *,
    weights: storage.Location | None = None,
    recipe: storage.Location | None = None,
    device: str | None = None,
    **keywords: Any,
) -> list[Built]:
    """`mtcnn-models align` from Python: `build_faces`, with each photo's main face aligned by the detector.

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
