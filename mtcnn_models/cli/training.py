"""The commands that make and export weights."""

from typing import Any

import click

import mtcnn_models
from mtcnn_data.cli.options import json_option, options, recipe_option, setting, workers_option
from mtcnn_data.cli.program import emit
from mtcnn_data.core.console import columns, short
from mtcnn_data.io import storage
from mtcnn_models.cli.options import device_option, weights_option
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.registry import MODELS

arch_option = setting(NetSettings, "arch", "The nets' layout.", type=click.Choice(["paper", "padded"]))
training_options = options(
    arch_option,
    setting(NetSettings, "seed", "Decides the start and the order."),
    recipe_option,
    device_option,
    click.option("--overwrite", is_flag=True, help="Replace what other settings have left in --out."),
    json_option,
)


@click.command()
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


@click.command()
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


@click.command()
@weights_option
@click.option("--out", default="onnx", metavar="DIR", show_default=True, help="Where the files go.")
@click.option("--overwrite", is_flag=True, help="Replace existing files.")
def export(weights: str | None, out: str, overwrite: bool) -> None:
    """Write as ONNX those of the three nets and FaceNet that the weights hold."""
    from mtcnn_models.export import export_onnx

    click.echo("\n".join(map(short, export_onnx(weights, out, overwrite))))
