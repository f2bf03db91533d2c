"""A tiny embedder of the ArcFace convention, as an ONNX file and in NumPy."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

KERNEL = np.random.default_rng(0).normal(size=(4, 3, 56, 56)).astype(np.float32)


def tiny_model(shape=("n", 3, 112, 112), dtype=np.float32, scaling=(), kernel=KERNEL):
    """`scaling` lists the (operator, constant) steps that come before its one convolution. No node has a name."""
    order = (0, 3, 1, 2) if shape[3] == 3 else (0, 1, 2, 3)
    nodes = [
        helper.make_node("Cast", ["data"], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["x0"], perm=order),
    ]
    for at, (operator, value) in enumerate(scaling):
        nodes.append(helper.make_node("Constant", [], [f"c{at}"], value_float=float(value)))
        nodes.append(helper.make_node(operator, [f"x{at}", f"c{at}"], [f"x{at + 1}"]))
    nodes.append(helper.make_node("Conv", [f"x{len(scaling)}", "kernel"], ["maps"], strides=(56, 56)))
    nodes.append(helper.make_node("Flatten", ["maps"], ["vectors"]))
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("data", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)],
        [helper.make_tensor_value_info("vectors", onnx.TensorProto.FLOAT, (shape[0], 4 * len(kernel)))],
        [numpy_helper.from_array(kernel, "kernel")],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


def tiny_onnx(path="tiny.onnx", **options):
    onnx.save(tiny_model(**options), path)
    return path


def expected(faces):
    """The tiny net's (N, 16) unit vectors for uint8 (N, 112, 112, 3) RGB faces."""
    quarters = (faces / 127.5 - 1).reshape(-1, 2, 56, 2, 56, 3)
    vectors = np.einsum("niyjxc,kcyx->nkij", quarters, KERNEL).reshape(len(faces), -1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
