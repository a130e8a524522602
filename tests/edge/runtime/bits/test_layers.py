"""Each integer layer equals the reference, with the code for every processor that can run here."""

from dataclasses import replace

import pytest

from benchmarks.bits.random_layers import compared
from bitlens.edge.runtime.bits import sums
from bitlens.edge.runtime.bits.compiling import optimised
from bitlens.edge.runtime.bits.processors import PROCESSORS, runnable_here
from bitlens.edge.runtime.bits.vectors import I8, I16, I32, Code, vector, written

SEEDS = range(120)


def assert_layers_are_equal(processor, seeds, threads=1):
    outcome = compared(processor, seeds, threads)
    assert outcome["different"] == []
    assert outcome["varied"] > 0.8 * len(seeds)


@pytest.mark.parametrize("name", runnable_here())
def test_random_layers_equal_the_reference(name):
    assert_layers_are_equal(runnable_here()[name], SEEDS)


def test_threads_that_share_a_layer_give_the_same(monkeypatch):
    monkeypatch.setattr("bitlens.edge.runtime.bits.convolving._LEAST_SHARED_MACS", 0)
    assert_layers_are_equal(next(iter(runnable_here().values())), range(200, 260), threads=3)


def in_halves(real):
    """AVX-512's instructions from AVX2's, and the dot product as its makers define it."""
    wide, narrow = PROCESSORS["avx512"], PROCESSORS["avx2"]
    halved = {getattr(wide, x): getattr(narrow, x) for x in ("lookup", "byte_pairs", "word_pairs")}

    def intrinsic(code, name, result, *values):
        if "vpdpbusd" in name:
            total, levels, weights = values
            products = levels.as_bits_of(I8).to(I16) * weights.as_bits_of(I8).to(I16, signed=True)
            for place in range(4):
                total += products[place::4].to(I32, signed=True)
            return total
        if name not in halved:
            return real(code, name, result, *values)
        kind = vector(result.element, result.count // 2)
        low = real(code, halved[name], kind, *(x[: x.count // 2] for x in values))
        high = real(code, halved[name], kind, *(x[x.count // 2 :] for x in values))
        return low.shuffled(range(result.count), high)

    return intrinsic


@pytest.mark.skipif("avx2" not in runnable_here(), reason="the stand-ins are made of AVX2")
@pytest.mark.parametrize("name", ["avx512-dot", "avx512", "avx2-dot"])
def test_other_x86_processors_layouts_hold_with_stand_ins_for_their_instructions(name, monkeypatch):
    monkeypatch.setattr(Code, "intrinsic", in_halves(Code.intrinsic))
    here = runnable_here()["avx2"]
    stand_in = replace(PROCESSORS[name], features=here.features, cpu=here.cpu, triple=here.triple)
    assert_layers_are_equal(stand_in, range(300, 350))


@pytest.mark.parametrize(
    ("name", "kind", "instruction"),
    [
        ("avx512-dot", sums.Dots, "vpdpbusd\t%zmm"),
        ("avx512", sums.NarrowPairs, "vpmaddubsw\t%zmm"),
        ("avx512", sums.Lookup, "vpshufb\t%zmm"),
        ("avx2-dot", sums.Dots, "vpdpbusd\t%ymm"),
        ("neon-dot", sums.Dots, "sdot\t"),
        ("neon", sums.NarrowProducts, "smlal\t"),
        ("neon", sums.Lookup, "tbl\t"),
    ],
)
def test_each_processor_gets_its_own_instructions(name, kind, instruction):
    method = kind(PROCESSORS[name], 4 if "neon" in name else 2, kind is sums.Lookup)
    module, machine = optimised(method.processor, written(sums.multiply, method))
    assert instruction in machine.emit_assembly(module)
