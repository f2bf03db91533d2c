"""The three nets and FaceNet as ONNX, with dynamic sizes."""

import logging
import warnings

import torch
from torch import Tensor, nn
from torch.export import Dim

from mtcnn_data import storage
from mtcnn_data.errors import UserError
from mtcnn_models.nets.facenet import FaceNet
from mtcnn_models.nets.mtcnn import CASCADE, Net, PNet
from mtcnn_models.nets.weights import Model


class _Graph(nn.Module):
    def __init__(self, net: Model) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.net.maps(images)) if isinstance(self.net, Net) else (self.net.embed(images),)  # type: ignore[operator]


def export_onnx(weights: storage.Location | None, out: storage.Location) -> list[str]:
    """Exports the models that a weights folder holds. Each takes float32 (N, 3, H, W) RGB of 0..255."""
    kinds = [kind for kind in (*CASCADE, FaceNet) if kind.file_in(weights)] or [PNet]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    written = []
    for net in [kind.load(weights) for kind in kinds]:
        any_size = isinstance(net, PNet | FaceNet)
        example = torch.zeros(2, 3, *((96, 128) if any_size else (net.size,) * 2))
        try:
            with warnings.catch_warnings(action="ignore"):
                program = torch.onnx.export(
                    _Graph(net.to(memory_format=torch.contiguous_format)).eval(),  # type: ignore[call-overload]
                    (example,),
                    input_names=["images"],
                    output_names=["logits", "boxes", "landmarks"] if isinstance(net, Net) else ["embeddings"],
                    dynamic_shapes=[dict.fromkeys((0, 2, 3) if any_size else (0,), Dim.DYNAMIC)],
                    verbose=False,
                )
        except ModuleNotFoundError as error:
            raise UserError(f"Exporting needs {error.name}. Install this package with its `onnx` extra.") from None
        assert program
        written.append(f"{storage.normal(out)}/{net.name}.onnx")
        storage.write(written[-1], program.model_proto.SerializeToString())
    return written
