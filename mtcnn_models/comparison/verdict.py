"""From each net's score to one score, and the threshold at which that means the same person."""

import math
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_models.core.weights import FORMAT_VERSION
from mtcnn_models.facenet.calibration import DEFAULT_FALSE_MATCH_RATE, HOW_TO_FIT, Thresholds
from mtcnn_models.facenet.pair_net import PairNet, read_fit_file

DEFAULT_SIAMESE_WEIGHT = 0.01
_VERSION_1_THRESHOLD = 0.5
_FUSION_FILE = "fusion.json"


class Fusion(msgspec.Struct, frozen=True):
    """How the two nets' scores are averaged. Version 1 stored the weight alone.

    Attributes:
        siamese_weight: The siamese model's share, 0..1.
        thresholds: Of the fused score, if they were fitted at this weight.
        digests: Of the nets that were fitted, by name.
    """

    siamese_weight: float = DEFAULT_SIAMESE_WEIGHT
    thresholds: Thresholds | None = None
    digests: dict[str, str] | None = None
    format_version: int = FORMAT_VERSION

    def mean(self, by_net: Mapping[str, np.ndarray]) -> np.ndarray:
        """The weighted mean of the two nets' values, or the values of the only net."""
        if len(by_net) == 1:
            return next(iter(by_net.values()))
        return self.siamese_weight * by_net["siamese"] + (1 - self.siamese_weight) * by_net["facenet"]

    def save(self, weights: storage.Location) -> Path:
        """Writes fusion.json into a folder of weights, and says where."""
        path = _fusion_path(weights)
        storage.write(str(path), msgspec.json.encode(self))
        return path


def load_fusion(weights: storage.Location | None, nets: Mapping[str, PairNet], siamese_weight: float | None) -> Fusion:
    """The fusion that is stored for these nets, or the default one, unless `siamese_weight` asks for another."""
    fusion = Fusion()
    if weights is not None and len(nets) > 1 and (stored := read_fit_file(_fusion_path(weights), Fusion)):
        if stored.digests in (None, {name: net.digest() for name, net in nets.items()}):
            fusion = stored
        else:
            path = _fusion_path(weights)
            log.warning("%s was fitted for other weights, so it is not used. Remove it, or fit again.", path)
    if siamese_weight is not None and siamese_weight != fusion.siamese_weight:
        fusion = Fusion(siamese_weight)
    if not 0 <= fusion.siamese_weight <= 1:
        raise UserError(f"The siamese weight must lie in 0..1, not {fusion.siamese_weight}.")
    return fusion


def _fusion_path(weights: storage.Location) -> Path:
    return Path(storage.normal(weights)) / _FUSION_FILE


class NotFitted(UserError):
    """The weights have no threshold for a false-match rate."""


def check_rate(rate: float | None) -> None:
    """Raises UserError unless this is a false-match rate, or None."""
    if rate is not None and not (isinstance(rate, float | np.floating) and 0 < rate < 1):
        raise UserError(f"The false-match rate must lie between 0 and 1, such as 0.01 for 1%, not {rate!r}.")


def net_threshold(net: PairNet, rate: float | None) -> float:
    """The score that a pair must exceed with this net alone. A rate of None is the default one.

    Raises:
        NotFitted: The net has no fit, or none that reaches this rate.
    """
    calibration = net.calibration
    if calibration is None:
        raise NotFitted(f"The {net.name} weights are not calibrated. Fit them with {HOW_TO_FIT}.")
    if calibration.thresholds:
        return threshold_at(calibration.thresholds, rate)
    if rate is not None:
        raise NotFitted(f"The {net.name} weights have no fit for a false-match rate. Fit them with {HOW_TO_FIT}.")
    return _VERSION_1_THRESHOLD


def fused_threshold(nets: Mapping[str, PairNet], fusion: Fusion, rate: float | None) -> float:
    """As `net_threshold`, for the fused score. Until that is fitted, the nets' own thresholds are averaged."""
    own = {name: np.array(net_threshold(net, rate)) for name, net in nets.items()}
    return threshold_at(fusion.thresholds, rate) if fusion.thresholds else float(fusion.mean(own))


def threshold_at(thresholds: Thresholds, rate: float | None) -> float:
    """`thresholds.at(rate)`, or NotFitted if they were fitted on too few pairs. A rate of None is the default one."""
    rate = rate or DEFAULT_FALSE_MATCH_RATE
    threshold = thresholds.at(rate)
    if threshold is None:
        pairs = round(1 / thresholds.rates[0]) - 1
        raise NotFitted(
            f"A false-match rate of {rate:g} needs {math.ceil(1 / rate) - 1:,} pairs of different people, and the fit "
            f"has {pairs:,}. Ask for a higher rate, or fit on more pairs with {HOW_TO_FIT}."
        )
    return threshold
