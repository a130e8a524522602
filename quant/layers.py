"""The k-bit layers that networks are built from, and that export knows how to lower."""

import torch
from brevitas.nn import QuantConv2d, QuantIdentity
from torch import Tensor, nn

from bitlens.quant.quantizers import Bits, DoReFaActivation, DoReFaWeight

Pair = int | tuple[int, int]


def _convolution(inputs: int, outputs: int, bits: Bits, **options: Pair) -> QuantConv2d:
    if bits.weights is None:
        return QuantConv2d(inputs, outputs, weight_quant=None, **options)
    return QuantConv2d(
        inputs, outputs, weight_quant=DoReFaWeight, weight_bit_width=bits.weights, **options
    )


class ConvBlock(nn.Module):
    """Convolution, batch norm, and an activation bounded to [0, 1].

    The default padding keeps the size of the map at stride 1. `groups=inputs` makes it depthwise,
    and a kernel the size of the map with `padding=0` makes it dense.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bits: Bits,
        kernel: Pair = 3,
        stride: Pair = 1,
        padding: Pair | None = None,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if padding is None:
            height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
            padding = ((height - 1) // 2, (width - 1) // 2)
        self.bits = bits
        self.conv = _convolution(
            inputs, outputs, bits,
            kernel_size=kernel, stride=stride, padding=padding, groups=groups, bias=False,
        )  # fmt: skip
        self.norm = nn.BatchNorm2d(outputs)
        # Starts most outputs inside the clip, where they have a gradient.
        nn.init.constant_(self.norm.weight, 0.3)
        nn.init.constant_(self.norm.bias, 0.1)
        self.activation: nn.Module = (
            nn.Hardtanh(0, 1)
            if bits.activations is None
            else QuantIdentity(DoReFaActivation, bit_width=bits.activations)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(features)))


class Head(nn.Module):
    """A 1×1 convolution with k-bit weights and unbounded float outputs."""

    # Inputs lie in [0, 1], so logits need a gain to keep the weights where tanh is linear.
    GAIN = 4.0

    def __init__(self, inputs: int, outputs: int, bits: Bits) -> None:
        super().__init__()
        self.bits = Bits(bits.weights, None)
        self.conv = _convolution(inputs, outputs, bits, kernel_size=1, bias=True)
        nn.init.normal_(self.conv.weight, std=0.01)
        nn.init.zeros_(self.conv.bias)

    def forward(self, features: Tensor) -> Tensor:
        # Half precision is too coarse for coordinates.
        with torch.autocast(features.device.type, enabled=False):
            return self.conv(features.to(self.conv.weight.dtype)) * self.GAIN


def as_input(images: Tensor) -> Tensor:
    """A batch of uint8 NHWC images as every network takes it: NCHW in [0, 1]."""
    return images.permute(0, 3, 1, 2).float().mul_(1 / 255)
