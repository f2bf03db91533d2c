"""Reads other people's ONNX files, and starts them in ONNX Runtime. Importing this needs the `onnx` extra."""

import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_model

from mtcnn_data.core.errors import UserError

# ONNX Runtime's official builds report their use to Microsoft, from a thread of their own, unless this is set first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_LAYERS = ("Conv", "Gemm", "MatMul", "Quantize")  # parts of the names of the operators that a net can begin with
_FATAL = 4  # the log level at which ONNX Runtime leaves errors to its exceptions


def read_model(path: Path) -> onnx.ModelProto:
    """A file's model, with the tensors that it keeps in other files of its folder."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Name an ONNX file, or a folder of weights.") from None
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise UserError(f"{path} is damaged, or is no ONNX model. Get the file again.")
    try:
        load_external_data_for_model(model, str(path.parent))  # refuses any place outside that folder
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise UserError(
            f"{path} refers to external data that is missing, cut short or outside its folder. Put the data beside "
            f"it, as a plain file. ({one_line(error)})"
        ) from None
    return model


def start_session(model: onnx.ModelProto, folder: Path) -> onnxruntime.InferenceSession:
    """A session that runs on the thread that calls it. It has no threads of its own, so it works after a fork."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL
    # `read_model` leaves sparse tensors outside, and they would be looked for in the working folder.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def input_range(model: onnx.ModelProto, folder: Path, name: str, blank: np.ndarray) -> tuple[float, float]:
    """The values that a net expects for black and for white, judged by what it does before its first layer.

    InsightFace looks for nodes that are named like a subtraction and a product. Running those first nodes finds the
    scaling however it is named or written.

    Args:
        model: A net with one input.
        folder: That of its file.
        name: Its input's.
        blank: An input of zeros.
    """
    if blank.dtype == np.uint8:
        return 0, 255
    session = start_session(_before_first_layer(model, name), folder)
    at_zero, at_one = (float(session.run(None, {name: blank + level})[0].mean(dtype=float)) for level in (0, 1))
    gain = abs(at_one - at_zero)
    if gain < 0.1 or abs(at_zero) > 10 * gain:  # it divides by about 128, or subtracts about that
        return 0, 255
    if gain > 1.5 and 0.3 < -at_zero / gain < 0.7:  # as (x - 0.5) / 0.5 does
        return 0, 1
    return -1, 1


def _before_first_layer(model: onnx.ModelProto, input_name: str) -> onnx.ModelProto:
    """The part of a model that leads from its input to its first layer. A graph's nodes are stored in order."""
    nodes = []
    from_input = {input_name}
    last = input_name
    for node in model.graph.node:
        if taken := [name for name in node.input if name in from_input]:
            if any(part in node.op_type for part in _LAYERS):
                last = taken[0]
                break
            from_input.update(node.output)
        nodes.append(node)
    used = {name for node in nodes for name in node.input}
    graph = onnx.helper.make_graph(
        [*nodes, onnx.helper.make_node("Identity", [last], ["mtcnn.scaled"])],
        "scaling",
        [value for value in model.graph.input if value.name in {input_name, *used}],
        [onnx.helper.make_empty_tensor_value_info("mtcnn.scaled")],
        [tensor for tensor in model.graph.initializer if tensor.name in used],
    )
    return onnx.helper.make_model(
        graph, ir_version=model.ir_version, opset_imports=model.opset_import, functions=model.functions
    )


def one_line(error: Exception) -> str:
    """The start of a library's message."""
    return " ".join(str(error).split())[:200]
