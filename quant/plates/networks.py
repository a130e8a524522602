"""The two plate networks. Dense 3×3 convolutions run faster on integer kernels than separable
ones of half the arithmetic, so both are plain stacks."""

import itertools

import torch
from torch import nn

from bitlens.edge.plates import finder_map
from bitlens.edge.plates.region import Region
from bitlens.quant.layers import ConvBlock, Head
from bitlens.quant.quantizers import Bits

FINDER_SHAPE = (256, 256, 3)  # nominal: it takes any multiple of its stride
READER_SHAPE = (32, 128, 1)
STEPS_PER_COLUMN = 2


def build_finder(region: Region, bits: Bits) -> nn.Sequential:
    """A map of plate scores, corners, foldings and colours: see `finder_map`."""
    outer = bits.at_least(6, 8)
    return nn.Sequential(
        ConvBlock(3, 32, outer, kernel=6, stride=4, padding=1),
        ConvBlock(32, 48, bits, stride=2),
        ConvBlock(48, 48, bits),
        ConvBlock(48, 64, bits, stride=2),
        ConvBlock(64, 64, bits),
        ConvBlock(64, 64, bits),
        ConvBlock(64, 64, bits),
        # Corners are regressed from this layer, and coarse activations would make them jitter.
        ConvBlock(64, 96, bits.at_least(1, 8), kernel=1),
        finder_head(96, region, outer),
    )


def finder_head(inputs: int, region: Region, bits: Bits) -> Head:
    head = Head(inputs, finder_map.colour_channels(region).stop, bits)
    head.conv.bias.data[finder_map.SCORE] = -3 / Head.GAIN  # nearly every cell is background
    return head


def build_reader(region: Region, bits: Bits) -> nn.Sequential:
    """CTC logits for a strip. Each of 16 columns gives two steps, so 66666 has room for blanks."""
    outer = bits.at_least(6, 8)
    # At six bits, the head would be a sixth of a one-bit model's bytes.
    head = bits.at_least(min(6, 2 * (bits.weights or 6)), 8)
    return nn.Sequential(
        ConvBlock(1, 32, outer, kernel=4, stride=2, padding=1),
        ConvBlock(32, 32, bits),
        ConvBlock(32, 64, bits, stride=2),
        ConvBlock(64, 64, bits),
        ConvBlock(64, 96, bits, stride=2),
        ConvBlock(96, 96, bits),
        ConvBlock(96, 96, bits),
        ConvBlock(96, 192, bits, kernel=(4, 1), padding=0),
        ConvBlock(192, 192, bits, kernel=(1, 3)),
        Head(192, STEPS_PER_COLUMN * (len(region.alphabet) + 1), head),
    )


def build_networks(region: Region, bits: Bits) -> nn.ModuleDict:
    return nn.ModuleDict(
        {"finder": build_finder(region, bits), "reader": build_reader(region, bits)}
    )


@torch.no_grad()
def carry_over(source: nn.ModuleDict, old: Region, target: nn.ModuleDict, new: Region) -> None:
    """Start a new region's networks from another's. The heads keep the outputs that both have."""
    for name, outputs_of in (("finder", _finder_outputs), ("reader", _reader_outputs)):
        (*known_body, known_head), (*body, head) = source[name].children(), target[name].children()
        for known, block in zip(known_body, body, strict=True):
            block.load_state_dict(known.state_dict())
        places = {output: place for place, output in enumerate(outputs_of(old))}
        for place, output in enumerate(outputs_of(new)):
            for ours, theirs in zip(head.parameters(), known_head.parameters(), strict=True):
                if output in places:
                    ours[place] = theirs[places[output]]


def _finder_outputs(region: Region) -> list[object]:
    colours = [("colour", colour) for colour in finder_map.colour_classes(region)]
    return [*range(finder_map.CORNERS.stop), *region.foldings, *colours]


def _reader_outputs(region: Region) -> list[object]:
    return [*itertools.product(range(STEPS_PER_COLUMN), ["", *region.alphabet])]
