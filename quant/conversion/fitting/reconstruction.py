"""Rounds a layer's weights so that its outputs, and not its weights, stay near the float layer's.

Each weight's error is made up for by those that are still to be rounded (GPTQ: Frantar et al.,
arXiv:2210.17323). What earlier layers have lost is made up for too, as far as a linear map can.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bitlens.export.graph import top_weight
from bitlens.quant.conversion.fitted_layers import FittedBlock, pair_sums

_LARGEST_WEIGHT = 0.5  # DoReFa's tanh is nearly linear below this
_MOST_PATCHES = 8192
_MOST_INPUTS = 8192  # of one output: the work grows with the cube of this
_MOST_INPUTS_AT_8_BITS = 256  # among more, the errors of so fine a grid cancel by themselves
_STRIDE = 128  # weights whose errors are passed on together


def fit_weights(
    block: FittedBlock,
    weight: Tensor,
    wanted: Tensor,
    given: Tensor,
    is_shared: bool,
    makes_up_for_earlier: bool,
) -> None:
    """Make the block, fed with `given`, compute what `weight` does from `wanted`."""
    bits, groups = block.weight_bits or 0, getattr(block.conv, "groups", 1)
    units = block.weight_units()
    plain, rows = (x.reshape(groups, len(weight) // groups, -1) for x in (weight, weight * units))
    # The latent weights keep the size of the float ones, so that the same learning rate suits.
    gain = rows.norm(dim=2, keepdim=True) / plain.norm(dim=2, keepdim=True)
    gain = gain.nan_to_num(1).clamp_min(1e-20)
    tops = torch.full_like(gain, top_weight(bits))
    if block.is_paired and block.tops is not None:
        sums = pair_sums(weight * units).reshape(rows.shape)
        shares = rows.abs().amax(2, keepdim=True) / sums.abs().amax(2, keepdim=True)
        tops = (tops * shares.nan_to_num(1).clamp(max=1)).floor()
        block.tops.copy_(tops.view(block.tops.shape))
    if bits in range(2, 8) or (bits == 8 and rows.shape[2] <= _MOST_INPUTS_AT_8_BITS):
        if is_shared or rows.shape[2] > _MOST_INPUTS:
            limits = _limits(rows, bits, torch.ones_like(rows[:, :1]))
            rows = rows.clamp(-limits, limits)
        else:
            spread = (units * torch.ones_like(weight)).reshape(rows.shape)[:, :1]
            patches = _patches(block, given) / spread
            originals = _patches(block, wanted) / spread if makes_up_for_earlier else patches
            rows = _reconstructed(rows, bits, tops, originals, patches)
    rows = rows / gain
    if bits:
        shrunk = (rows.abs().amax(2, keepdim=True) / _LARGEST_WEIGHT).clamp_min(1)
        rows, gain = (rows / shrunk).atanh(), gain * shrunk
    block.conv.weight.copy_(rows.reshape(weight.shape))
    block.weight_gain.copy_(gain.view(block.weight_gain.shape))
    if bits and block.correction is not None:
        # The layer is linear, so the mean input gives the mean output.
        means = [
            block.convolved(x.mean(0, keepdim=True), w, None).reshape(len(weight), -1).mean(1)
            for w, x in ((weight, wanted), (block.weight(), given))
        ]
        block.correction.copy_(means[0] - means[1])


def rounding_errors(rows: Tensor, bits: int) -> Tensor:
    """Of each weight, if its row is rounded to the nearest levels."""
    limits = _limits(rows, bits, torch.ones_like(rows[..., :1, :]))
    return _nearest(rows / limits * top_weight(bits), bits) * limits / top_weight(bits) - rows


def _patches(block: FittedBlock, values: Tensor) -> Tensor:
    """A sample of what its outputs are made from: groups × patches × inputs."""
    conv: Any = block.conv
    if isinstance(conv, nn.Linear):
        return values[None]
    values = (
        functional.pad(values, [x for x in conv.padding[::-1] for _ in range(2)])
        if any(conv.padding)
        else values
    )
    for axis, side, stride, step in zip(
        (2, 3), conv.kernel_size, conv.stride, conv.dilation, strict=True
    ):
        values = values.unfold(axis, (side - 1) * step + 1, stride)[..., ::step]
    cells = values[:, 0, :, :, 0, 0].shape
    chosen = torch.arange(cells.numel())
    if len(chosen) > _MOST_PATCHES:
        chosen = torch.randint(len(chosen), (_MOST_PATCHES,), generator=torch.Generator()).sort()[0]
    picture, row, column = torch.unravel_index(chosen, cells)
    return values[picture, :, row, column].reshape(len(chosen), conv.groups, -1).transpose(0, 1)


def _nearest(levels: Tensor, bits: int) -> Tensor:
    nearest = levels.round() if bits == 8 else 2 * (levels / 2).floor() + 1
    return nearest.clamp_(-top_weight(bits), top_weight(bits))


def _limits(rows: Tensor, bits: int, importance: Tensor) -> Tensor:
    """DoReFa spreads its levels up to a row's largest weight, so outliers waste most of them.
    These are the limits at which each row's squared error is least."""
    peaks, top = rows.abs().amax(-1, keepdim=True).clamp_min(1e-20), top_weight(bits)
    if bits == 8:  # so fine a grid gains nothing from clipping
        return peaks
    shares = torch.logspace(-0.15 * (8.5 - bits), 0, 13, device=rows.device)
    levels = rows / peaks * top
    errors = [(_nearest(levels / x, bits) * x - levels).square_() @ importance.mT for x in shares]
    return peaks * shares[torch.stack(errors).argmin(0)]


def _reconstructed(
    rows: Tensor, bits: int, tops: Tensor, originals: Tensor, patches: Tensor
) -> Tensor:
    """Weights whose nearest levels are the ones to take."""
    (count, size), top = patches.shape[1:], tops.mT
    lost = (originals - patches) @ rows.mT
    patches = patches - patches.mean(1, keepdim=True)  # a bias makes up for the mean
    # The most important inputs come last, as the rounding runs backwards.
    order = patches.square().sum((0, 1)).argsort()
    patches, rows = patches[..., order], rows[..., order]
    products = patches.mT @ patches
    variances = products.diagonal(dim1=1, dim2=2)
    # With few patches, most of what inputs seem to have in common is chance.
    usual = variances.mean(1, keepdim=True) + 1e-12
    variances += variances * (0.01 + 0.5 * size / count) + usual * (0.005 + 0.05 * size / count)
    factor = torch.linalg.cholesky(products)
    rows = rows + torch.cholesky_solve(patches.mT @ lost, factor).mT
    step = _limits(rows, bits, variances[:, None]) / tops
    wanted, feedback = (
        (rows / step).mT.contiguous(),
        factor / factor.diagonal(dim1=1, dim2=2)[:, None],
    )
    # Some weight of each row must take the top level, as that one sets the scale.
    is_peak = torch.zeros_like(wanted, dtype=torch.bool).scatter_(
        1, wanted.abs().argmax(1, True), True
    )
    floor = torch.where(is_peak & (wanted > 0), top, -top).to(wanted)
    ceiling = torch.where(is_peak & (wanted <= 0), -top, top).to(wanted)
    adjusted, errors = wanted.clone(), torch.zeros_like(wanted)
    for stop in range(size, 0, -_STRIDE):
        start = max(0, stop - _STRIDE)
        adjusted[:, start:stop] += feedback[:, stop:, start:stop].mT @ errors[:, stop:]
        for x in reversed(range(start, stop)):
            value = adjusted[:, x]
            value += (feedback[:, None, x + 1 : stop, x] @ errors[:, x + 1 : stop])[:, 0]
            errors[:, x] = wanted[:, x] - _nearest(value.clamp_(floor[:, x], ceiling[:, x]), bits)
    levels = (wanted - errors).round()
    margin = 0.45 if bits == 8 else 0.9
    # Each stays clear of its level's edges, and otherwise as it was, for training to go on from.
    return (adjusted.clamp(levels - margin, levels + margin).mT * step)[..., order.argsort()]
