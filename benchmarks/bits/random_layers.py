"""Seeded graphs of one integer layer, of any widths and shape, to compare with the reference.

Run as a script, it compares them on the bits engine, and needs nothing but `bitlens[bits]`.
"""

import json
import sys
from random import Random
from typing import Any

import numpy as np

from bitlens.edge.runtime.bits.engine import BitsEngine
from bitlens.edge.runtime.bits.processors import Processor, processor_named
from bitlens.export import graph as g
from bitlens.export.builder import GraphBuilder
from bitlens.export.formats.bits_writer import write_bits
from bitlens.export.reference import run_reference, trace_reference

CHANNELS = (1, 3, 4, 8, 12, 16, 20, 24, 32, 37, 48, 64, 80, 96, 130, 256)


def levels(builder: GraphBuilder, bits: int, zero: int) -> g.Node:
    """The input's bytes, rounded to a narrower tensor."""
    values = builder.in_float(
        g.Affine,
        builder.input,
        multiplier=np.ones(1, np.float32),
        bias=np.full(1, -zero / g.top_level(bits), np.float32),
    )
    return builder.add(g.Quantize, values, **g.level_fields(bits, zero))


def random_width(rng: Random) -> tuple[int, int]:
    bits = rng.choice((1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 8))
    return bits, rng.choice((0, 0, 0, rng.randrange(2**bits), 128 if bits == 8 else 0))


def random_conv(
    rng: Random,
    builder: GraphBuilder,
    source: g.Node,
    image: np.ndarray,
    outputs: int,
    groups: int,
    extreme: bool,
    **geometry: Any,
) -> g.Node:
    weight_bits, kernel = rng.choice((1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8)), geometry.pop("kernel")
    shape = outputs, *kernel, builder.shapes[source.name][2] // groups
    draw, top = np.random.default_rng(rng.getrandbits(32)), g.top_weight(weight_bits)
    weights = 2 * draw.integers(0, top + 1, shape) - top
    if extreme:  # whole channels of the largest weights, which fill the narrow sums
        weights[::3], weights[1::3] = top, -top
    fields: dict[str, Any] = geometry | {
        "weights": weights.astype(np.int8),
        "weight_bits": weight_bits,
    }
    fields["groups"] = groups
    ones = np.ones(outputs, np.float32)
    # The sums are found first, so that the levels can be spread over their range.
    given = trace_reference(builder.finish(source), image)[source.name]
    probe = g.FloatConv(
        name="", inputs=(), bits=None, multiplier=ones, bias=0 * ones, bounded=False, **fields
    )
    sums = probe.run(source, source.from_levels(given))
    bits, zero = random_width(rng)
    multiplier = ones * 2**bits / (1 + 3 * max(sums.std(axis=(0, 1)).mean(), 2**bits / 4))
    bias = (
        (2**bits / 2 - zero) / multiplier - sums.mean(axis=(0, 1)) + draw.integers(-9, 9, outputs)
    )
    fields |= {"multiplier": multiplier.astype(np.float32), "bias": bias.astype(np.int32)}
    return builder.add(g.IntegerConv, source, **g.level_fields(bits, zero), **fields)


def random_layer(seed: int) -> tuple[g.Graph, np.ndarray]:
    """A graph and an input: a convolution, and sometimes a residual sum or a pooling after it."""
    rng = Random(seed)
    channels, outputs, groups = rng.choice(CHANNELS), rng.choice(CHANNELS), 1
    if (grouping := rng.random()) < 0.15:
        outputs, groups = channels * rng.choice((1, 1, 1, 2)), channels
    elif grouping < 0.25 and channels % 4 == 0:
        groups = rng.choice((2, 4))
        outputs = groups * rng.choice((1, 5, 8, 24))
    kernel = rng.choice([(1, 1), (3, 3), (3, 3), (5, 5), (7, 7), (4, 4), (1, 3), (4, 1), (2, 9)])
    stride, dilation = (
        (rng.choice((1, 1, 2, 3)), rng.choice((1, 1, 2, 4))),
        rng.choice((1, 1, 1, 2)),
    )
    padding = tuple(rng.randint(0, side // 2 + 1) for side in kernel)
    room = rng.choice((1, 12, 12, 12, 70 if channels * outputs < 2000 else 20))
    sides = [(side - 1) * dilation + rng.randint(1, room) for side in kernel]
    image = np.random.default_rng(seed).integers(0, 256, (*sides, channels), np.uint8)
    if extreme := rng.random() < 0.25:
        image[image > 3] = 255
    builder = GraphBuilder(image.shape)
    source = levels(builder, *random_width(rng))
    geometry: dict[str, Any] = {
        "kernel": kernel,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
    }
    result = random_conv(rng, builder, source, image, outputs, groups, extreme, **geometry)
    if (ending := rng.random()) < 0.3:
        other = random_conv(rng, builder, source, image, outputs, groups, False, **geometry)
        kind, divisor = rng.choice(
            [(g.IntegerSum, 401), (g.IntegerSum, 7), (g.IntegerProduct, 801)]
        )
        factors = (
            (rng.randint(1, 9), 1) if kind is g.IntegerProduct else (divisor // 2, divisor // 3)
        )
        fields: dict[str, Any] = {
            "zeros": (result.zero, other.zero),
            "factors": factors,
            "divisor": divisor,
        }
        result = builder.add(kind, result, other, **g.level_fields(*random_width(rng)), **fields)
    elif ending < 0.45:
        side, margins = rng.choice((2, 3)), ((1, 1), (rng.randint(0, 1), 1))
        if min(builder.shapes[result.name][:2]) > 1:
            window: dict[str, Any] = {
                "kernel": (side, side),
                "stride": (2, rng.choice((1, 2))),
                "margins": margins,
            }
            result = builder.same_type(g.MaxPool, result, **window)
    return builder.finish(result), image


def compared(processor: Processor, seeds: range, threads: int = 1) -> dict[str, Any]:
    """The seeds of the layers that differ, and the count of those whose results are not flat."""
    different, varied = [], 0
    for seed in seeds:
        graph, image = random_layer(seed)
        expected = run_reference(graph, image)
        actual = BitsEngine(write_bits(graph), processor, threads).run(image)
        different += [] if np.array_equal(actual, expected) else [seed]
        varied += int(expected.min() < expected.max())
    return {"layers": len(seeds), "varied": varied, "different": different}


if __name__ == "__main__":
    best = processor_named("")
    print(json.dumps({"instructions": best.name} | compared(best, range(int(sys.argv[1])))))
