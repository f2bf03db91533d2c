"""The `mtcnn-models` command. It only parses and prints; each command imports what it needs."""

import sys
from typing import Any

import click

import mtcnn_models
from mtcnn_data import __version__
from mtcnn_data.core.console import (
    Program,
    build_options,
    columns,
    count_options,
    emit,
    json_option,
    limit_option,
    options,
    recipe_option,
    setting,
    short,
    workers_option,
)
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.settings import MODELS, FaceSettings
from mtcnn_models.settings import DetectSettings, MineSettings, NetSettings

device_option = click.option("--device", help="cpu, cuda or cuda:N.  [default: cuda where there is one]")
weights_option = click.option("--weights", metavar="DIR", help="A folder of weights.  [default: the bundled ones]")
model_options = options(weights_option, device_option)
arch_option = setting(NetSettings, "arch", "The nets' layout.", type=click.Choice(["paper", "padded"]))
training_options = options(
    arch_option,
    setting(NetSettings, "seed", "Decides the start and the order."),
    recipe_option,
    device_option,
    click.option("--overwrite", is_flag=True, help="Replace what other settings have left in --out."),
    json_option,
)
detector_options = options(
    model_options,
    setting(DetectSettings, "min_face", "The smallest face to look for, in pixels."),
    setting(DetectSettings, "factor", "The scale between pyramid levels."),
    click.option("--thresholds", nargs=3, type=float, help="For P-Net, R-Net and O-Net.  [default: the weights' own]"),
)
fusion_option = click.option("--siamese-weight", type=float, help="Its share of a fused score.  [default: 0.01]")
split_option = click.option(
    "--split",
    type=click.Choice(["train", "val", "test"]),
    help="WIDER's val list is `test`.  [default: test, else val]",
)
plot_option = click.option("--plot", metavar="FILE", help="Draw the curves into this PNG.")


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Train and run MTCNN's three nets and the face-comparison models."""


@main.command()
@click.argument("model", type=click.Choice(MODELS))
@click.argument("manifests", nargs=-1, required=True, metavar="MANIFEST...")
@click.option("--out", default="models", metavar="DIR", show_default=True, help="Where the weights go.")
@click.option("--epochs", type=int, help="Passes over the data.  [default: 10; facenet 100]")
@click.option("--steps", type=int, help="Batches, in place of --epochs.")
@setting(NetSettings, "batch_size", "Rows in a batch, on each rank.")
@click.option("--learning-rate", type=float, help="The peak rate.  [default: by model]")
@click.option("--start", metavar="FILE", help="FaceNet weights to go on from, or the siamese model's VGG trunk.")
@training_options
def train(model: str, manifests: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Train one model. The same command resumes a run that was stopped."""
    trained = mtcnn_models.train(model, manifests, **flags)
    if trained.metrics:  # only the first rank has them
        rows = [[name, f"{value:.4g}"] for name, value in trained.metrics.items()]
        emit(as_json, trained._asdict(), f"The weights are in {short(trained.weights)}\n{columns(rows)}")


@main.command()
@build_options(MineSettings)
@count_options(MineSettings)
@setting(MineSettings, "background", "More hard negatives for each photo.")
@setting(MineSettings, "smallest", "The smallest face that P-Net looks for.")
@model_options
def mine(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Build crops from the windows that the earlier nets propose."""
    from mtcnn_data.views.summary import emit_built

    emit_built(mtcnn_models.mine(sources, **flags), as_json)


@main.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--out", default=".", metavar="DIR", show_default=True, help="The weights go to DIR/models.")
@workers_option
@training_options
def cascade(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Build, train, mine and score a whole detector. The same command resumes."""
    from mtcnn_models.evaluation import tables

    scores = mtcnn_models.train_cascade(sources, **flags)
    weights = short(f"{storage.normal(flags['out'])}/models")
    emit(as_json, scores, f"{tables.cascade(scores)}\nNext:\n  mtcnn-models detect PHOTO --weights {weights}")


@main.command()
@click.argument("photos", nargs=-1, required=True, metavar="PHOTO...")
@click.option("--out", metavar="FILE", help="A .jsonl, .parquet or .csv table.  [default: JSON Lines on stdout]")
@click.option("--draw", metavar="DIR", help="Write annotated copies into this new folder.")
@click.option("--overwrite", is_flag=True, help="Replace an existing --out.")
@detector_options
@click.option("--json", "as_json", is_flag=True, hidden=True, expose_value=False)
def detect(photos: tuple[str, ...], out: str | None, draw: str | None, overwrite: bool, **flags: Any) -> None:
    """Find faces in files and folders, and write a row for each."""
    from mtcnn_models.detection import files

    if out:
        storage.check_output(out, files.TABLE_SUFFIXES, overwrite)
    inputs = files.inputs(photos)
    rows = files.Detections(_detector(flags), inputs, draw)
    if out:
        files.write_table(rows, out)
    else:
        sys.stdout.writelines(files.json_lines(rows))
    log.info("Photos read: %d. Faces found: %d.", len(inputs) - rows.failed, rows.faces)
    if flags["weights"] and not rows.faces:
        log.info("Lower --thresholds, or see which net drops the faces with `mtcnn-models evaluate wider`.")
    if rows.failed:
        raise UserError(f"{rows.failed} of {len(inputs)} photos could not be read; the others are done.")


def _detector(flags: dict[str, Any]) -> Any:
    return mtcnn_models.Detector(**{name: value for name, value in flags.items() if value is not None})


@main.command()
@build_options(FaceSettings)
@model_options
def align(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Store one face a photo, aligned by the detector's landmarks."""
    from mtcnn_data.views.summary import emit_built

    results = mtcnn_models.align(sources, **flags)
    if results[0].status != "planned":
        missed = sum(count.rows for count in results[0].description.counts if count.kind == "unaligned")
        log.info("No face was found in %d photos; they are stored whole, with aligned = false.", missed)
    emit_built(results, as_json)


@main.command()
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


@main.group(cls=Program)
def evaluate() -> None:
    """Score a detector or a comparison model on whole photos."""


@evaluate.command()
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
        *detection.look_at(_detector(flags), source, split, limit or 0, landmarks=False)
    )
    if plot:
        plot_lines(curves, plot, xlabel="recall", ylabel="precision", xlim=(0, 1))
    emit(as_json, result, tables.boxes(result))


@evaluate.command()
@click.argument("source")
@split_option
@limit_option
@detector_options
@json_option
def landmarks(source: str, split: str | None, limit: int | None, as_json: bool, **flags: Any) -> None:
    """Mean landmark error as a share of the eye distance."""
    from mtcnn_models.evaluation import detection, tables

    result = detection.score_landmarks(
        detection.look_at(_detector(flags), source, split, limit or 0, landmarks=True)[1]
    )
    emit(as_json, result, tables.landmarks(result))


@evaluate.command("pairs")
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
    from mtcnn_models.evaluation import pairs, tables

    check_plot(plot)
    comparer = mtcnn_models.Comparer(**flags)
    listed = score_listed(comparer, source, labelled=True)
    if fit:
        comparer.siamese_weight = pairs.fit_weight(comparer, listed)
        save_weight(flags["weights"], comparer.siamese_weight)
    result, curves = pairs.score_pairs(comparer, listed)
    if plot:
        plot_lines(curves, plot, xlabel="false-accept rate", ylabel="true-accept rate", xscale="log")
    emit(as_json, result, tables.pairs(result))


@main.command()
@weights_option
@click.option("--out", default="onnx", metavar="DIR", show_default=True, help="Where the files go.")
@click.option("--overwrite", is_flag=True, help="Replace existing files.")
def export(weights: str | None, out: str, overwrite: bool) -> None:
    """Write as ONNX those of the three nets and FaceNet that the weights hold."""
    from mtcnn_models.export import export_onnx

    click.echo("\n".join(map(short, export_onnx(weights, out, overwrite))))
