"""For `torchrun -m mtcnn_models train ...`."""

from mtcnn_models.cli import main

main(prog_name="mtcnn-models")
