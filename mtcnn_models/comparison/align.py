"""Building a face dataset that is aligned by the detector's landmarks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mtcnn_data.building.build import Built, Options, run
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.faces.kind import Frame, Shot, face_job
from mtcnn_data.settings import FaceSettings
from mtcnn_data.sources.discover import Sources
from mtcnn_models.comparison.locate import landmark_detector, locate
from mtcnn_models.detection.detector import Detector, groups
from mtcnn_models.detection.gpus import limit_workers


@dataclass
class _Framer:
    detector: Detector

    def __call__(self, shots: Iterator[Shot]) -> Iterator[Frame]:
        for group in groups(shots, lambda shot: shot.picture):
            for shot, located in zip(group, locate(self.detector, [shot.picture for shot in group]), strict=True):
                landmarks = located.face.landmarks if located.face and located.credible else None
                yield Frame(shot.row, located.picture, None, landmarks)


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
    detector = landmark_detector(weights, device)
    job = face_job(sources, settings, _Framer(detector), detecting=True)
    job.recipe = {size: {"weights": [net.digest() for net in detector.stages.nets]} for size in settings.size}
    return run(job, limit_workers(options, device))
