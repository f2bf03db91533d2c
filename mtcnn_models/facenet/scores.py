"""How well scores tell pairs of one person from pairs of two."""

from typing import NamedTuple

import numpy as np

from mtcnn_data.core.errors import UserError


class Roc(NamedTuple):
    """A ROC curve, from accepting no pair to accepting all."""

    false_accept_rates: np.ndarray
    true_accept_rates: np.ndarray


def roc(scores: np.ndarray, same: np.ndarray) -> Roc:
    """The ROC curve of (N,) scores and their bool labels. Ties move together, and NaN ranks below every score."""
    check_labels(same)
    scores = np.nan_to_num(scores, nan=-np.inf)
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    last_of_ties = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))

    def accepted(kind: np.ndarray) -> np.ndarray:
        return np.append(0, np.cumsum(kind[order])[last_of_ties] / kind.sum())

    return Roc(accepted(~same), accepted(same))


def auc(scores: np.ndarray, same: np.ndarray) -> float:
    """The area under the ROC curve."""
    curve = roc(scores, same)
    return float(np.trapezoid(curve.true_accept_rates, curve.false_accept_rates))


def check_labels(same: np.ndarray) -> None:
    """Raises UserError unless there are pairs of both kinds."""
    if same.all() or not same.any():
        raise UserError("Scoring needs pairs of one person and pairs of two.")
