"""What the training of FaceNet and of the siamese model share: validating and calibrating on held-out pairs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import DamagedShard, UserError, log
from mtcnn_data.io import storage
from mtcnn_data.loaders.faces import PairLoader
from mtcnn_data.loaders.people import FaceRows
from mtcnn_data.store.reader import Reader
from mtcnn_models.facenet.calibration import DEFAULT_FALSE_MATCH_RATE, HOW_TO_FIT, Calibration
from mtcnn_models.facenet.pair_net import PairNet
from mtcnn_models.facenet.scores import auc, check_labels
from mtcnn_models.training.task import TrainingTask

_VALIDATION_PAIRS = 8000
_FEATURE_BATCH = 64


@torch.no_grad()
def stored_features(net: PairNet, faces: FaceRows, chosen: np.ndarray, show_progress: bool = False) -> Tensor:
    """The net's (N, D) features for N indices into the faces of a dataset."""
    device = next(net.parameters()).device
    parts = []
    with Reader(faces.shards) as reader, progress(len(chosen) if show_progress else 0, "photos") as bar:
        for start in range(0, len(chosen), _FEATURE_BATCH):
            images = torch.from_numpy(faces.images(reader, chosen[start : start + _FEATURE_BATCH]))
            parts.append(net.describe(images.to(device)))
            bar.update(len(images))
    return torch.cat(parts)


class ValidationPairs:
    """Fixed, distinct pairs from the val split: the listed ones, or else drawn ones.

    Attributes:
        faces: The val split.
        chosen: (M,) indices into `faces`, of the photos that the pairs use.
        sides: (N, 2) indices into `chosen`.
        same: (N,) bool.
    """

    def __init__(self, manifests: Sequence[storage.Location]) -> None:
        loader = PairLoader(manifests, split="val", rank=0, world_size=1)
        if not len(loader.faces.listed_pairs()):
            loader = PairLoader(manifests, split="val", pairs=_VALIDATION_PAIRS, rank=0, world_size=1)
        pairs = loader.pairs(0)
        # Among few people the same pair is drawn many times, which would overstate what the fit knows.
        photos, first = np.unique(np.sort(pairs[:, :2]), axis=0, return_index=True)
        self.faces = loader.faces
        self.same = pairs[first, 2] > 0
        self.chosen, sides = np.unique(photos, return_inverse=True)
        self.sides = torch.from_numpy(sides.reshape(-1, 2))
        check_labels(self.same)


class PairTask(TrainingTask):
    """Validates on held-out pairs, and calibrates the net on them.

    Attributes:
        val: None if there is no val split, or it has too few people.
        start_calibration: That of the weights that the run starts from. It stays unless `val` can replace it.
    """

    net: PairNet
    start_calibration: Calibration | None = None

    def __init__(self, manifests: Sequence[storage.Location]) -> None:
        super().__init__()
        try:
            self.val: ValidationPairs | None = ValidationPairs(manifests)
        except DamagedShard:
            raise
        except UserError:
            self.val = None
        self._fitted: Calibration | None = None

    def val_features(self, val: ValidationPairs) -> Tensor:
        """The features of the photos `val.chosen`."""
        return stored_features(self.net, val.faces, val.chosen)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """The accuracy at a score of 0.5, and the AUC."""
        if self.val is None:
            return {}
        a, b = self.val_features(self.val)[self.val.sides].unbind(dim=1)
        similarities = self.net.similarity(a, b).cpu().numpy()
        if not np.ptp(similarities) > 0:  # as before BatchNorm's statistics have settled
            self._fitted = None
            return {}
        self._fitted = Calibration.fit(similarities, self.val.same)
        right = (self._fitted.scores(similarities) > 0.5) == self.val.same
        return {"accuracy": float(right.mean()), "auc": auc(similarities, self.val.same)}

    def finished(self) -> PairNet:
        """The net with its calibration. Says so if that is missing, or was not fitted for these weights."""
        fitted = self._fitted
        if fitted and fitted.thresholds and fitted.thresholds.at(DEFAULT_FALSE_MATCH_RATE) is not None:
            self.net.calibration = fitted
            return self.net
        self.net.calibration = self.start_calibration or fitted
        log.warning(
            "The val split is missing or has too few people to calibrate %s, so it %s. Fit it with %s.",
            self.net.name,
            "keeps the calibration of its start" if self.start_calibration else "gives a cosine but no verdict",
            HOW_TO_FIT,
        )
        return self.net
