"""Writing the models of a weights folder as ONNX files."""

import io
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_models.core.onnx_graph import OnnxGraph
from mtcnn_models.core.weights import Model
from mtcnn_models.detection.detector import Detector
from mtcnn_models.detection.loading import PYRAMID, is_single_pass, weights_folder
from mtcnn_models.detection.traced import TracedDetector
from mtcnn_models.registry import MODELS

Axes = dict[str, dict[int, str]]  # by an input or output, the names of its axes that may have any length


def export_onnx(weights: storage.Location | None, out: storage.Location, overwrite: bool = False) -> list[str]:
    """Writes MODEL.onnx for each model in a weights folder that can be exported, and returns the files' paths.

    A single-pass detector is also written whole, as detector.onnx.

    Args:
        weights: A folder of weights, one file in it, or None for the bundled weights.
        out: The folder for the ONNX files.
        overwrite: Replace existing files.
    """
    if find_spec("onnx") is None:
        raise UserError("Exporting needs the `onnx` extra: pip install 'mtcnn-data[onnx]'")
    folder = storage.normal(out)
    if weights == PYRAMID:
        weights = weights_folder(weights)
    files = {f"{folder}/{net.name}.onnx": partial(_net_file, net) for net in _load_exportable(weights)}
    if is_single_pass(weights_folder(weights)):
        files[f"{folder}/detector.onnx"] = partial(_detector_file, Detector(weights, device="cpu"))
    for url in files:
        storage.check_output(url, [".onnx"], overwrite)
    for url, serialise in files.items():
        storage.write(url, serialise())
    return list(files)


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


def _net_file(net: Model) -> bytes:
    graph: OnnxGraph = MODELS[net.name].load("export")(net)
    inputs = {"images": {0: "count", 2: "height", 3: "width"} if graph.any_size else {0: "count"}}
    outputs = {name: {0: "count", **graph.output_axes} for name in graph.outputs}
    example = torch.zeros(2, 3, graph.size, graph.size)
    return _serialise(_Traced(net, graph), example, inputs, outputs, {"size": str(graph.size), **graph.metadata})


def _detector_file(detector: Detector) -> bytes:
    module = TracedDetector(detector.stages, detector.settings.min_face)
    outputs = {name: {0: "faces"} for name in ("boxes", "scores", "landmarks")}
    metadata = {"min_face": f"{module.min_face:g}", "threshold": f"{detector.threshold:g}"}
    example = torch.zeros(97, 131, 3, dtype=torch.uint8)
    return _serialise(module, example, {"image": {0: "height", 1: "width"}}, outputs, metadata)


def _serialise(module: nn.Module, example: Tensor, inputs: Axes, outputs: Axes, metadata: dict[str, str]) -> bytes:
    import onnx

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # tracing is deprecated, but torch.export takes 18 times as long
        torch.onnx.export(
            module.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=inputs | outputs,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
