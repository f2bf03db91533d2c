"""The commands that align and compare faces."""

import math
from typing import Any

import click

import mtcnn_models
from mtcnn_data.cli.options import build_options, json_option, options
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.records.faces.settings import FaceSettings
from mtcnn_models.cli.options import device_option, model_options, plot_option

embedder_options = options(
    click.option("--weights", metavar="DIR|FILE.onnx", help="Weights, or an ArcFace net.  [default: the bundled ones]"),
    device_option,
)
comparer_options = options(
    embedder_options,
    click.option("--false-match-rate", type=float, help="The share of different people called same.  [default: 0.01]"),
    click.option("--assume-face", is_flag=True, help="Judge every picture, even without a usable face."),
    click.option("--siamese-weight", type=float, help="Its share of a fused score.  [default: 0.01]"),
)


@click.command()
@build_options(FaceSettings)
@model_options
def align(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Store one face a photo, aligned by the detector's landmarks."""
    from mtcnn_data.cli.built import emit_built

    results = mtcnn_models.align(sources, **flags)
    if results[0].status != "planned":
        missed = sum(count.rows for count in results[0].description.counts if count.kind == "unaligned")
        if missed:
            log.info("No face was found in %d photos or labelled boxes; those are stored with aligned = false.", missed)
    emit_built(results, as_json)


@click.command()
@click.argument("photos", nargs=-1, metavar="[A B]")
@click.option("--pairs", metavar="SOURCE", help="Compare a list of pairs, and print CSV.")
@comparer_options
@json_option
def compare(photos: tuple[str, ...], pairs: str | None, as_json: bool, **flags: Any) -> None:
    """Say whether two photos show the same person. Without a verdict, the status is 1."""
    if len(photos) != (0 if pairs else 2):
        raise click.UsageError("Give two photos, or --pairs SOURCE.")
    comparer = mtcnn_models.Comparer(**flags)
    if pairs:
        _print_list(comparer, pairs, as_json)
    else:
        _print_pair(comparer, photos, as_json)


def _print_pair(comparer: "mtcnn_models.Comparer", photos: tuple[str, ...], as_json: bool) -> None:
    match = comparer(*photos)
    faceless = " or ".join(short(photo) for photo, found in zip(photos, match.found, strict=True) if not found)
    if math.isnan(match.cosine):
        emit(as_json, match._asdict(), f"no verdict (no usable face in {faceless})")
        raise UserError(
            f"No usable face was found in {faceless}, so there is no verdict. Give a clearer photo, or add "
            "--assume-face for pictures that are known to be faces."
        )
    if math.isnan(match.score):
        emit(as_json, match._asdict(), f"no verdict (cosine {match.cosine:.3f})")
        raise UserError("There is no verdict until the weights are fitted with `evaluate pairs --fit`.")
    if faceless:
        log.warning("No usable face was found in %s, so one was assumed.", faceless)
    verdict = "same person" if match.same else "different people"
    emit(as_json, match._asdict(), f"{verdict} (score {match.score:.3f}, threshold {comparer.threshold:.3f})")


def _print_list(comparer: "mtcnn_models.Comparer", source: str, as_json: bool) -> None:
    from mtcnn_models.comparison.listed import Row, compare_listed, read_pairs
    from mtcnn_models.detection.files import csv_text

    listed = read_pairs(comparer, source)
    rows = compare_listed(comparer, listed)
    emit(as_json, [row._asdict() for row in rows], csv_text([Row._fields, *rows]).rstrip("\n"))
    if undecided := sum(row.score is None for row in rows):
        faceless = sum(row.cosine is None for row in rows)
        log.warning("%d of %d pairs have no verdict; %d lack a usable face.", undecided, len(rows), faceless)
    if listed.left_out:
        raise UserError(f"{listed.left_out} of {len(rows) + listed.left_out} pairs lack a photo; the others are done.")


@click.command()
@click.argument("photos", nargs=-1, required=True, metavar="PHOTO...|MANIFEST")
@click.option("--out", required=True, metavar="FILE.parquet", help="The table to write.")
@click.option("--overwrite", is_flag=True, help="Replace an existing --out.")
@embedder_options
def embed(photos: tuple[str, ...], out: str, **flags: Any) -> None:
    """Write each face's embedding, for photos or a face dataset. A run that was stopped goes on."""
    from mtcnn_models.comparison.embeddings import write_embeddings

    done = write_embeddings(photos, out, **flags)
    log.info("Pictures read: %d. Faces embedded: %d.", done.pictures, done.faces)
    if done.faceless:
        log.warning("No face was found in %d photos, so they have no row.", done.faceless)
    if done.failed:
        total = done.failed + done.pictures
        raise UserError(f"{done.failed} of {total} photos or folders could not be read; the others are done.")


@click.command("pairs")
@click.argument("source")
@click.option("--fit", is_flag=True, help="Fit the score and thresholds on these pairs; store them with --weights.")
@plot_option
@comparer_options
@json_option
def evaluate_pairs(source: str, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Accuracy by LFW's ten folds, AUC, and true-accept rates."""
    from mtcnn_models.core.plots import check_plot, plot_lines
    from mtcnn_models.evaluation import pair_table, pairs

    check_plot(plot)
    result, curves = pairs.evaluate_pairs(source, **flags)
    if plot:
        lines = {f"{name} (AUC {result.models[name].auc:.3f})": curve for name, curve in curves.items()}
        plot_lines(lines, plot, xlabel="false-accept rate", ylabel="true-accept rate", xscale="log")
    emit(as_json, result, pair_table.pairs(result))
