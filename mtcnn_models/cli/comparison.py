"""The commands that align and compare faces."""

from typing import Any

import click

import mtcnn_models
from mtcnn_data.cli.options import build_options, json_option
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.settings import FaceSettings
from mtcnn_models.cli.options import model_options, plot_option

fusion_option = click.option("--siamese-weight", type=float, help="Its share of a fused score.  [default: 0.01]")


@click.command()
@build_options(FaceSettings)
@model_options
def align(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Store one face a photo, aligned by the detector's landmarks."""
    from mtcnn_data.cli.built import emit_built

    results = mtcnn_models.align(sources, **flags)
    if results[0].status != "planned":
        missed = sum(count.rows for count in results[0].description.counts if count.kind == "unaligned")
        log.info("No face was found in %d photos; they are stored whole, with aligned = false.", missed)
    emit_built(results, as_json)


@click.command()
@click.argument("photos", nargs=-1, metavar="[A B]")
@click.option("--pairs", metavar="SOURCE", help="Compare a list of pairs, and print CSV.")
@model_options
@fusion_option
@json_option
def compare(photos: tuple[str, ...], pairs: str | None, as_json: bool, **flags: Any) -> None:
    """Say whether two photos show the same person."""
    if len(photos) != (0 if pairs else 2):
        raise click.UsageError("Give two photos, or --pairs SOURCE.")
    from mtcnn_models.comparison import listed
    from mtcnn_models.detection.files import csv_text

    comparer = mtcnn_models.Comparer(**flags)
    if pairs:
        rows = listed.as_rows(comparer, scored := listed.score_listed(comparer, pairs))
        named = [dict(zip(listed.COLUMNS, row, strict=True)) for row in rows]
        emit(as_json, named, csv_text([listed.COLUMNS, *rows]).rstrip("\n"))
        if scored.left_out:
            raise UserError(
                f"{scored.left_out} of {len(rows) + scored.left_out} pairs lack a photo; the others are done."
            )
        return
    match = comparer(*photos)
    lines = [f"{'same person' if match.same else 'different people'} (score {match.score:.3f})"]
    lines += [
        f"No face was found in {short(photo)}, so the whole picture was used."
        for photo, found in zip(photos, match.found, strict=True)
        if not found
    ]
    emit(as_json, match._asdict(), "\n".join(lines))


@click.command("pairs")
@click.argument("source")
@click.option("--fit", is_flag=True, help="Fit the fusion weight on these pairs, and store it in --weights.")
@plot_option
@model_options
@fusion_option
@json_option
def evaluate_pairs(source: str, fit: bool, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Accuracy by LFW's ten folds, AUC, and true-accept rates."""
    from mtcnn_models.comparison.comparer import save_weight
    from mtcnn_models.comparison.listed import score_listed
    from mtcnn_models.core.plots import check_plot, plot_lines
    from mtcnn_models.evaluation import pair_table, pairs

    check_plot(plot)
    comparer = mtcnn_models.Comparer(**flags)
    listed = score_listed(comparer, source, labelled=True)
    if fit:
        comparer.siamese_weight = pairs.fit_weight(comparer, listed)
        save_weight(flags["weights"], comparer.siamese_weight)
    result, curves = pairs.score_pairs(comparer, listed)
    if plot:
        plot_lines(curves, plot, xlabel="false-accept rate", ylabel="true-accept rate", xscale="log")
    emit(as_json, result, pair_table.pairs(result))
