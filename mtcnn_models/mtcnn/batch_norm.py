"""BatchNorm for training the three nets. It is folded into the weights that are stored."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_models.mtcnn.net import Layer


class BatchNormLayer(nn.Module):
    """A `Layer` with BatchNorm in place of its bias.

    BatchNorm's scale is fixed and PReLU's slope is kept positive, so all that follows the map is monotonic. The
    max-pool can therefore come first, which leaves a quarter of the values to normalise.
    """

    def __init__(self, layer: Layer, inputs: Tensor | None = None) -> None:
        """For a layer that is already trained, `inputs` is a typical batch, on which it will give what it gave."""
        super().__init__()
        self.layer = layer
        norm_class = nn.BatchNorm2d if isinstance(layer.map, nn.Conv2d) else nn.BatchNorm1d
        self.norm = norm_class(layer.map.weight.shape[0])
        self.norm.weight.requires_grad_(False)
        if inputs is not None:
            with torch.no_grad():
                by_channel = layer.pool(layer.mapped(inputs)).transpose(0, 1).flatten(1)
                variance, mean = torch.var_mean(by_channel, dim=1, correction=0)
                self.norm.weight.copy_((variance + self.norm.eps).sqrt())
                self.norm.bias.copy_(mean)
                self.norm.running_mean = mean - layer.map.get_parameter("bias")
                self.norm.running_var = variance
        layer.map.bias = None

    def forward(self, x: Tensor) -> Tensor:
        """The layer's map and pooling, then BatchNorm, then its PReLU."""
        x = self.layer.pool(self.layer.mapped(x))
        norm = self.norm
        training = norm.training and len(x) > 1  # a batch of one row has no variance
        x = F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, training, norm.momentum or 0)
        slope = self.layer.slope.abs().to(x.dtype).view(-1, *[1] * (x.ndim - 2))
        positive = x.relu()
        return torch.addcmul(positive, x - positive, slope)  # PReLU, whose own gradient is slow on the CPU

    def folded(self) -> Layer:
        """The plain layer that gives the same outputs. Call it in eval mode, and once: it changes `layer`."""
        fuse = nn.utils.fuse_conv_bn_eval if isinstance(self.layer.map, nn.Conv2d) else nn.utils.fuse_linear_bn_eval
        self.layer.map = fuse(self.layer.map, self.norm)  # type: ignore[type-var]
        self.layer.slope.data.abs_()
        return self.layer
