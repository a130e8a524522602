"""llvm-mca's cycles for the inner loops, on processors that are not at hand.

These are estimates from LLVM's tables of instruction timings. They leave out caches, the
preparation of the input and the rounding of the output, and they are no board's figures.
"""

import re
import subprocess

import click
import numpy as np

from benchmarks.figures import print_figures
from bitlens.edge.runtime.bits import sums
from bitlens.edge.runtime.bits.compiling import optimised
from bitlens.edge.runtime.bits.layouts import Layout, lay_out
from bitlens.edge.runtime.bits.processors import PROCESSORS, Processor
from bitlens.edge.runtime.bits.vectors import written
from bitlens.export.graph import IntegerConv, Node, top_weight

_WIDTHS = ((1, 2), (1, 3), (2, 2), (4, 4), (6, 8), (8, 8))
_CHANNELS, _ROUNDS = 64, 50
# LLVM gives the A76 the timings of a much older core. The N1 is the same design, and has its own.
_TIMINGS = {"cortex-a76": "neoverse-n1"}
# The arithmetic of the usual int8 loop, with no loads, and its multiply-accumulates. No real int8
# loop can be faster.
_BARE_INT8 = {
    "neon": (
        [f"{x} v{n}.8h, v30.8b, v31.8b" for x in ("smull", "smlal") for n in range(8)]
        + [f"sadalp v{n + 8}.4s, v{n}.8h" for n in range(8)],
        8 * 16,
    ),
    "neon-dot": ([f"sdot v{n}.4s, v30.16b, v31.16b" for n in range(16)], 16 * 16),
}


def _layout(processor: Processor, weight_bits: int, bits: int) -> Layout:
    """Of a 3 × 3 layer."""
    ones = np.ones(_CHANNELS, np.float32)
    node = IntegerConv(
        name="layer",
        inputs=("levels",),
        bits=bits,
        weights=np.full((_CHANNELS, 3, 3, _CHANNELS), top_weight(weight_bits), np.int8),
        weight_bits=weight_bits,
        multiplier=ones,
        bias=ones,
        stride=(1, 1),
        padding=(1, 1),
        groups=1,
    )
    return lay_out(node, Node(name="levels", inputs=(), bits=bits), _CHANNELS, processor)


def _one_run(layout: Layout) -> tuple[list[str], int]:
    """The code from one widening of the sums to the next, and its multiply-accumulates."""
    method = layout.method
    module, machine = optimised(method.processor, written(sums.multiply, method))
    lines = [line.strip() for line in machine.emit_assembly(module).splitlines()]
    labels = {line[:-1]: place for place, line in enumerate(lines) if line.endswith(":")}
    jumps = ((labels.get(line.split()[-1]), place) for place, line in enumerate(lines) if line)
    loops = [(start, end + 1) for start, end in jumps if start is not None and start < end]
    (start, end), around, *_ = sorted(loops, key=lambda loop: loop[1] - loop[0])
    steps = min(layout.run, len(layout.taps)) if method.is_narrow else 1
    code = lines[start:end] * (steps // method.steps_at_once)
    if method.is_narrow:
        code = lines[around[0] : start] + code + lines[end : around[1]]
    depth = 9 * _CHANNELS // len(layout.taps)
    return [x for x in code if x[0] != "."], steps * depth * method.pixels * method.outputs


def _cycles(program: str, processor: Processor, code: list[str]) -> float:
    model = _TIMINGS.get(processor.cpu, processor.cpu)
    options = f"-mtriple={processor.triple}", f"-mcpu={model}", f"-iterations={_ROUNDS}"
    done = subprocess.run(
        [program, *options], input="\n".join(code), capture_output=True, text=True
    )
    if not (total := re.search(r"Total Cycles:\s+(\d+)", done.stdout)):
        raise click.ClickException(done.stderr)
    return int(total[1]) / _ROUNDS


@click.command()
@click.option("--mca", "program", default="llvm-mca", help="Of LLVM 17 or later.")
def main(program: str) -> None:
    for name, (bare, bare_macs) in _BARE_INT8.items():
        processor = PROCESSORS[name]
        cycles = {"int8": _cycles(program, processor, bare) / bare_macs}
        for weight_bits, bits in _WIDTHS:
            code, macs = _one_run(_layout(processor, weight_bits, bits))
            cycles[f"w{weight_bits}a{bits}"] = _cycles(program, processor, code) / macs
        print_figures(f"bits_estimates/{processor.cpu}", {"cycles_a_mac": cycles})


if __name__ == "__main__":
    main()
