"""The commands that score the detector."""

from typing import Any

import click

from mtcnn_data.cli.options import json_option, limit_option
from mtcnn_data.cli.program import emit
from mtcnn_models.cli.options import detector_options, make_detector, plot_option

split_option = click.option(
    "--split",
    type=click.Choice(["train", "val", "test"]),
    help="WIDER's val list is `test`.  [default: test, else val]",
)


@click.command()
@click.argument("source")
@split_option
@limit_option
@plot_option
@detector_options
@json_option
def wider(source: str, split: str | None, limit: int | None, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Average precision by WIDER FACE's protocol, and recall after each stage."""
    from mtcnn_models.core.plots import check_plot, plot_lines
    from mtcnn_models.evaluation import detection, tables

    check_plot(plot)
    result, curves = detection.score_boxes(
        *detection.look_at(make_detector(flags), source, split, limit or 0, landmarks=False)
    )
    if plot:
        plot_lines(curves, plot, xlabel="recall", ylabel="precision", xlim=(0, 1))
    emit(as_json, result, tables.boxes(result))


@click.command()
@click.argument("source")
@split_option
@limit_option
@detector_options
@json_option
def landmarks(source: str, split: str | None, limit: int | None, as_json: bool, **flags: Any) -> None:
    """Mean landmark error as a share of the eye distance."""
    from mtcnn_models.evaluation import detection, tables

    result = detection.score_landmarks(
        detection.look_at(make_detector(flags), source, split, limit or 0, landmarks=True)[1]
    )
    emit(as_json, result, tables.landmarks(result))
