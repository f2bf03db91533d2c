"""What is fitted on held-out people: the score of a similarity, and the threshold of each false-match rate."""

import bisect
from typing import Annotated, Self

import msgspec
import numpy as np

DEFAULT_FALSE_MATCH_RATE = 0.01
HOW_TO_FIT = "`mtcnn-models evaluate pairs SOURCE --weights WEIGHTS --fit`, on labelled pairs of people not trained on"
_STORED_RATES = 500  # spaced evenly on a log scale, so that neighbours are a few percent apart

_Values = Annotated[list[float], msgspec.Meta(min_length=1)]


class Thresholds(msgspec.Struct, frozen=True):
    """Quantiles of the scores of different people: a share `rates[i]` of such pairs scores above `scores[i]`."""

    rates: _Values  # rising
    scores: _Values

    def __post_init__(self) -> None:
        if len(self.rates) != len(self.scores):
            raise ValueError("each rate needs a score")

    @classmethod
    def fit(cls, different: np.ndarray) -> Self:
        """From the scores of N distinct pairs of different people.

        A new pair beats the k-th highest of them with a chance of k / (N + 1), so the least rate is 1 / (N + 1).
        """
        falling = np.sort(different)[::-1]
        ranks = np.unique(np.geomspace(1, len(falling), _STORED_RATES).round().astype(int))
        return cls((ranks / (len(falling) + 1)).tolist(), falling[ranks - 1].tolist())

    def at(self, rate: float) -> float | None:
        """The score to exceed for this false-match rate or a little less. None if there were too few pairs for it."""
        index = bisect.bisect_right(self.rates, rate) - 1
        return self.scores[index] if index >= 0 else None


class Calibration(msgspec.Struct, frozen=True, omit_defaults=True):
    """Turns a net's similarities into scores. The fields are stored under their names in its metadata.

    Attributes:
        logistic: The slope and the midpoint of the curve from similarity to score.
        thresholds: None for version 1 weights and facenet_mobilenet.pth, which decide at a score of 0.5.
        discount: Version 1 FaceNets take a rate times each face's clarity above a floor off the similarity. New fits
            do not: it gains nothing at a low false-match rate, and lets more pairs of poor photos through.
    """

    logistic: tuple[float, float] = msgspec.field(name="calibration")
    thresholds: Thresholds | None = None
    discount: tuple[float, float] | None = None

    @classmethod
    def fit(cls, similarities: np.ndarray, same: np.ndarray) -> Self:
        """From the (N,) similarities and bool labels of distinct pairs, some of each kind."""
        curve = cls(_fit_logistic(similarities, same))
        return cls(curve.logistic, Thresholds.fit(curve.scores(similarities[~same])))

    def scores(self, similarities: np.ndarray, clarity: np.ndarray | None = None) -> np.ndarray:
        """The probability that each pair shows one person, assuming even odds beforehand. NaN stays NaN.

        Args:
            similarities: (N,), from the net.
            clarity: (N, 2), the squared lengths of each pair's features. Only a discount needs it.
        """
        similarities = similarities.astype(np.float64)
        if self.discount and clarity is not None:
            rate, floor = self.discount
            similarities -= rate * (clarity - floor).clip(0).sum(axis=1)
        slope, midpoint = self.logistic
        return (1 + np.tanh(slope * (similarities - midpoint) / 2)) / 2  # the logistic curve, which cannot overflow


def _fit_logistic(similarities: np.ndarray, same: np.ndarray) -> tuple[float, float]:
    """The slope and midpoint that fit best, with both kinds of pair weighed alike."""
    from scipy.optimize import minimize

    mean = float(similarities.mean())
    deviation = float(similarities.std())
    standardised = (similarities.astype(np.float64) - mean) / deviation
    signs = np.where(same, 1, -1)
    weights = np.where(same, 1 / same.sum(), 1 / (~same).sum())
    penalty = 1 / (40 * min(same.sum(), (~same).sum()))  # keeps the slope finite where the kinds do not overlap

    def loss(parameters: np.ndarray) -> float:
        slope, midpoint = parameters
        return weights @ np.logaddexp(0, -signs * slope * (standardised - midpoint)) + penalty * slope**2

    slope, midpoint = minimize(loss, [1.0, 0.0], bounds=[(0.01, None), (-5, 5)]).x
    return float(slope / deviation), float(mean + midpoint * deviation)
