"""Finding faces in photos."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast, overload

import numpy as np
from PIL.Image import Image

from mtcnn_data.core.errors import BadPhoto, UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.settings import DetectSettings
from mtcnn_models.detection.stages import ONET, RNET, Stages, nms_candidates, regress_boxes
from mtcnn_models.detection.threads import call_on_one_core
from mtcnn_models.mtcnn.net import CASCADE

T = TypeVar("T")
PhotoLike = str | os.PathLike[str] | bytes | Image | np.ndarray | LazyImage
_GROUP_PIXELS = 4_000_000
_GROUP_PHOTOS = 32


class Detector:
    """MTCNN: finds faces, their boxes and five landmarks.

    Args:
        weights: A folder of weights, or None for the bundled ones.
        min_face: The side of the smallest face to look for, in pixels; at least 6.
        factor: The scale from one pyramid level to the next, from 0.1 to 0.95.
        thresholds: The least scores for P-Net, R-Net and O-Net, or None for those stored with the weights.
        device: A torch device's name, or None for a GPU where there is one.
    """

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
        nets = call_on_one_core(lambda: [kind.load(weights) for kind in CASCADE])
        scoring = [net.scoring for net in nets]
        if self.settings.thresholds:
            scoring = [replace(s, threshold=t) for s, t in zip(scoring, self.settings.thresholds, strict=True)]
        self.stages = Stages(nets, scoring, device)
        _ = self.stages.device  # so that a wrong device is named now, and not at the first photo

    @property
    def has_landmarks(self) -> bool:
        """False if O-Net learnt no landmarks. Those of every face are then NaN."""
        return self.stages.nets[ONET].has_landmarks

    @overload
    def __call__(self, photo: PhotoLike) -> Faces: ...

    @overload
    def __call__(self, photo: list[Any] | tuple[PhotoLike, ...]) -> list[Faces]: ...

    def __call__(self, photo: PhotoLike | Sequence[PhotoLike]) -> Faces | list[Faces]:
        """The faces of a photo, or a list of them for a list of photos.

        Args:
            photo: A path or URL, a file's bytes, a PIL image, or a uint8 array of shape (H, W, 3) in RGB order. Grey
                (H, W) and RGBA (H, W, 4) arrays work too. An (N, H, W, 3) array counts as a list.

        Raises:
            BadPhoto: A photo cannot be read, or is too large for `min_face` and `factor`.
        """
        if isinstance(photo, list | tuple) or _is_batch(photo):
            return list(self.stream(photo))  # type: ignore[arg-type]
        return self.by_stage([as_picture(photo)])[ONET][0]  # type: ignore[arg-type]

    def stream(self, photos: Iterable[PhotoLike]) -> Iterator[Faces]:
        """Each photo's faces in turn.

        Up to 32 photos are read ahead and run as one batch. Each is copied as it arrives, so a generator may refill
        one buffer.
        """
        if isinstance(photos, str | bytes | os.PathLike | Image | np.ndarray) and not _is_batch(photos):
            raise UserError("`stream` takes several photos. For one, call the detector itself: detector(photo).")
        return (faces for group in groups(map(as_picture, photos)) for faces in self.by_stage(group)[ONET])

    def by_stage(self, pictures: Sequence[LazyImage], smallest: Sequence[float] = ()) -> list[list[Faces]]:
        """The faces after each net, as `result[stage][picture]`. Only the last stage has landmarks.

        Args:
            pictures: From `as_picture`. They run as one batch, so take them from `groups`.
            smallest: For each picture, the smallest face to look for in pixels, if that is not `min_face`.
        """
        on_device = self.stages.to_device(pictures)
        min_faces = smallest or [self.settings.min_face] * len(pictures)
        scanned = self.stages.scan(on_device, min_faces, self.settings.factor)
        proposed = [regress_boxes(nms_candidates(candidates)) for candidates in scanned]
        refined = self.stages.refine(RNET, on_device, proposed)
        final = self.stages.refine(ONET, on_device, refined)
        return [proposed, refined, [_as_float32(faces) for faces in final]]


def as_picture(photo: PhotoLike) -> LazyImage:
    """A photo upright and decoded, in memory of its own, so that the caller may change an array afterwards."""
    if isinstance(photo, LazyImage):
        return photo.decode_whole()
    if isinstance(photo, np.ndarray):
        picture = LazyImage(photo)
        return LazyImage(photo.copy()) if np.may_share_memory(picture.pixels, photo) else picture
    if isinstance(photo, bytes | Image):
        return LazyImage(photo).decode_whole()
    if not isinstance(photo, str | os.PathLike):
        raise UserError(f"A photo is a path, a PIL image or a NumPy array, not {type(photo).__name__}.")
    try:
        return LazyImage(LazyImage.fetch(storage.normal(photo))).decode_whole()
    except BadPhoto as error:
        raise BadPhoto(f"{photo} cannot be read: {error}.") from None


def groups(items: Iterable[T], picture: Callable[[T], LazyImage] | None = None) -> Iterator[list[T]]:
    """The items, as many at a time as make good batches in little memory.

    Args:
        items: Pictures of any sizes, or things that hold them.
        picture: Gives an item's picture, if the items are not pictures themselves.
    """
    group: list[T] = []
    pixels = 0
    for item in items:
        image = picture(item) if picture else cast(LazyImage, item)
        group.append(item)
        pixels += image.width * image.height
        if pixels >= _GROUP_PIXELS or len(group) == _GROUP_PHOTOS:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def _is_batch(photos: object) -> bool:
    return isinstance(photos, np.ndarray) and photos.ndim == 4


def _as_float32(faces: Faces) -> Faces:
    return Faces(faces.boxes.astype(np.float32), faces.scores.astype(np.float32), faces.landmarks.astype(np.float32))
