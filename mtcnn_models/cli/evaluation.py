"""The commands that score the detector."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from mtcnn_data.cli.options import json_option, label_options, limit_option, options
from mtcnn_data.cli.program import emit
from mtcnn_data.settings import LabelSettings
from mtcnn_models.cli.options import detector_options, plot_option

if TYPE_CHECKING:
    from mtcnn_models.evaluation.detector import DetectorEvaluation

scoring_options = options(
    click.argument("source"),
    click.option(
        "--split",
        type=click.Choice(["train", "val", "test", "all"]),
        help="WIDER's val list is `test`; `val` is what the weights' run held out.  [default: test, else val]",
    ),
    limit_option,
    label_options,
    detector_options,
    json_option,
)


@click.command()
@scoring_options
@plot_option
def wider(source: str, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Average precision by WIDER FACE's protocol, and recall after each stage."""
    from mtcnn_models.core.plots import check_plot, plot_lines
    from mtcnn_models.evaluation import tables

    check_plot(plot)
    scores, curves = _evaluation(flags).wider(source)
    if plot:
        plot_lines(curves, plot, xlabel="recall", ylabel="precision", xlim=(0, 1))
    emit(as_json, scores, tables.wider(scores))


@click.command()
@scoring_options
@click.option("--sheet", metavar="FILE", help="Draw the worst misses and false faces into this PNG.")
def boxes(source: str, sheet: str | None, as_json: bool, **flags: Any) -> None:
    """COCO's AP, and precision and recall by face size, on any labelled source."""
    from mtcnn_models.evaluation import tables

    scores = _evaluation(flags).boxes(source, sheet)
    emit(as_json, scores, tables.boxes(scores))


@click.command()
@scoring_options
def landmarks(source: str, as_json: bool, **flags: Any) -> None:
    """Mean landmark error as a share of the eye distance."""
    from mtcnn_models.evaluation import tables

    scores = _evaluation(flags).landmarks(source)
    emit(as_json, scores, tables.landmarks(scores))


def _evaluation(flags: dict[str, Any]) -> "DetectorEvaluation":
    from mtcnn_models.evaluation.detector import DetectorEvaluation

    labels = LabelSettings(**{field.name: flags.pop(field.name) for field in fields(LabelSettings)})
    return DetectorEvaluation(labels=labels, **flags)
