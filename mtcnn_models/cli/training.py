"""The commands that make and export weights."""

from typing import Any

import click

import mtcnn_models
from mtcnn_data.cli.options import Decorator, json_option, label_options, options, recipe_option, workers_option
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import columns, short
from mtcnn_data.io import storage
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
def train(model: str, manifests: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Train one model. The same command resumes a run that was stopped."""
    trained = mtcnn_models.train(model, manifests, **flags)
    if trained.metrics:  # only the first rank has them
        rows = [[name, f"{value:.4g}"] for name, value in trained.metrics.items()]
        emit(as_json, trained._asdict(), f"The weights are in {short(trained.weights)}\n{columns(rows)}")


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--out", default=".", metavar="DIR", show_default=True, help="The weights go to DIR/models.")
@workers_option
@label_options
@training_options
def cascade(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Build, train, mine and score a whole detector. The same command resumes."""
    from mtcnn_models.evaluation import tables

    scores = mtcnn_models.train_cascade(sources, **flags)
    weights = short(f"{storage.normal(flags['out'])}/models")
    emit(as_json, scores, f"{tables.cascade(scores)}\nNext:\n  mtcnn-models detect PHOTO --weights {weights}")


@click.command()
@weights_option
@click.option("--out", default="onnx", metavar="DIR", show_default=True, help="Where the files go.")
@click.option("--overwrite", is_flag=True, help="Replace existing files.")
def export(weights: str | None, out: str, overwrite: bool) -> None:
    """Write the models in a folder of weights as ONNX files."""
    from mtcnn_models.export import export_onnx

    click.echo("\n".join(map(short, export_onnx(weights, out, overwrite))))
