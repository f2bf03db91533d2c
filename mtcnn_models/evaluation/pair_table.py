"""Scores of pairs as text."""

from mtcnn_data.core.console import columns
from mtcnn_models.evaluation.pairs import ModelScores, PairScores


def pairs(result: PairScores) -> str:
    """A line of counts, and a table with a row for each model."""
    counts = (
        f"{result.pairs:,} pairs, {result.pairs_without_a_verdict:,} of them without a verdict; "
        f"no usable face in {result.photos_without_a_face:,} photos"
    )
    if result.siamese_weight is not None:
        counts += f"; siamese weight {result.siamese_weight:.3f}"
    rates = next(iter(result.models.values())).true_accept_rate
    header = ["model", "accuracy", "false matches", "by folds", "AUC", *(f"TAR at {rate}" for rate in rates)]
    return f"{counts}\n{columns([header, *(_row(name, scores) for name, scores in result.models.items())])}"


def _row(name: str, scores: ModelScores) -> list[str]:
    return [
        name,
        f"{scores.accuracy:.2%}",
        f"{scores.false_match_rate:.2%}",
        f"{scores.fold_accuracy:.2%} +- {scores.fold_standard_error:.2%}",
        f"{scores.auc:.4f}",
        *(f"{rate:.2%}" for rate in scores.true_accept_rate.values()),
    ]
