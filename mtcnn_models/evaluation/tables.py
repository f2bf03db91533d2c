"""A detector's scores as text."""

from mtcnn_data.core.console import columns
from mtcnn_models.evaluation.detection import LEVELS, Scores


def boxes(scores: Scores) -> str:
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
            lines.append(boxes(scores["boxes"]))
        if "landmarks" in scores:
            lines.append(landmarks(scores["landmarks"]))
    return "\n".join(lines)
