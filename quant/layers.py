"""The k-bit layers that networks are built from, and that export knows how to lower."""

import torch
from brevitas.nn import QuantConv2d, QuantIdentity
from torch import Tensor, nn
from torch.nn import functional

from bitlens.export.graph import SIGNED_BITS, bounds_of
from bitlens.quant.quantizers import Bits, DoReFaActivation, DoReFaWeight

Pair = int | tuple[int, int]


def _convolution(inputs: int, outputs: int, bits: Bits, **options: Pair) -> QuantConv2d:
    if bits.weights is None:
        return QuantConv2d(inputs, outputs, weight_quant=None, **options)
    return QuantConv2d(
        inputs, outputs, weight_quant=DoReFaWeight, weight_bit_width=bits.weights, **options
    )


def _activation(bits: int | None, signed: bool) -> nn.Module:
    if bits is None:
        return nn.Hardtanh(*bounds_of(signed))
    return QuantIdentity(DoReFaActivation, bit_width=bits, signed=signed)


class ConvBlock(nn.Module):
    """Convolution, batch norm, and an activation bounded to [0, 1].

    The default padding keeps the size of the map at stride 1. `groups=inputs` makes it depthwise,
    and a kernel the size of the map with `padding=0` makes it dense. A `signed` block is linear
    from about -1/2 to 1/2 instead, as a bottleneck needs, and its output has 8 bits.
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
        signed: bool = False,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        if padding is None:
            height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
            padding = ((height - 1) // 2 * dilation, (width - 1) // 2 * dilation)
        self.bits, self.signed = bits.at_least(1, SIGNED_BITS) if signed else bits, signed
        self.conv = _convolution(
            inputs, outputs, bits, bias=False,
            kernel_size=kernel, stride=stride, padding=padding, groups=groups, dilation=dilation,
        )  # fmt: skip
        self.norm = nn.BatchNorm2d(outputs)
        # Starts most outputs inside the clip, where they have a gradient.
        nn.init.constant_(self.norm.weight, 0.12 if signed else 0.3)
        nn.init.constant_(self.norm.bias, 0.0 if signed else 0.1)
        self.activation = _activation(self.bits.activations, signed)

    def forward(self, features: Tensor) -> Tensor:
        # After a grey input torch picks the other layout, and mixed layouts are four times slower.
        sums = self.conv(features).contiguous(memory_format=torch.channels_last)
        return self.activation(self.norm(sums))


class Head(nn.Module):
    """A 1×1 convolution with k-bit weights and unbounded float outputs.

    It trains in full precision, as half is too coarse for coordinates. A `wide` one, for thousands
    of classes, trains as a plain matrix product, in half precision where there is any.
    """

    # Inputs lie in [0, 1], so logits need a gain to keep the weights where tanh is linear.
    GAIN = 4.0

    def __init__(self, inputs: int, outputs: int, bits: Bits, wide: bool = False) -> None:
        super().__init__()
        self.bits, self._is_wide = Bits(bits.weights, None), wide
        self.conv = _convolution(inputs, outputs, bits, kernel_size=1, bias=True)
        nn.init.normal_(self.conv.weight, std=0.01)
        nn.init.zeros_(self.conv.bias)

    def forward(self, features: Tensor) -> Tensor:
        if self._is_wide:
            weight = self.conv.quant_weight().value if self.bits.weights else self.conv.weight
            weight, bias = weight.flatten(1) * self.GAIN, self.conv.bias * self.GAIN
            return functional.linear(features.permute(0, 2, 3, 1), weight, bias).permute(0, 3, 1, 2)
        with torch.autocast(features.device.type, enabled=False):
            return self.conv(features.to(self.conv.weight.dtype)) * self.GAIN


class Sum(nn.Module):
    """A residual connection: the sum of two signed maps, clipped to their range."""

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return functional.hardtanh(first + second, *bounds_of(signed=True))


class Join(nn.Module):
    """Maps of one size, channel after channel. Or, `along_width`, rows end to end."""

    def __init__(self, along_width: bool = False) -> None:
        super().__init__()
        self.along_width = along_width

    def forward(self, *maps: Tensor) -> Tensor:
        return torch.cat(maps, 3 if self.along_width else 1)


class Unroll(nn.Module):
    """A map as one row, in reading order. Each cell becomes several, of `channels` channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels

    def forward(self, features: Tensor) -> Tensor:
        row = features.permute(0, 2, 3, 1).reshape(len(features), 1, -1, self.channels)
        return row.permute(0, 3, 1, 2)


class BiLstm(nn.Module):
    """A float LSTM in each direction along a map of one row. Their outputs are joined."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True, bidirectional=True)

    def forward(self, row: Tensor) -> Tensor:
        return self.lstm(row[:, :, 0].transpose(1, 2))[0][:, None].permute(0, 3, 1, 2)


def as_input(images: Tensor) -> Tensor:
    """A batch of uint8 NHWC images as every network takes it: NCHW in [0, 1]."""
    return images.permute(0, 3, 1, 2).float().mul_(1 / 255)
