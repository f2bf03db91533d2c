"""Finding faces in photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast, overload

import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.loading import load_stages
from mtcnn_models.detection.photos import (
    Channels,
    PhotoLike,
    as_picture,
    as_pictures,
    check_channels,
    is_batch,
    is_one_photo,
)
from mtcnn_models.detection.settings import DetectSettings
from mtcnn_models.mtcnn.net import ONet

T = TypeVar("T")
_GROUP_PIXELS = 4_000_000
_GROUP_PHOTOS = 32


class Detector:
    """Finds faces, their boxes and five landmarks.

    Args:
        weights: A folder of weights, "pyramid" for the three bundled classic nets, or None for the bundled single-pass
            detector. With `factor` or `thresholds`, None is the classic nets too.
        min_face: The side of the smallest face to look for, in pixels; at least 6.
        factor: For the classic nets, the scale from one pyramid level to the next, from 0.1 to 0.95. None is 0.709.
        thresholds: For the classic nets, the least scores of P-Net, R-Net and O-Net. None takes the weights' own.
        device: A torch device's name, or None for a GPU where there is one.
        threshold: The least final score, from 0 to 1, or None for the weights' own. It beats O-Net's in `thresholds`.
        channels: "rgb", or "bgr" as OpenCV has it: the order of the colours in arrays and tensors.

    Attributes:
        weights: The folder that the weights came from.
    """

    def __init__(
        self,
        weights: storage.Location | None = None,
        min_face: float = DetectSettings.min_face,
        factor: float | None = None,
        thresholds: Sequence[float] | None = None,
        device: str | None = None,
        threshold: float | None = None,
        channels: Channels = "rgb",
    ) -> None:
        check_channels(channels)
        given = {"min_face": min_face, "factor": factor, "thresholds": thresholds, "threshold": threshold}
        self.settings = Recipe().settings(DetectSettings, {}, given)
        self.channels = channels
        self.weights, self.stages = load_stages(weights, self.settings, device)
        _ = self.stages.device  # so that a wrong device is named now, and not at the first photo

    @property
    def threshold(self) -> float:
        """The least score of the faces that it gives."""
        return self.stages.scoring[-1].threshold

    @property
    def has_landmarks(self) -> bool:
        """False if O-Net learnt no landmarks. Those of every face are then NaN."""
        return cast(ONet, self.stages.nets[-1]).has_landmarks

    @overload
    def __call__(self, photo: PhotoLike) -> Faces: ...

    @overload
    def __call__(self, photo: list[Any] | tuple[PhotoLike, ...]) -> list[Faces]: ...

    def __call__(self, photo: PhotoLike | Sequence[PhotoLike]) -> Faces | list[Faces]:
        """The faces of a photo, or a list of them for a list of photos.

        Args:
            photo: A path or URL, a file's bytes, a PIL image, or a uint8 array or tensor of shape (H, W, 3). Grey
                (H, W) and an alpha channel work too, and a tensor may be (3, H, W). A batch of shape (N, H, W, 3) or
                (N, 3, H, W) counts as a list.

        Raises:
            BadPhoto: A photo cannot be read, or is too large for `min_face` and `factor`.
        """
        if isinstance(photo, list | tuple) or is_batch(photo):
            return list(self.stream(photo))  # type: ignore[arg-type]
        return self.by_stage([as_picture(photo, self.channels)])[-1][0]  # type: ignore[arg-type]

    def stream(self, photos: Iterable[PhotoLike]) -> Iterator[Faces]:
        """Each photo's faces in turn.

        Up to 32 photos are read ahead and run as one batch. Each is copied as it arrives, so a generator may refill
        one buffer.
        """
        if is_one_photo(photos):
            raise UserError("`stream` takes several photos. For one, call the detector itself: detector(photo).")
        return (faces for group in groups(as_pictures(photos, self.channels)) for faces in self.by_stage(group)[-1])

    def check_size(self, picture: LazyImage) -> None:
        """Raises BadPhoto if a picture is too large to be searched for faces of `min_face`."""
        self.stages.check_size(picture, self.settings.min_face)

    def by_stage(self, pictures: Sequence[LazyImage], smallest: Sequence[float] = ()) -> list[list[Faces]]:
        """The faces after each net, as `result[stage][picture]`.

        Args:
            pictures: From `as_picture`. They run as one batch, so take them from `groups`.
            smallest: For each picture, the smallest face to look for in pixels, if that is not `min_face`.
        """
        prepared = self.stages.prepare(pictures)
        proposed = self.stages.propose(prepared, smallest or [self.settings.min_face] * len(pictures))
        (final,) = self.stages.finish([self.threshold], prepared, proposed[-1])
        return [*proposed, [_as_float32(faces) for faces in final]]

    def by_threshold(self, pictures: Sequence[LazyImage], thresholds: Sequence[float]) -> list[list[Faces]]:
        """The faces that each of several final thresholds would give, as `result[threshold][picture]`.

        The nets run once. Filtering one result by score would not do: the boxes that pass are averaged together.
        """
        prepared = self.stages.prepare(pictures)
        proposed = self.stages.propose(prepared, [self.settings.min_face] * len(pictures))
        finals = self.stages.finish(thresholds, prepared, proposed[-1])
        return [[_as_float32(faces) for faces in final] for final in finals]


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


def _as_float32(faces: Faces) -> Faces:
    return Faces(faces.boxes.astype(np.float32), faces.scores.astype(np.float32), faces.landmarks.astype(np.float32))
