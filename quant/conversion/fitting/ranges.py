"""Chooses the range of an activation."""

import math
from typing import Any

import torch
from torch import Tensor

from bitlens.edge.errors import ExportError
from bitlens.export.graph import top_level
from bitlens.quant.layers import by_channel

_BINS = 2048
# Values that were rounded before would lie on ties, if the two steps stood in a simple ratio.
_OFF_TIES = 2 ** (1 / 300)


def choose_range(activation: Any, values: Tensor, room: float = 1) -> None:
    """The range and the level for zero with the least squared error.

    At 8 bits, the range is then made `room` times as wide, for input that has not been seen.
    """
    values = values.clamp(*activation.matters_within).div_(by_channel(activation.units, values))
    least, greatest = (x.item() for x in values.aminmax())
    least, greatest, top = min(least, 0), max(greatest, 1e-3), top_level(activation.bits)
    if not math.isfinite(greatest - least):
        raise ExportError("the module holds NaN or infinity on some of the calibration batches")
    stride = 1 + 2 * (values.numel() // 8_000_000)
    counts = values.as_strided((values.numel() // stride,), (stride,))
    counts = counts[counts != 0].histc(_BINS, least, greatest).cpu()
    centres = torch.linspace(least, greatest, 2 * _BINS + 1)[1::2]
    if activation.bits == 8:
        spans = (greatest - least) * torch.logspace(-0.6, 0, 16)
        zeros = (torch.linspace(0.6, 1, 5)[:, None] * -least / spans * top).ceil().clamp(max=top)
    else:
        spans = (greatest - least) * torch.logspace(-1.7, 0, 40)
        count = min(top, 8) if activation.signed else 1
        zeros = torch.linspace(0, top // 2 if top > 15 else count - 1, count).round()[:, None]
        zeros = zeros.expand(-1, len(spans))
    spans = spans * _OFF_TIES
    steps = spans[:, None] / top
    rounded = (centres / steps).round().clamp(-zeros[..., None], top - zeros[..., None]) * steps
    best = ((rounded - centres).square() @ counts).argmin()
    activation.zero = int(zeros.flatten()[best])
    activation.span.fill_(spans[best % len(spans)] * (room if activation.bits == 8 else 1))
    activation.span.copy_(activation.range)  # under a ReLU6's ceiling, where it has a gradient
