"""From similarities to probabilities, and how well they tell pairs apart."""

import numpy as np

from mtcnn_data.core.errors import UserError


def roc(scores: np.ndarray, same: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False-accept rates, true-accept rates, and the lowest score accepted at each; ties move together."""
    if not np.isfinite(scores).all() or not np.ptp(scores) > 0:
        raise UserError("The model gives every pair the same score, or NaN. Its weights are broken; train it again.")
    if same.all() or not same.any():
        raise UserError("Scoring needs pairs of one person and pairs of two.")
    order = np.argsort(-scores, kind="stable")
    last = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    false, true = (np.append(0, np.cumsum(hits)[last] / hits.sum()) for hits in (~same[order], same[order]))
    return false, true, np.append(np.inf, scores[order][last])


def auc(scores: np.ndarray, same: np.ndarray) -> float:
    false, true, _ = roc(scores, same)
    return float(np.trapezoid(true, false))


def probability(similarities: np.ndarray, calibration: list[float]) -> np.ndarray:
    slope, middle = calibration
    return np.exp(-np.logaddexp(0, -slope * (similarities.astype(np.float64) - middle)))


def calibrate(similarities: np.ndarray, same: np.ndarray) -> list[float]:
    """The slope and midpoint of the logistic curve that fits best, with both classes weighed alike."""
    from scipy.optimize import minimize

    centre, spread = float(similarities.mean()), float(similarities.std())
    x, sign = (similarities.astype(np.float64) - centre) / spread, np.where(same, 1, -1)
    weight = np.where(same, 1 / same.sum(), 1 / (~same).sum())

    def loss(line: np.ndarray) -> float:  # the penalty keeps the slope finite where the classes do not overlap
        return weight @ np.logaddexp(0, -sign * line[0] * (x - line[1])) + line[0] ** 2 / (20 * len(x))

    slope, middle = minimize(loss, [1.0, 0.0], bounds=[(0.01, None), (-5, 5)]).x
    return [float(slope / spread), float(centre + middle * spread)]
