"""Verification scores: LFW's protocol, and the figures of the ROC curve."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.sources.discover import Sources
from mtcnn_models.comparison import fitting
from mtcnn_models.comparison.comparer import Comparer
from mtcnn_models.comparison.listed import ListedPairs, read_pairs
from mtcnn_models.comparison.verdict import NotFitted, check_rate, fused_threshold, net_threshold
from mtcnn_models.facenet.scores import Roc, auc, roc

FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001)
_FOLDS = 10


class ModelScores(msgspec.Struct):
    """One model's scores. A pair without a verdict counts as "not the same" in all of them.

    Attributes:
        accuracy: At the model's own threshold.
        false_match_rate: The share of the pairs of different people that pass that threshold.
        fold_accuracy: The mean over the folds, each judged by the threshold that suits the others best.
        fold_deviation: The folds' standard deviation.
        fold_standard_error: Of `fold_accuracy`; the +- of LFW's protocol.
        auc: The area under the ROC curve.
        true_accept_rate: By false-accept rate, for those that the list is long enough to measure.
    """

    accuracy: float
    false_match_rate: float
    fold_accuracy: float
    fold_deviation: float
    fold_standard_error: float
    auc: float
    true_accept_rate: dict[str, float]


class PairScores(msgspec.Struct, omit_defaults=True):
    """What `evaluate pairs` prints. `models` has each net, and `fused` if there are two."""

    pairs: int
    left_out: int
    pairs_without_a_verdict: int
    photos_without_a_face: int
    models: dict[str, ModelScores]
    siamese_weight: float | None = None


class Evaluation(NamedTuple):
    """The scores, and each model's ROC curve."""

    scores: PairScores
    curves: dict[str, Roc]


def evaluate_pairs(
    sources: Sources,
    weights: storage.Location | None = None,
    *,
    fit: bool = False,
    false_match_rate: float | None = None,
    assume_face: bool = False,
    siamese_weight: float | None = None,
    device: str | None = None,
) -> Evaluation:
    """Scores a `Comparer`, whose arguments these are, on a list of labelled pairs.

    With `fit` it is first fitted on them. The fit is stored with the weights, if it reaches the false-match rate.
    """
    check_rate(false_match_rate)
    if fit:
        fitting.check_can_store(weights)
    rate_so_far = None if fit else false_match_rate
    comparer = Comparer(weights, rate_so_far, assume_face, siamese_weight=siamese_weight, device=device)
    listed = read_pairs(comparer, sources, labelled=True)
    if fit and weights is not None:
        fitting.fit(comparer, listed, siamese_weight)
        fused_threshold(comparer.nets, comparer.fusion, false_match_rate)  # raises if there were too few pairs
        fitting.store_fit(comparer, weights)
        comparer.set_false_match_rate(false_match_rate)
    return _evaluate(comparer, listed)


def _evaluate(comparer: Comparer, listed: ListedPairs) -> Evaluation:
    matches = comparer.matches(listed.features, listed.sides)
    scores = comparer.scores(listed.features, listed.sides)
    thresholds = {}
    for name, net in comparer.nets.items():
        try:
            thresholds[name] = net_threshold(net, comparer.false_match_rate)
        except NotFitted:  # it gives no verdict, but still ranks the pairs
            thresholds[name] = math.nan
            scores[name] = comparer.similarities(listed.features, listed.sides)[name]
    fused = len(scores) > 1 and not math.isnan(comparer.threshold)
    if fused:
        scores["fused"] = comparer.fusion.mean(scores)
        thresholds["fused"] = comparer.threshold
    result = PairScores(
        pairs=len(matches),
        left_out=listed.left_out,
        pairs_without_a_verdict=sum(math.isnan(match.score) for match in matches),
        photos_without_a_face=len(set(listed.names[~listed.features.found[listed.sides]])),
        models={name: score(scores[name], thresholds[name], listed.same, listed.fold) for name in scores},
        siamese_weight=comparer.siamese_weight if fused else None,
    )
    return Evaluation(result, {name: roc(values, listed.same) for name, values in scores.items()})


def score(scores: np.ndarray, threshold: float, same: np.ndarray, fold: np.ndarray) -> ModelScores:
    """One model's figures.

    Args:
        scores: (P,), NaN without a verdict.
        threshold: The score that a pair must exceed.
        same: bool (P,), the truth.
        fold: (P,). A list with one fold is dealt into ten.
    """
    curve = roc(scores, same)
    if np.ptp(scores) == 0:
        raise UserError("The model gives every pair the same score. Its weights are broken; train it again.")
    if not np.ptp(fold):
        fold = np.arange(len(same)) % _FOLDS
    accuracies = []
    for number in np.unique(fold):
        held_out = fold == number
        best = _best_threshold(scores[~held_out], same[~held_out])
        accuracies.append(((scores[held_out] > best) == same[held_out]).mean())
    measurable = [rate for rate in FALSE_ACCEPT_RATES if rate * (~same).sum() >= 1]
    return ModelScores(
        accuracy=float(((scores > threshold) == same).mean()),
        false_match_rate=float((scores[~same] > threshold).mean()),
        fold_accuracy=float(np.mean(accuracies)),
        fold_deviation=float(np.std(accuracies)),
        fold_standard_error=float(np.std(accuracies, ddof=1) / np.sqrt(len(accuracies))),
        auc=auc(scores, same),
        true_accept_rate={
            str(rate): float(curve.true_accept_rates[curve.false_accept_rates <= rate].max()) for rate in measurable
        },
    )


def _best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    """The threshold that gets most of these pairs right, midway between two scores."""
    judged = np.flatnonzero(~np.isnan(scores))
    if not len(judged):
        return math.inf
    order = judged[np.argsort(-scores[judged], kind="stable")]
    gains = np.append(0, np.cumsum(np.where(same[order], 1, -1)))  # of accepting the first 0, 1, 2, ... pairs
    edges = np.concatenate([[scores[order[0]] + 1], scores[order], [scores[order[-1]] - 1]])
    at = np.where(np.diff(edges) < 0, gains, -np.inf).argmax()  # a threshold cannot part tied scores
    return float(edges[at : at + 2].mean())
