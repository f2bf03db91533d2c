"""The `mtcnn-models` command. Commands only parse and print, and each imports what it needs when it runs."""

import click

from mtcnn_data import __version__
from mtcnn_data.cli.program import Program
from mtcnn_models.cli.audit import audit
from mtcnn_models.cli.comparison import align, compare, embed, evaluate_pairs
from mtcnn_models.cli.detection import detect, mine
from mtcnn_models.cli.evaluation import boxes, landmarks, wider
from mtcnn_models.cli.training import cascade, export, train


@click.group(cls=Program, commands=[wider, boxes, landmarks, evaluate_pairs])
def evaluate() -> None:
    """Score a detector or a comparison model on whole photos."""


@click.group(
    cls=Program,
    commands=[train, mine, cascade, detect, align, compare, embed, audit, evaluate, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Train and run MTCNN's three nets and the face-comparison models."""
