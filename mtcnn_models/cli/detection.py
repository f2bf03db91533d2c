"""The commands that run the detector."""

import sys
from typing import Any

import click

import mtcnn_models
from mtcnn_data.cli.options import build_options, setting
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_models.cli.options import detector_options, make_detector, model_options
from mtcnn_models.detection.settings import MineSettings


@click.command()
@build_options(MineSettings)
@setting(MineSettings, "background", "More hard negatives for each photo.")
@setting(MineSettings, "smallest", "The smallest face to look for, in pixels.")
@model_options
def mine(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Build crops from the windows that the earlier nets propose."""
    from mtcnn_data.cli.built import emit_built

    emit_built(mtcnn_models.mine(sources, **flags), as_json)


@click.command()
@click.argument("photos", nargs=-1, required=True, metavar="PHOTO...")
@click.option("--out", metavar="FILE", help="A .jsonl, .parquet or .csv table.  [default: JSON Lines on stdout]")
@click.option("--draw", metavar="DIR", help="Write annotated copies into this new folder.")
@click.option("--overwrite", is_flag=True, help="Replace an existing --out.")
@detector_options
@click.option("--json", "as_json", is_flag=True, hidden=True, expose_value=False)
def detect(photos: tuple[str, ...], out: str | None, draw: str | None, overwrite: bool, **flags: Any) -> None:
    """Find faces in files and folders, and write a row for each."""
    from mtcnn_models.detection import files
    from mtcnn_models.detection.inputs import Inputs

    if out:
        storage.check_output(out, files.TABLE_SUFFIXES, overwrite)
    inputs = Inputs(photos)
    rows = files.Detections(make_detector(flags), inputs, draw)
    if out:
        files.write_table(rows, out)
    else:
        sys.stdout.writelines(files.json_lines(rows))
    log.info("Photos read: %d. Faces found: %d.", inputs.done, rows.faces)
    if flags["weights"] and inputs.done and not rows.faces:
        log.info("Lower --threshold, or see which net drops the faces with `mtcnn-models evaluate wider`.")
    if inputs.failed:
        total = inputs.failed + inputs.done
        raise UserError(f"{inputs.failed} of {total} photos or folders could not be read; the others are done.")
