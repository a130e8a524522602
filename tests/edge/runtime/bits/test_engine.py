"""The bits engine as users meet it."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

from bitlens.edge.errors import EngineError, InputError, ModelError
from bitlens.edge.pipelines import as_record, example_for, open_pipeline
from bitlens.edge.runtime.bits import compiling, endings
from bitlens.edge.runtime.bits.plan import read_plan
from bitlens.edge.runtime.bits.processors import processor_named
from bitlens.edge.runtime.engines import open_engine
from bitlens.edge.runtime.model import Model, shipped_models
from bitlens.export.checking import export_graph
from bitlens.export.folder import read_graphs
from bitlens.export.graph import IntegerConv
from bitlens.export.reference import run_reference
from helpers import EXAMPLE, EXAMPLE_TEXT

WITH_NETWORKS = [name for name in shipped_models() if Model(name).metadata.networks]


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_every_shipped_model_reads_what_it_reads_on_the_onnx_engine(name):
    picture = example_for(Model(name))
    expected, actual = (open_pipeline(name, x).read(picture) for x in ("onnx", "bits"))
    assert expected and len(actual) == len(expected)
    for ours, theirs in zip(map(as_record, actual), map(as_record, expected), strict=True):
        assert ours.pop("confidence", 1) == pytest.approx(theirs.pop("confidence", 1), abs=0.01)
        assert np.allclose(ours.pop("corners", 0), theirs.pop("corners", 0), atol=0.5)
        assert ours == theirs


@pytest.mark.parametrize("name", WITH_NETWORKS)
def test_the_shipped_plans_are_those_of_the_shipped_graphs(name):
    for network, graph in read_graphs(model := Model(name)).items():
        assert model.read(f"{network}.bits") == export_graph(graph, "bits")


def test_new_sizes_compile_nothing_and_give_what_onnx_gives(monkeypatch):
    bits, onnx = (Model("tiny").engine("finder", x, 1) for x in ("bits", "onnx"))
    monkeypatch.setattr(compiling, "_address", None)
    for size in ((16, 16), (17, 332), (700, 900), (40, 20), (16, 16)):
        image = noise(*size, 6)[::-1, :, ::2]
        np.testing.assert_allclose(bits.run(image), onnx.run(image), atol=1e-4)


def test_an_odd_width_that_the_onnx_file_cannot_take_gives_the_reference():
    model, image = Model("tiny"), noise(17, 333, 3)
    expected = run_reference(read_graphs(model)["finder"], image)
    np.testing.assert_allclose(model.engine("finder", "bits", 1).run(image), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(64, 64, 1), (64, 64), (2, 2, 3), (0, 64, 3)])
def test_an_input_that_does_not_fit_is_refused(shape):
    with pytest.raises(InputError, match="cannot take an input of"):
        Model("tiny").engine("finder", "bits", 1).run(noise(*shape))


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_share_an_engine(threads):
    engine = Model("tiny").engine("finder", "bits", threads)
    images = [noise(64 + 60 * x, 600 - 16 * x, 3) for x in range(12)]
    alone = [*map(engine.run, images)]
    with ThreadPoolExecutor(4) as pool:
        together = [*pool.map(engine.run, images * 8)]
    assert all(map(np.array_equal, together, alone * 8))


def test_an_engine_with_threads_outlives_a_fork_interrupts_and_the_main_thread():
    program = """
import multiprocessing, numpy, signal, threading
from bitlens.edge.runtime.model import Model
engine, image = Model("tiny").engine("finder", "bits", 2), numpy.ones((1200, 1200, 3), "u1")
expected = engine.run(image)
def is_right():
    return (engine.run(image) == expected).all()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(is_right).get(100))
signal.signal(signal.SIGALRM, signal.default_int_handler)
for turn in range(30):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002 + turn / 5000)
        while True:
            engine.run(image)
    except KeyboardInterrupt:
        pass
threading.Thread(target=lambda: print(threading.main_thread().join() or is_right())).start()"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"True"] * 2


def test_other_threads_go_on_while_it_runs():
    engine, image = Model("plates").engine("finder", "bits", 1), noise(3000, 3000, 3)
    walk, is_inside = engine._walk, [False]

    def watched(*arguments):
        is_inside[0] = True
        walk(*arguments)
        is_inside[0] = False

    engine._walk, interval = watched, sys.getswitchinterval()
    sys.setswitchinterval(100)  # a thread now gives way only where it releases the GIL
    try:
        (worker := threading.Thread(target=engine.run, args=[image])).start()
        while worker.is_alive() and not is_inside[0]:
            time.sleep(0.001)
        assert is_inside[0]
    finally:
        sys.setswitchinterval(interval)
        worker.join()


def test_narrow_weights_stay_packed():
    graph = read_graphs(model := Model("tiny"))["reader"]
    bits = sum(
        x.weights.size * (x.weight_bits if x.weight_bits <= 2 else 8) for x in graph.convolutions()
    )
    engine = model.engine("reader", "bits", 1)
    assert bits / 8 <= engine.weight_bytes < 1.15 * bits / 8


def test_a_plan_joins_residual_sums_to_their_convolutions():
    steps = [*read_plan(Model("documents").read("picture.bits")).steps()]
    assert [type(step[0]) for step in steps if len(step) == 2] == [IntegerConv] * 10


def test_plans_and_instructions_that_it_cannot_run_are_named():
    with pytest.raises(ModelError, match="format 2, but this bitlens reads 1"):
        open_engine(msgspec.msgpack.encode({"format": 2}), "bits")
    with pytest.raises(ModelError, match="not a plan"):
        open_engine(Model("tiny").read("finder.onnx"), "bits")
    with pytest.raises(EngineError, match=r"no bits:mmx on this processor: it has .*portable"):
        open_pipeline("tiny", "bits:mmx")


def test_a_later_start_needs_neither_numba_nor_onnxruntime():
    program = f"""
import sys
from bitlens import PlateReader
(plate,) = PlateReader("tiny", "bits").read({str(EXAMPLE)!r})
print(plate.text == {EXAMPLE_TEXT!r}, "numba" in sys.modules, "onnxruntime" in sys.modules)"""
    open_pipeline("tiny", "bits")
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"True"] + 2 * [
        b"False"
    ]


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Asks for a routine as a new process would, and says whether it had to be compiled."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    real, calls = compiling._compiled, []
    monkeypatch.setattr(compiling, "_compiled", lambda *given: calls.append(1) or real(*given))

    def ask(is_product=False):
        calls.clear()
        monkeypatch.setattr(compiling, "_LOADED", {})
        assert compiling.kernel_address(processor_named(""), endings.mix, is_product)
        return bool(calls)

    return ask


@pytest.mark.parametrize("fault", ["cut", "changed", "empty", "another's", "open to all"])
def test_a_damaged_or_foreign_cache_costs_one_compile(fault, compiles, tmp_path):
    assert compiles() and not compiles()
    (path,) = (tmp_path / "bitlens/bits").iterdir()
    assert compiles(is_product=True)
    (other,) = {*path.parent.iterdir()} - {path}
    whole = path.read_bytes()
    changed = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    contents = {
        "cut": whole[:-9],
        "changed": changed,
        "empty": b"",
        "another's": other.read_bytes(),
    }
    path.write_bytes(contents.get(fault, whole))
    path.chmod(0o666 if fault == "open to all" else 0o600)
    assert compiles() and not compiles()


def test_a_cache_that_cannot_be_written_costs_a_compile_each_time(compiles, tmp_path):
    (tmp_path / "bitlens").write_text("a file, where the folder should be")
    assert compiles() and compiles()
