"""The two plate networks. Dense 3×3 convolutions run faster on integer kernels than separable
ones of half the arithmetic, so both are plain stacks."""

import itertools
from collections.abc import Sequence

import torch
from torch import nn

from bitlens.edge.plates import finder_map
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.grammar import BLANK, HIDDEN
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import Model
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


def build_reader(alphabet: str, bits: Bits) -> nn.Sequential:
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
        Head(192, STEPS_PER_COLUMN * (len(alphabet) + 1), head),
    )


def reader_alphabet(region: Region) -> str:
    return region.alphabet + HIDDEN


def build_networks(region: Region, bits: Bits, alphabet: str | None = None) -> nn.ModuleDict:
    """`alphabet` is that of a stored model, whose reader may lack the class for hidden text."""
    reader = build_reader(alphabet or reader_alphabet(region), bits)
    return nn.ModuleDict({"finder": build_finder(region, bits), "reader": reader})


def networks_of(model: Model, bits: Bits) -> nn.ModuleDict:
    """Empty networks that a model's weights fit."""
    return build_networks(Region.of(model), bits, model.settings(Settings).alphabet)


def carry_over(source: nn.ModuleDict, old: Model, target: nn.ModuleDict, new: Region) -> None:
    """Start a region's networks from a model's, whose region may be another."""
    carry_over_finder(source["finder"], Region.of(old), target["finder"], new)
    alphabets = old.settings(Settings).alphabet, reader_alphabet(new)
    carry_over_text(source["reader"], target["reader"], *alphabets, STEPS_PER_COLUMN)


def carry_over_finder(source: nn.Module, old: Region, target: nn.Module, new: Region) -> None:
    _carry_over(source, _finder_outputs(old), target, _finder_outputs(new))


def carry_over_text(source: nn.Module, target: nn.Module, old: str, new: str, steps: int) -> None:
    """For a network that gives, `steps` times over, a blank and then an alphabet."""
    known, wanted = ([*itertools.product(range(steps), ["", *x])] for x in (old, new))
    _carry_over(source, known, target, wanted)
    # Trained logits lie far below zero, so a fresh one would win every step. It starts as a much
    # less likely blank instead.
    weights, biases = (
        x.data.unflatten(0, (steps, -1)) for x in [*target.children()][-1].parameters()
    )
    for place, symbol in enumerate(new, BLANK + 1):
        if symbol not in old:
            weights[:, place], biases[:, place] = (
                weights[:, BLANK],
                biases[:, BLANK] - 9 / Head.GAIN,
            )


@torch.no_grad()
def _carry_over(
    source: nn.Module, known: Sequence[object], target: nn.Module, wanted: Sequence[object]
) -> None:
    """Copy a stack of blocks. Its head keeps the outputs that both lists name."""
    (*known_body, known_head), (*body, head) = source.children(), target.children()
    for known_block, block in zip(known_body, body, strict=True):
        block.load_state_dict(known_block.state_dict())
    places = {output: place for place, output in enumerate(known)}
    for place, output in enumerate(wanted):
        for ours, theirs in zip(head.parameters(), known_head.parameters(), strict=True):
            if output in places:
                ours[place] = theirs[places[output]]


def _finder_outputs(region: Region) -> list[object]:
    colours = [("colour", colour) for colour in finder_map.colour_classes(region)]
    return [*range(finder_map.CORNERS.stop), *region.foldings, *colours]
