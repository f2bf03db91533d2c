"""Scores as text."""

from typing import Any

from mtcnn_data.core.console import columns
from mtcnn_models.evaluation.detection import LEVELS


def boxes(result: dict[str, Any]) -> str:
    keys = ("ap", "recall_pnet", "recall_rnet", "recall_onet")
    rows = [[level, result[level]["faces"], *(f"{result[level][key]:.3f}" for key in keys)] for level in LEVELS]
    table = columns([["level", "faces", "AP", "recall: P-Net", "R-Net", "O-Net"], *rows])
    return f"{result['photos']:,} photos, {result['false_faces']:,} false faces; levels: {result['levels']}\n{table}"


def landmarks(result: dict[str, Any]) -> str:
    error = f"; mean landmark error {result['error']:.2%} of the eye distance" if result["by_point"] else ""
    return f"Found {result['found']:.2%} of {result['faces']:,} faces{error}"


def cascade(scores: dict[str, Any]) -> str:
    lines = []
    for source, scored in scores.items():
        lines.append(f"{source}, {scored['split']} split:")
        lines += [show(scored[show.__name__]) for show in (boxes, landmarks) if show.__name__ in scored]
    return "\n".join(lines)
