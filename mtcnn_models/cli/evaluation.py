"""The commands that score the detector."""

from typing import Any

import click

from mtcnn_data.cli.options import json_option, limit_option, options, setting
from mtcnn_data.cli.program import emit
from mtcnn_data.settings import CropSettings
from mtcnn_models.cli.options import detector_options, plot_option

label_options = options(
    setting(
        CropSettings, "boxes", "How to read a one-line WIDER list.", type=click.Choice(["auto", "corners", "xywh"])
    ),
)
scoring_options = options(
    click.argument("source"),
    click.option(
        "--split",
        type=click.Choice(["train", "val", "test"]),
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
def wider(source: str, boxes: str | None, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Average precision by WIDER FACE's protocol, and recall after each stage."""
    from mtcnn_data.sources.source import read_sources
    from mtcnn_models.core.plots import check_plot, plot_lines
    from mtcnn_models.evaluation import tables
    from mtcnn_models.evaluation.detector import DetectorEvaluation

    check_plot(plot)
    scores, curves = DetectorEvaluation(**flags).boxes(read_sources(source, "boxes", boxes or "auto"))
    if plot:
        plot_lines(curves, plot, xlabel="recall", ylabel="precision", xlim=(0, 1))
    emit(as_json, scores, tables.boxes(scores))


@click.command()
@scoring_options
def landmarks(source: str, boxes: str | None, as_json: bool, **flags: Any) -> None:
    """Mean landmark error as a share of the eye distance."""
    from mtcnn_data.sources.source import read_sources
    from mtcnn_models.evaluation import tables
    from mtcnn_models.evaluation.detector import DetectorEvaluation

    scores = DetectorEvaluation(**flags).landmarks(read_sources(source, "boxes", boxes or "auto"))
    emit(as_json, scores, tables.landmarks(scores))
