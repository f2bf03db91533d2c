"""A detector's scores as text."""

from mtcnn_data.core.console import columns
from mtcnn_models.evaluation.boxes import BoxScores
from mtcnn_models.evaluation.detection import LEVELS, Scores

_SIZE_NAMES = {"all": "all", "small": "small (under 32 px)", "medium": "medium", "large": "large (from 96 px)"}


def boxes(scores: BoxScores) -> str:
    """A table of what `DetectorEvaluation.boxes` gave."""
    rows: list[list[object]] = [["size", "faces", "AP", "AP50", "precision", "recall", "mean IoU", "missed", "false"]]
    for size, of_size in scores.sizes.items():
        shares = of_size.ap, of_size.ap50, of_size.precision, of_size.recall, of_size.mean_iou
        cells = ["-" if share is None else f"{share:.3f}" for share in shares]
        rows.append([_SIZE_NAMES[size], of_size.faces, *cells, of_size.missed, of_size.false_faces])
    title = f"{scores.photos:,} photos. All scores but AP and AP50 are at threshold {scores.threshold:g} and IoU 0.5."
    return f"{title}\n{columns(rows)}"


def wider(scores: Scores) -> str:
    """A table of what `score_boxes` gave."""
    keys = ("ap", "recall_pnet", "recall_rnet", "recall_onet")
    rows = [[level, scores[level]["faces"], *(f"{scores[level][key]:.3f}" for key in keys)] for level in LEVELS]
    table = columns([["level", "faces", "AP", "recall: P-Net", "R-Net", "O-Net"], *rows])
    return f"{scores['photos']:,} photos, {scores['false_faces']:,} false faces; levels: {scores['levels']}\n{table}"


def landmarks(scores: Scores) -> str:
    """A line of what `score_landmarks` gave."""
    error = f"; mean landmark error {scores['error']:.2%} of the eye distance" if scores["by_point"] else ""
    return f"Found {scores['found']:.2%} of {scores['faces']:,} faces{error}"


def cascade(by_source: dict[str, Scores]) -> str:
    """What `train_cascade` gave, source by source."""
    lines = []
    for source, scores in by_source.items():
        lines.append(f"{source}, {scores['split']} split:")
        if "boxes" in scores:
            lines.append(wider(scores["boxes"]))
        if "landmarks" in scores:
            lines.append(landmarks(scores["landmarks"]))
    return "\n".join(lines)
