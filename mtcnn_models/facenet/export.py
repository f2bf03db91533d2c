"""FaceNet as an ONNX graph."""

from mtcnn_models.core.onnx_graph import OnnxGraph
from mtcnn_models.facenet.net import FaceNet


def onnx_graph(net: FaceNet) -> OnnxGraph:
    """From aligned faces to (N, 128) unit vectors. The graph takes any size, but does not resize."""
    metadata = {"template": net.template}
    return OnnxGraph(lambda images: (net.embed(images),), ("embeddings",), net.size, any_size=True, metadata=metadata)
