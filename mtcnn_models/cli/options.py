"""The options that several commands share."""

from typing import TYPE_CHECKING, Any

import click

import mtcnn_models
from mtcnn_data.cli.options import options, setting
from mtcnn_models.detection.settings import FACTOR, DetectSettings

if TYPE_CHECKING:
    from mtcnn_models.detection.detector import Detector

device_option = click.option("--device", help="cpu, cuda or cuda:N.  [default: cuda where there is one]")
weights_option = click.option("--weights", metavar="DIR", help="A folder of weights.  [default: the bundled ones]")
model_options = options(weights_option, device_option)
detector_weights_option = click.option(
    "--weights", metavar="DIR", help="A folder of weights, or `pyramid` for the classic nets.  [default: bundled]"
)
detector_options = options(
    detector_weights_option,
    device_option,
    click.option("--threshold", type=float, help="The least final score, from 0 to 1.  [default: the weights' own]"),
    setting(DetectSettings, "min_face", "The smallest face to look for, in pixels."),
    click.option("--factor", type=float, help=f"The scale between the classic nets' levels.  [default: {FACTOR}]"),
    click.option("--thresholds", nargs=3, type=float, help="For P-Net, R-Net and O-Net.  [default: the weights' own]"),
)
plot_option = click.option("--plot", metavar="FILE", help="Draw the curves into this PNG.")


def make_detector(flags: dict[str, Any]) -> "Detector":
    """The detector that the values of `detector_options` describe."""
    return mtcnn_models.Detector(**{name: value for name, value in flags.items() if value is not None})
