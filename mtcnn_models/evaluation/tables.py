"""A detector's scores as text."""

from mtcnn_data.core.console import columns, duration, readable
from mtcnn_models.evaluation.boxes import BoxScores
from mtcnn_models.evaluation.detection import LEVELS, Scores

_RECALL_TITLES = {
    "recall_proposal": "proposals",
    "recall_pnet": "P-Net",
    "recall_rnet": "R-Net",
    "recall_onet": "O-Net",
}
_SIZE_NAMES = {"all": "all", "small": "small (under 32 px)", "medium": "medium", "large": "large (from 96 px)"}


def boxes(scores: BoxScores) -> str:
    """A table of what `DetectorEvaluation.boxes` gave."""
    rows: list[list[object]] = [["size", "faces", "AP", "AP50", "precision", "recall", "mean IoU", "missed", "false"]]
    for size, of_size in scores.sizes.items():
        shares = of_size.ap, of_size.ap50, of_size.precision, of_size.recall, of_size.mean_iou
        rows.append([_SIZE_NAMES[size], of_size.faces, *map(_share, shares), of_size.missed, of_size.false_faces])
    title = f"{scores.photos:,} photos. All scores but AP and AP50 are at threshold {scores.threshold:g} and IoU 0.5."
    return f"{title}\n{columns(rows)}"


def wider(scores: Scores) -> str:
    """A table of what `score_boxes` gave."""
    recalls = [key for key in _RECALL_TITLES if key in scores["easy"]]
    keys = ["ap", *recalls]
    first, *others = (_RECALL_TITLES[key] for key in recalls)
    rows = [[level, scores[level]["faces"], *(f"{scores[level][key]:.3f}" for key in keys)] for level in LEVELS]
    table = columns([["level", "faces", "AP", f"recall: {first}", *others], *rows])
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


def fine_tuning(result: Scores) -> str:
    """What `train_cascade` gave for a `start`."""
    rows: list[list[object]] = [["", "AP", "AP50", "threshold", "precision", "recall", "mean IoU", "missed", "false"]]
    for when in ("before", "after"):
        scores = result[when]
        shares = (scores[key] for key in ("ap", "ap50", "threshold", "precision", "recall", "mean_iou"))
        rows.append([when, *map(_share, shares), scores["missed"], scores["false_faces"]])
    steps = ", ".join(f"{net} {count:,}" for net, count in result["steps"].items())
    kept = "The fine-tuned detector is kept." if result["kept"] != "start" else "The start is no worse, so it is kept."
    title = f"On {result['photos']:,} held-out photos with {result['before']['faces']:,} faces:"
    return f"{title}\n{columns(rows)}\n{kept} Steps: {steps}."


def stages(estimates: list[Scores]) -> str:
    """A dry run's stages, and their sums."""
    total = {"title": "in all"} | {key: sum(each[key] for each in estimates) for key in ("seconds", "bytes")}
    rows = [[each["title"], duration(each["seconds"]), readable(each["bytes"])] for each in [*estimates, total]]
    return (
        f"Estimated from a sample, on this machine as it is loaded now:\n{columns([['stage', 'time', 'disk'], *rows])}"
    )


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.3f}"
