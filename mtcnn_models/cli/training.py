"""The commands that make and export weights."""

from typing import Any

import click

import mtcnn_models
from mtcnn_data.cli.options import Decorator, json_option, label_options, options, recipe_option, workers_option
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import columns, short
from mtcnn_data.io import storage
from mtcnn_models.cascade.settings import MINUTES
from mtcnn_models.cli.options import device_option, weights_option
from mtcnn_models.registry import MODELS
from mtcnn_models.training.settings import TrainSettings


def model_setting(name: str, help: str, kind: type | click.ParamType) -> Decorator:
    """A flag for a training setting. Its help names the models that take it, or whose default differs."""
    settings = {model: spec.load("settings") for model, spec in MODELS.items()}
    defaults = {model: getattr(each, name) for model, each in settings.items() if hasattr(each, name)}
    usual = getattr(TrainSettings, name, next(iter(defaults.values())))
    if len(defaults) < len(MODELS):
        help += f" For {', '.join(defaults)}."
    if usual is not None:
        others = [f"{model} {value}" for model, value in defaults.items() if value != usual]
        help += f"  [default: {'; '.join([str(usual), *others])}]"
    return click.option(f"--{name.replace('_', '-')}", type=kind, help=help)


training_options = options(
    model_setting("arch", "The nets' layout.", click.Choice(["paper", "padded"])),
    model_setting("seed", "Decides the initial weights and the order.", int),
    recipe_option,
    device_option,
    click.option("--overwrite", is_flag=True, help="Replace what other settings have left in --out."),
    click.option("--dry-run", is_flag=True, help="Only estimate the time and disk that it would take."),
    json_option,
)


@click.command()
@click.argument("model", type=click.Choice(list(MODELS)))
@click.argument("manifests", nargs=-1, required=True, metavar="MANIFEST...")
@click.option("--out", default="models", metavar="DIR", show_default=True, help="Where the weights go.")
@model_setting("epochs", "Passes over the data.", int)
@model_setting("steps", "Batches, in place of --epochs.", int)
@model_setting("batch_size", "Rows in a batch, on each rank.", int)
@model_setting("learning_rate", "The peak rate.", float)
@model_setting("start", "Weights to start from: a file, or a folder that has one.", click.Path())
@training_options
def train(model: str, manifests: tuple[str, ...], as_json: bool, dry_run: bool, **flags: Any) -> None:
    """Train one model. The same command resumes a run that was stopped."""
    if dry_run:
        _emit_timing(model, manifests, as_json, **flags)
        return
    trained = mtcnn_models.train(model, manifests, **flags)
    if trained.metrics:  # only the first rank has them
        rows = [[name, f"{value:.4g}"] for name, value in trained.metrics.items()]
        emit(as_json, trained._asdict(), f"The weights are in {short(trained.weights)}\n{columns(rows)}")


def _emit_timing(
    model: str, manifests: tuple[str, ...], as_json: bool, recipe: str | None, device: str | None, **flags: Any
) -> None:
    from mtcnn_models.evaluation import tables
    from mtcnn_models.training.run import read_settings
    from mtcnn_models.training.timing import time_training

    del flags["out"], flags["overwrite"]
    timing = time_training(model, manifests, read_settings(model, recipe, flags), device)
    stage = {"title": f"training {model} for {timing.steps:,} steps", "seconds": timing.seconds, "bytes": timing.bytes}
    emit(as_json, {"stages": [stage]}, tables.stages([stage]))


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--out", default=".", metavar="DIR", show_default=True, help="The weights go to DIR/models.")
@click.option(
    "--detector", type=click.Choice(["pyramid", "single-pass"]), help="The kind to train.  [default: pyramid]"
)
@click.option("--start", metavar="bundled|pyramid|DIR", help="Fine-tune this detector, and do not begin from nothing.")
@click.option("--minutes", type=float, help=f"How long all of fine-tuning takes.  [default: {MINUTES:g}]")
@workers_option
@label_options
@training_options
def cascade(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Train or fine-tune a whole detector, and score it. The same command resumes."""
    from mtcnn_models.evaluation import tables

    scores = mtcnn_models.train_cascade(sources, **flags)
    weights = short(f"{storage.normal(flags['out'])}/models")
    if flags["dry_run"]:
        emit(as_json, scores, tables.stages(scores["stages"]))
        return
    table = tables.fine_tuning(scores) if isinstance(scores.get("kept"), str) else tables.cascade(scores)
    emit(as_json, scores, f"{table}\nNext:\n  mtcnn-models detect PHOTO --weights {weights}")


@click.command()
@weights_option
@click.option("--out", default="onnx", metavar="DIR", show_default=True, help="Where the files go.")
@click.option("--overwrite", is_flag=True, help="Replace existing files.")
def export(weights: str | None, out: str, overwrite: bool) -> None:
    """Write the models in a folder of weights as ONNX files."""
    from mtcnn_models.export import export_onnx

    click.echo("\n".join(map(short, export_onnx(weights, out, overwrite))))
