"""Writing the models of a weights folder as ONNX files."""

import io
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_models.core.onnx_graph import OnnxGraph
from mtcnn_models.core.weights import Model
from mtcnn_models.registry import MODELS


def export_onnx(weights: storage.Location | None, out: storage.Location, overwrite: bool = False) -> list[str]:
    """Writes MODEL.onnx for each model in a weights folder that can be exported, and returns the files' paths.

    Args:
        weights: A folder of weights, one file in it, or None for the bundled weights.
        out: The folder for the ONNX files.
        overwrite: Replace existing files.
    """
    if find_spec("onnx") is None:
        raise UserError("Exporting needs the `onnx` extra: pip install 'mtcnn-data[onnx]'")
    nets = {f"{storage.normal(out)}/{net.name}.onnx": net for net in _load_exportable(weights)}
    for url in nets:
        storage.check_output(url, [".onnx"], overwrite)
    for url, net in nets.items():
        storage.write(url, _serialise(net, MODELS[net.name].load("export")(net)))
    return list(nets)


def _load_exportable(weights: storage.Location | None) -> list[Model]:
    classes: list[type[Model]] = [spec.load("net") for spec in MODELS.values() if spec.export]
    if weights is not None and (file := Path(storage.normal(weights))).is_file():
        nets = [net_class.load(file) for net_class in classes if file.name in net_class.file_names()]
    else:
        nets = [net_class.load(weights) for net_class in classes if net_class.file_in(weights)]
    if not nets:
        names = ", ".join(net_class.name for net_class in classes)
        raise UserError(f"{weights} holds no weights of {names}. Name a folder that `mtcnn-models train` wrote to.")
    return nets


class _Traced(nn.Module):
    """The exporter needs a module that owns the parameters."""

    def __init__(self, net: Model, graph: OnnxGraph) -> None:
        super().__init__()
        self.net = net
        self.function = graph.forward

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.function(images)


def _serialise(net: Model, graph: OnnxGraph) -> bytes:
    import onnx

    axes = {name: {0: "count", **graph.output_axes} for name in graph.outputs}
    axes["images"] = {0: "count", 2: "height", 3: "width"} if graph.any_size else {0: "count"}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # tracing is deprecated, but torch.export takes 18 times as long
        torch.onnx.export(
            _Traced(net, graph).eval(),
            (torch.zeros(2, 3, graph.size, graph.size),),
            file,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=list(graph.outputs),
            dynamic_axes=axes,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, {"size": str(graph.size), **graph.metadata})
    return model.SerializeToString()
