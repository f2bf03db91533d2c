"""Comparing the faces in photos."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_models.comparison.align import locate
from mtcnn_models.core.weights import FORMAT_VERSION, pick_device
from mtcnn_models.detection.detector import Detector, as_picture, groups
from mtcnn_models.facenet.net import FaceNet
from mtcnn_models.facenet.scores import probability
from mtcnn_models.mtcnn.net import PNet
from mtcnn_models.siamese.net import Siamese

SIAMESE_WEIGHT = 0.01
THRESHOLD = 0.5
FUSION_FILE = "fusion.json"
_PAIRS_AT_ONCE = 4096


class Match(NamedTuple):
    score: float  # 0..1: the chance of one person, if half of all pairs were
    same: bool
    found: tuple[bool, bool]  # whether a face was found in a, and in b


class Embedded(NamedTuple):
    vectors: dict[str, Tensor]  # by model, a row for each photo
    found: np.ndarray


class Comparer:
    """Takes each photo's most central face, or the whole picture where it finds none.

    `weights` is a folder with FaceNet, the siamese model or both, which are then fused. Its detector is used
    if it has one, and the bundled one otherwise.
    """

    def __init__(
        self, weights: storage.Location | None = None, siamese_weight: float | None = None, device: str | None = None
    ) -> None:
        self.device = pick_device(device)
        self.nets: dict[str, FaceNet | Siamese] = {}
        if Siamese.file_in(weights):
            self.nets["siamese"] = Siamese.load(weights).to(self.device)
        if FaceNet.file_in(weights) or not self.nets:
            self.nets["facenet"] = FaceNet.load(weights).to(self.device)
        for net in self.nets.values():
            _check_embeddings(net, self.device)
        self.detector = Detector(weights if PNet.file_in(weights) else None, device=device)
        self.siamese_weight = _fitted_weight(weights) if siamese_weight is None else siamese_weight
        if not 0 <= self.siamese_weight <= 1:
            raise UserError(f"The siamese weight must lie in 0..1, not {self.siamese_weight}.")

    def __call__(self, a: Any, b: Any) -> Match:
        return self.pairs([(a, b)])[0]

    def pairs(self, pairs: Iterable[tuple[Any, Any]]) -> list[Match]:
        """Compares many pairs, embedding each distinct photo once."""
        photos, index, sides = list[Any](), dict[Any, int](), []
        for photo in (photo for pair in pairs for photo in pair):
            sides.append(index.setdefault(photo if isinstance(photo, str | Path) else id(photo), len(index)))
            if sides[-1] == len(photos):
                photos.append(photo)
        if not photos:
            return []
        embedded, rows = self.embed(map(as_picture, photos), len(photos)), np.reshape(sides, (-1, 2))
        scores, found = self.fuse(self.scores(embedded, rows)).tolist(), embedded.found[rows].tolist()
        return [Match(score, score >= THRESHOLD, (a, b)) for score, (a, b) in zip(scores, found, strict=True)]

    @torch.inference_mode()
    def embed(self, pictures: Iterable[LazyImage], count: int) -> Embedded:
        vectors, found = {name: list[Tensor]() for name in self.nets}, []
        with progress(count * (count > 2), "photos") as bar:
            for group in groups(pictures):
                located = locate(self.detector, group)
                found += [place.landmarks is not None for place in located]
                for name, net in self.nets.items():
                    faces = torch.from_numpy(np.stack([place.face(net.size) for place in located]))
                    vectors[name].append(net.describe(faces.to(self.device).permute(0, 3, 1, 2)))
                bar.update(len(group))
        return Embedded({name: torch.cat(parts) for name, parts in vectors.items()}, np.array(found))

    @torch.inference_mode()
    def scores(self, embedded: Embedded, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each model's calibrated score for rows of two photo indices."""
        scores = {}
        for name, net in self.nets.items():
            vectors = embedded.vectors[name]
            parts = [
                net.similarity(*vectors[part].unbind(dim=1)) for part in torch.from_numpy(rows).split(_PAIRS_AT_ONCE)
            ]
            scores[name] = probability(torch.cat(parts).cpu().numpy(), net.metadata["calibration"])
        return scores

    def fuse(self, scores: dict[str, np.ndarray], weight: float | None = None) -> np.ndarray:
        if len(scores) == 1:
            return next(iter(scores.values()))
        weight = self.siamese_weight if weight is None else weight
        return weight * scores["siamese"] + (1 - weight) * scores["facenet"]


@torch.inference_mode()
def _check_embeddings(net: FaceNet | Siamese, device: torch.device) -> None:
    ramp = torch.linspace(0, 255, net.size, device=device).expand(3, net.size, net.size)
    one, other = net(torch.stack([ramp, ramp.mT.flip(1)]))
    if not (one - other).norm() > 1e-5 * one.norm():
        raise UserError(f"The {net.name} weights give constant or NaN embeddings. Train them for longer.")


def _fitted_weight(weights: storage.Location | None) -> float:
    if weights is None or not (path := Path(weights) / FUSION_FILE).is_file():
        return SIAMESE_WEIGHT
    try:
        return float(json.loads(path.read_bytes())["siamese_weight"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Remove it, or fit it again with `evaluate pairs --fit`.") from None


def save_weight(weights: storage.Location, weight: float) -> None:
    document = {"format_version": FORMAT_VERSION, "siamese_weight": weight}
    storage.write(f"{storage.normal(weights)}/{FUSION_FILE}", json.dumps(document).encode())
