"""Comparing the faces in photos."""

import math
import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Sized
from functools import partial
from operator import length_hint
from typing import NamedTuple, cast, overload

import numpy as np
import torch
from xxhash import xxh3_128_digest

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.images.align import TemplateName
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_models.comparison.locate import Located, landmark_detector, locate_unless_aligned
from mtcnn_models.comparison.onnx_embedder import OnnxEmbedder, is_onnx
from mtcnn_models.comparison.quality import aligned_face, is_usable
from mtcnn_models.comparison.verdict import NotFitted, check_rate, fused_threshold, load_fusion
from mtcnn_models.core.devices import pick_device
from mtcnn_models.detection.detector import groups
from mtcnn_models.detection.loading import holds_detector
from mtcnn_models.detection.photos import (
    Channels,
    PhotoLike,
    as_picture,
    as_pictures,
    check_channels,
    is_batch,
    is_one_photo,
)
from mtcnn_models.detection.threads import call_on_one_core, map_batches
from mtcnn_models.facenet.calibration import HOW_TO_FIT
from mtcnn_models.facenet.net import FaceNet
from mtcnn_models.facenet.pair_net import PairNet
from mtcnn_models.siamese.net import Siamese

_PAIRS_AT_ONCE = 4096


class Match(NamedTuple):
    """The result for two photos. It is true if `same` is.

    Attributes:
        score: The probability that both show the same person, assuming even odds beforehand. NaN without a verdict.
        same: Whether the score is above the threshold. False without a verdict.
        found: Whether a usable face was found in a, and in b.
        cosine: Of the two embeddings. NaN if a photo has none.
    """

    score: float
    same: bool
    found: tuple[bool, bool]
    cosine: float

    def __bool__(self) -> bool:
        return self.same


class Embedded(NamedTuple):
    """The embeddings of N photos.

    Attributes:
        vectors: float32 (N, D), of unit length. A row is NaN where no usable face was found, unless one is assumed.
        found: bool (N,), whether a usable face was found.
    """

    vectors: np.ndarray
    found: np.ndarray


class Features(NamedTuple):
    """What the nets make of N photos: float32 (N, D) by net, with NaN rows as in `Embedded`, and bool (N,)."""

    by_net: dict[str, np.ndarray]
    found: np.ndarray


class Comparer:
    """Says whether two photos show the same person, and gives no verdict unless both have a usable face.

    Args:
        weights: A folder with FaceNet, the siamese model or both, which are then fused; an ONNX file of the ArcFace
            convention; or None for the bundled FaceNet. A folder's detector is used if it has one, and the bundled
            one otherwise.
        false_match_rate: The share of pairs of different people that may be called the same. None is 0.01, or the
            fixed threshold of version 1 weights.
        assume_face: Judge every picture, by its best detection however poor, or else whole.
        channels: The order of the colours in arrays and tensors: "rgb", or "bgr" for those from OpenCV.
        siamese_weight: The siamese model's share of a fused score. None is the stored one, or else 0.01.
        device: A torch device's name, or None for a GPU where there is one. An ONNX file runs on the CPU.

    Attributes:
        threshold: The score that a pair must exceed. NaN if the weights have no fit, and so give no verdict.
    """

    def __init__(
        self,
        weights: storage.Location | None = None,
        false_match_rate: float | None = None,
        assume_face: bool = False,
        *,
        channels: Channels = "rgb",
        siamese_weight: float | None = None,
        device: str | None = None,
    ) -> None:
        check_rate(false_match_rate)
        check_channels(channels)
        self.channels = channels
        self.assume_face = assume_face
        self.device = pick_device(device)
        self.nets = call_on_one_core(lambda: _load_nets(weights, self.device))
        self._quick_nets = call_on_one_core(lambda: {name: net.for_inference() for name, net in self.nets.items()})
        self.fusion = call_on_one_core(lambda: load_fusion(weights, self.nets, siamese_weight))
        self.detector = landmark_detector(weights if weights and holds_detector(weights) else None, device)
        self.set_false_match_rate(false_match_rate)

    @property
    def siamese_weight(self) -> float:
        """The siamese model's share of a fused score."""
        return self.fusion.siamese_weight

    @property
    def embedder(self) -> PairNet:
        """The net whose vectors `embed` gives."""
        return self.nets[_embedder_name(self.nets)]

    def set_false_match_rate(self, rate: float | None) -> None:
        """Sets `threshold`. A rate that the weights have no fit for is a UserError; None then gives no verdicts."""
        check_rate(rate)
        self._unfitted_warning = ""
        try:
            self.threshold = fused_threshold(self.nets, self.fusion, rate)
        except NotFitted as error:
            if rate is not None:
                raise
            self.threshold = math.nan
            self._unfitted_warning = str(error)
        self.false_match_rate = rate

    @overload
    def __call__(self, a: PhotoLike, b: PhotoLike) -> Match: ...

    @overload
    def __call__(self, a: list[PhotoLike], b: list[PhotoLike]) -> list[Match]: ...

    def __call__(self, a: PhotoLike | list[PhotoLike], b: PhotoLike | list[PhotoLike]) -> Match | list[Match]:
        """Compares two photos, each as `Detector` takes it. Two lists or 4-D batches of one length give a list."""
        if is_one_photo(a) and is_one_photo(b):
            return self.pairs([(cast(PhotoLike, a), cast(PhotoLike, b))])[0]
        if is_one_photo(a) or is_one_photo(b) or not _same_length(a, b):
            raise UserError(
                "Give two photos, or two lists or batches of one length. To compare one photo with many, use "
                "comparer.pairs([(one, other) for other in many])."
            )
        return self.pairs(zip(self._each_photo(a), self._each_photo(b), strict=True))

    def _each_photo(self, photos: PhotoLike | Iterable[PhotoLike]) -> Iterable[PhotoLike]:
        """One photo or several, one by one. Files are left unread."""
        several = cast(Iterable[PhotoLike], [photos] if is_one_photo(photos) else photos)
        return as_pictures(several, self.channels) if is_batch(several) else several

    def pairs(self, pairs: Iterable[tuple[PhotoLike, PhotoLike]]) -> list[Match]:
        """Compares many pairs, and embeds each distinct photo once. A generator may refill one array or file."""
        sides: list[int] = []
        features = self.features(_distinct_pictures(pairs, self.channels, sides))
        return self.matches(features, np.array(sides, np.int64).reshape(-1, 2))

    def embed(self, photos: PhotoLike | Iterable[PhotoLike]) -> Embedded:
        """The embedding of each photo's main face, or with the siamese model alone, its trunk's features.

        Args:
            photos: Several photos, such as a list, a generator or a 4-D array or tensor. One photo gives one row.
        """
        several = self._each_photo(photos)
        features = self.features(as_pictures(several, self.channels), length_hint(several))
        return Embedded(_unit_vectors(features), features.found)

    def embed_located(self, faces: Sequence[Located]) -> np.ndarray:
        """float32 (N, D) unit vectors for one or more faces that have been found already, usable or not."""
        return _normalised(self._describe(self.embedder, faces))

    def features(self, pictures: Iterable[LazyImage], count: int = 0, template: TemplateName | None = None) -> Features:
        """Finds and describes each decoded picture's main face.

        Args:
            pictures: From `as_picture`.
            count: Their number, for the progress bar.
            template: The one that they are aligned to, if they are faces that need no detection.
        """
        parts = {name: [np.empty((0, net.features), np.float32)] for name, net in self.nets.items()}
        found: list[bool] = []
        with progress(count if count > 2 else 0, "photos") as bar:
            for group in groups(pictures):
                located = locate_unless_aligned(self.detector, group, [template] * len(group))
                usable = [is_usable(one) for one in located]
                judged = [at for at in range(len(group)) if usable[at] or self.assume_face]
                for name, net in self.nets.items():
                    rows = np.full((len(group), net.features), np.nan, np.float32)
                    if judged:
                        rows[judged] = self._describe(net, [located[at] for at in judged])
                    parts[name].append(rows)
                found += usable
                bar.update(len(group))
        return Features({name: np.concatenate(rows) for name, rows in parts.items()}, np.array(found, bool))

    def similarities(self, features: Features, sides: np.ndarray) -> dict[str, np.ndarray]:
        """Each net's (P,) similarities for (P, 2) indices of photos. NaN where a photo has no features."""

        @torch.inference_mode()
        def similarity(name: str, batch: np.ndarray) -> np.ndarray:
            a, b = torch.from_numpy(features.by_net[name][batch]).to(self.device).unbind(dim=1)
            return self.nets[name].similarity(a, b).cpu().numpy()

        batches = _batches(sides, _PAIRS_AT_ONCE)
        return {
            name: np.concatenate(map_batches(partial(similarity, name), batches, self.device)) for name in self.nets
        }

    def scores(self, features: Features, sides: np.ndarray) -> dict[str, np.ndarray]:
        """Each net's scores, as `similarities`. They are all NaN for a net that is not calibrated."""
        scores = {}
        for name, similarities in self.similarities(features, sides).items():
            calibration = self.nets[name].calibration
            clarity = np.square(features.by_net[name]).sum(axis=1)[sides]
            scores[name] = calibration.scores(similarities, clarity) if calibration else np.full(len(sides), np.nan)
        return scores

    def matches(self, features: Features, sides: np.ndarray) -> list[Match]:
        """The results for (P, 2) indices of photos."""
        scores = self.fusion.mean(self.scores(features, sides))
        if math.isnan(self.threshold):
            scores = np.full(len(sides), np.nan)
        if self._unfitted_warning:
            log.warning("%s Until then there is a cosine but no verdict.", self._unfitted_warning)
            self._unfitted_warning = ""
        vectors = _unit_vectors(features)
        found = features.found.tolist()
        return [
            Match(score, score > self.threshold, (found[a], found[b]), float(vectors[a] @ vectors[b]))
            for score, (a, b) in zip(scores.tolist(), sides.tolist(), strict=True)
        ]

    def _describe(self, net: PairNet, located: Sequence[Located]) -> np.ndarray:
        faces = [aligned_face(one, net.size, net.template) for one in located]

        @torch.inference_mode()
        def describe(batch: np.ndarray) -> np.ndarray:
            images = torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2)
            return self._quick_nets[net.name].describe(images).cpu().numpy()

        size = math.ceil(len(faces) / (torch.get_num_threads() if self.device.type == "cpu" else 1))
        return np.concatenate(map_batches(describe, _batches(np.stack(faces), size), self.device))


def _same_length(a: object, b: object) -> bool:
    return isinstance(a, Sized) and isinstance(b, Sized) and len(a) == len(b)


def _batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def _embedder_name(names: Collection[str]) -> str:
    """Which net gives the embeddings: the only one, or else FaceNet."""
    return FaceNet.name if len(names) > 1 else next(iter(names))


def _unit_vectors(features: Features) -> np.ndarray:
    return _normalised(features.by_net[_embedder_name(features.by_net)])


def _normalised(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _distinct_pictures(
    pairs: Iterable[tuple[PhotoLike, PhotoLike]], channels: Channels, sides: list[int]
) -> Iterator[LazyImage]:
    """Each distinct picture as it first comes. Appends to `sides` each photo's index among them."""
    indices: dict[Hashable, int] = {}
    for pair in pairs:
        if is_one_photo(pair) or len(photos := list(pair)) != 2:
            raise UserError("`pairs` takes pairs of photos, as in comparer.pairs([(a, b), (a, c)]).")
        for photo in photos:
            key: Hashable
            if isinstance(pairs, Sequence) and isinstance(photo, str | os.PathLike):
                key = os.fspath(photo)
            else:  # a generator may rewrite a file, and any array may be refilled
                photo = as_picture(photo, channels)
                key = photo.pixels.shape, xxh3_128_digest(photo.pixels.data)
            if key not in indices:
                indices[key] = len(indices)
                yield as_picture(photo)
            sides.append(indices[key])


def _load_nets(weights: storage.Location | None, device: torch.device) -> dict[str, PairNet]:
    held: list[type[PairNet]] = [kind for kind in (Siamese, FaceNet) if kind.file_in(weights)]
    kinds = [OnnxEmbedder] if is_onnx(weights) else held or [FaceNet]
    nets: dict[str, PairNet] = {kind.name: kind.load(weights).to(device) for kind in kinds}
    for net in nets.values():
        _check_features(net, device)
        unvalidated = "metrics" in net.metadata and "val_auc" not in net.metadata["metrics"]
        if unvalidated and net.calibration and not net.calibration.thresholds:  # version 1 stored a placeholder
            log.warning("The %s weights' threshold was never fitted. Fit it with %s.", net.name, HOW_TO_FIT)
    return nets


@torch.inference_mode()
def _check_features(net: PairNet, device: torch.device) -> None:
    ramp = torch.linspace(0, 255, net.size, device=device).expand(3, net.size, net.size)
    one, other = net(torch.stack([ramp, ramp.mT.flip(1)]))
    if not (one - other).norm() > 1e-5 * one.norm():
        raise UserError(f"The {net.name} weights give constant or NaN embeddings. Get better-trained ones.")
