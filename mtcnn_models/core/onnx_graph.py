"""What a model says of itself in order to be exported as ONNX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor


@dataclass(frozen=True)
class OnnxGraph:
    """A net as a function of `images`: float32 (N, 3, H, W) RGB of 0..255, with any N.

    Attributes:
        forward: From the images to a tensor for each output.
        outputs: The outputs' names.
        size: The side in pixels that the net was trained at.
        any_size: Whether H and W may differ from `size`.
        output_axes: Names of the outputs' axes that vary with H and W, by position.
        metadata: Text for the file's metadata, beside `size`.
    """

    forward: Callable[[Tensor], tuple[Tensor, ...]]
    outputs: tuple[str, ...]
    size: int
    any_size: bool = False
    output_axes: Mapping[int, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
