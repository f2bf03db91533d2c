"""Verification scores: LFW's protocol, and the figures of the ROC curve."""

from typing import Any

import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_models.comparison.comparer import THRESHOLD, Comparer
from mtcnn_models.comparison.listed import Listed
from mtcnn_models.facenet.scores import auc, roc

FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001)
_FOLDS = 10


def _best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    order = np.argsort(-scores, kind="stable")
    gain = np.append(0, np.cumsum(np.where(same[order], 1, -1)))
    edges = np.concatenate([[scores.max() + 1], scores[order], [scores.min() - 1]])
    at = np.where(np.diff(edges) < 0, gain, -np.inf).argmax()  # a threshold cannot part tied scores
    return float(edges[at : at + 2].mean())


def score(scores: np.ndarray, same: np.ndarray, fold: np.ndarray) -> dict[str, Any]:
    """Each fold is judged by the threshold that suits the others best. A list without folds is dealt into ten.

    A false-accept rate is left out where there are too few pairs of two people to measure it.
    """
    false, true, _ = roc(scores, same)
    fold = fold if np.ptp(fold) else np.arange(len(same)) % _FOLDS
    held = [fold == number for number in np.unique(fold)]
    folds = [((scores[h] >= _best_threshold(scores[~h], same[~h])) == same[h]).mean() for h in held]
    return {
        "accuracy": float(((scores >= THRESHOLD) == same).mean()),
        "fold_accuracy": float(np.mean(folds)),
        "fold_deviation": float(np.std(folds)),
        "auc": auc(scores, same),
        "true_accept_rate": {
            str(rate): float(true[false <= rate].max()) for rate in FALSE_ACCEPT_RATES if rate * (~same).sum() >= 1
        },
    }


def fit_weight(comparer: Comparer, listed: Listed) -> float:
    """The siamese weight that gives these pairs the least squared error."""
    if len(listed.scores) < 2:
        raise UserError("Fitting the fusion needs both facenet and siamese weights in the --weights folder.")
    base = comparer.fuse(listed.scores, 0)
    towards = comparer.fuse(listed.scores, 1) - base
    return float(np.clip(towards @ (listed.same - base) / max(towards @ towards, 1e-12), 0, 1))


def score_pairs(comparer: Comparer, listed: Listed) -> tuple[dict[str, Any], dict[str, tuple[Any, Any]]]:
    """The scores of each model alone and fused, and their ROC curves."""
    same, by_model = listed.same, dict(listed.scores)
    result: dict[str, Any] = {"pairs": len(same), "left_out": listed.left_out}
    result["photos_without_a_face"] = len(set(listed.names[~listed.found]))
    if len(by_model) > 1:
        by_model["fused"], result["siamese_weight"] = comparer.fuse(listed.scores), comparer.siamese_weight
    result["models"] = {name: score(scores, same, listed.fold) for name, scores in by_model.items()}
    return result, {f"{name} (AUC {auc(s, same):.3f})": roc(s, same)[:2] for name, s in by_model.items()}
