"""The three nets and FaceNet as ONNX, with dynamic sizes."""

import io
import warnings
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_models.facenet.net import FaceNet
from mtcnn_models.mtcnn.net import CASCADE, Net, Outputs, PNet


class _Graph(nn.Module):
    def __init__(self, net: Net | FaceNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.net.maps(images)) if isinstance(self.net, Net) else (self.net.embed(images),)


def _as_onnx(net: Net | FaceNet) -> bytes:
    import onnx

    outputs = list(Outputs._fields) if isinstance(net, Net) else ["embeddings"]
    axes = {name: {0: "count"} for name in ("images", *outputs)}
    if isinstance(net, PNet | FaceNet):
        axes["images"] |= {2: "height", 3: "width"}
    for name in outputs if isinstance(net, PNet) else ():
        axes[name] |= {2: "rows", 3: "columns"}
    graph, example = _Graph(net).eval(), (torch.zeros(2, 3, net.size, net.size),)
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # tracing is deprecated, but torch.export takes 18 times as long
        torch.onnx.export(
            graph, example, file, input_names=["images"], output_names=outputs, dynamic_axes=axes, dynamo=False
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, {"size": str(net.size)})
    return model.SerializeToString()


def export_onnx(weights: storage.Location | None, out: storage.Location, overwrite: bool = False) -> list[str]:
    """Exports the models that a weights folder holds. Each takes float32 (N, 3, H, W) RGB of 0..255."""
    if find_spec("onnx") is None:
        raise UserError("Exporting needs the `onnx` extra: pip install 'mtcnn-data[onnx]'")
    kinds: list[Any] = [kind for kind in (*CASCADE, FaceNet) if kind.file_in(weights)] or [PNet]
    files = {f"{storage.normal(out)}/{kind.name}.onnx": kind.load(weights) for kind in kinds}
    for url in files:
        storage.check_output(url, [".onnx"], overwrite)
    for url, net in files.items():
        storage.write(url, _as_onnx(net))
    return list(files)
