"""P-Net, R-Net and O-Net as ONNX graphs."""

import torch
from torch import Tensor

from mtcnn_models.core.onnx_graph import OnnxGraph
from mtcnn_models.mtcnn.net import Net, Outputs, PNet


def onnx_graph(net: Net) -> OnnxGraph:
    """The bare net. P-Net takes a picture of any size and gives maps. Landmarks that were not learnt are NaN."""

    def forward(images: Tensor) -> tuple[Tensor, ...]:
        logits, boxes, landmarks = net.maps(images)
        return logits, boxes, landmarks if net.has_landmarks else torch.full_like(landmarks, torch.nan)

    metadata = {} if net.has_landmarks else {"has_landmarks": "false"}
    if isinstance(net, PNet):
        axes = {2: "rows", 3: "columns"}
        return OnnxGraph(forward, Outputs._fields, net.size, any_size=True, output_axes=axes, metadata=metadata)
    return OnnxGraph(forward, Outputs._fields, net.size, metadata=metadata)
