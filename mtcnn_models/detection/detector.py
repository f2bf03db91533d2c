"""Finding faces in photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mtcnn_data.core.errors import BadPhoto, UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_models.core.weights import pick_device
from mtcnn_models.detection.settings import DetectSettings
from mtcnn_models.detection.stages import Faces, Stages, regressed, thinned
from mtcnn_models.mtcnn.net import CASCADE

T = TypeVar("T")
_GROUP_PIXELS, _GROUP_PHOTOS = 4_000_000, 32


def as_picture(photo: Any) -> LazyImage:
    """A path or URL, a file's bytes, a PIL image or an RGB array, upright and decoded."""
    if isinstance(photo, LazyImage):
        return photo.decode_whole()
    if isinstance(photo, bytes | np.ndarray) or hasattr(photo, "getbands"):
        return LazyImage(photo).decode_whole()
    if not (isinstance(photo, str) or hasattr(photo, "__fspath__")):
        raise UserError(f"A photo is a path, a PIL image or a NumPy array, not {type(photo).__name__}.")
    try:
        return LazyImage(LazyImage.fetch(storage.normal(photo))).decode_whole()
    except BadPhoto as error:
        raise BadPhoto(f"{photo} cannot be read: {error}.") from None


def groups(items: Iterable[T], picture: Callable[[T], Any] = lambda item: item) -> Iterator[list[T]]:
    """Photos of any sizes, or things that hold them, as many at a time as make good batches in little memory."""
    group, pixels = [], 0
    for item in items:
        group.append(item)
        pixels += picture(item).width * picture(item).height
        if pixels >= _GROUP_PIXELS or len(group) == _GROUP_PHOTOS:
            yield group
            group, pixels = [], 0
    if group:
        yield group


class Detector:
    """MTCNN. `weights` is a folder, or None for the bundled weights; `thresholds=None` takes the weights' own."""

    def __init__(
        self,
        weights: storage.Location | None = None,
        min_face: float = DetectSettings.min_face,
        factor: float = DetectSettings.factor,
        thresholds: Sequence[float] | None = None,
        device: str | None = None,
    ) -> None:
        given = {"min_face": min_face, "factor": factor, "thresholds": thresholds}
        self.settings = Recipe().settings(DetectSettings, {}, given)
        nets = [kind.load(weights) for kind in CASCADE]
        scoring = [net.scoring for net in nets]
        if self.settings.thresholds:
            scoring = [replace(s, threshold=t) for s, t in zip(scoring, self.settings.thresholds, strict=True)]
        self.stages = Stages(nets, scoring, pick_device(device))

    def __call__(self, photo: Any) -> Any:
        """The `Faces` of a photo, or a list of them for a list of photos."""
        return list(self.stream(photo)) if isinstance(photo, list | tuple) else next(self.stream([photo]))

    def stream(self, photos: Iterable[Any]) -> Iterator[Faces]:
        """Each photo's faces in turn. Photos are batched, and only a few are in memory at once."""
        for group in groups(map(as_picture, photos)):
            yield from self.by_stage(group)[-1]

    def by_stage(self, pictures: Sequence[LazyImage], smallest: Sequence[float] = ()) -> list[list[Faces]]:
        """What P-Net, R-Net and O-Net each leave of each picture."""
        placed = self.stages.place(pictures)
        scanned = self.stages.scan(placed, smallest or [self.settings.min_face] * len(pictures), self.settings.factor)
        found = [[regressed(thinned(hits)) for hits in scanned]]
        for stage in (1, 2):
            found.append(self.stages.refine(stage, placed, found[-1]))
        found[-1] = [Faces(*(x.astype(np.float32) for x in (f.boxes, f.scores, f.landmarks))) for f in found[-1]]
        return found
