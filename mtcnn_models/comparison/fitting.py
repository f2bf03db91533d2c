"""Fits a comparer's scores and thresholds on labelled pairs, and stores the fit with its weights."""

from pathlib import Path

import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_models.comparison.comparer import Comparer
from mtcnn_models.comparison.listed import ListedPairs
from mtcnn_models.comparison.verdict import Fusion
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.facenet.calibration import Calibration, Thresholds
from mtcnn_models.facenet.scores import check_labels

_DRAWN_PAIRS = 100_000


def check_can_store(weights: storage.Location | None) -> None:
    """Raises UserError for the bundled weights, which are part of the installed package."""
    if weights is None or Path(storage.normal(weights)).resolve().is_relative_to(BUNDLED.resolve()):
        raise UserError(
            f"--fit stores its result with the weights, and the bundled ones are never changed. Copy "
            f"{BUNDLED / 'facenet.safetensors'} into a folder of your own, and name that with --weights."
        )


def fit(comparer: Comparer, listed: ListedPairs, siamese_weight: float | None = None) -> None:
    """Calibrates each of the comparer's nets, and their fusion, on the pairs that can be judged.

    Call `comparer.set_false_match_rate` afterwards. A `siamese_weight` of None is fitted too.
    """
    judged = np.isfinite(next(iter(listed.features.by_net.values()))[:, 0])
    sides, same = _fitting_pairs(listed, judged)
    if not len(same):
        raise UserError("No pair has a usable face in both photos. If they are all faces, add --assume-face.")
    check_labels(same)
    for name, similarities in comparer.similarities(listed.features, sides).items():
        if not np.ptp(similarities) > 0:
            raise UserError(f"The {name} weights give every pair the same score, or NaN. Train them again.")
        comparer.nets[name].calibration = Calibration.fit(similarities, same)
    if len(comparer.nets) > 1:
        scores = comparer.scores(listed.features, sides)
        weight = _best_weight(scores, same) if siamese_weight is None else siamese_weight
        thresholds = Thresholds.fit(Fusion(weight).mean(scores)[~same])
        comparer.fusion = Fusion(weight, thresholds, {name: net.digest() for name, net in comparer.nets.items()})
    log.info("Fitted on %d pairs of one person and %d of different people.", same.sum(), (~same).sum())


def store_fit(comparer: Comparer, weights: storage.Location) -> None:
    """Writes the fit beside the weights that the comparer was made from."""
    paths = [net.save_fit(weights) for net in comparer.nets.values()]
    if len(comparer.nets) > 1:
        paths.append(comparer.fusion.save(weights))
    log.info("Stored the fit in %s.", ", ".join(map(str, paths)))


def _fitting_pairs(listed: ListedPairs, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (P, 2) sides and (P,) labels of distinct pairs of judged photos.

    Where the list names its people, any two photos of different people are a pair, which reaches far lower rates.
    """
    identities = np.array(listed.identities)
    drawn = np.empty((0, 2), np.int64)
    if len(named := np.flatnonzero(judged & (identities != ""))):
        drawn = np.random.default_rng(0).choice(named, (_DRAWN_PAIRS, 2))
        people = np.unique(identities, return_inverse=True)[1][drawn]
        drawn = drawn[people[:, 0] != people[:, 1]]
    sides = np.concatenate([listed.sides, drawn])
    same = np.concatenate([listed.same, np.zeros(len(drawn), bool)])
    sides, first = np.unique(np.sort(sides), axis=0, return_index=True)
    kept = judged[sides].all(axis=1)
    return sides[kept], same[first][kept]


def _best_weight(scores: dict[str, np.ndarray], same: np.ndarray) -> float:
    """The siamese weight with the least squared error, with both kinds of pair weighed alike."""
    weights = np.where(same, 1 / same.sum(), 1 / (~same).sum())
    towards_siamese = scores["siamese"] - scores["facenet"]
    gain = weights @ (towards_siamese * (same - scores["facenet"]))
    return float(np.clip(gain / max(weights @ towards_siamese**2, 1e-12), 0, 1))
