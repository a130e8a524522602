import json
import shutil
from random import Random

import numpy as np
import pytest
import torch

from bitlens import PlateReader
from bitlens.edge.codes.anchors import SHALLOW_MAPS
from bitlens.edge.errors import ModelError
from bitlens.edge.plates.grammar import Grammar
from bitlens.edge.runtime.model import Model
from bitlens.export.checking import export_graph
from bitlens.export.folder import read_graphs
from bitlens.export.graph import INPUT, Dequantize
from bitlens.quant.conversion.lowering import lower
from bitlens.quant.layers import as_input
from bitlens.quant.quantizers import Bits
from bitlens.quant.runs.weights import load_model_weights
from bitlens.quant.tasks.codes.finder.task import finder_network
from bitlens.quant.tasks.codes.task import Ssd
from bitlens.quant.tasks.digits import training as digits
from bitlens.quant.tasks.documents import training as documents
from bitlens.quant.tasks.plates.dataset import Split
from bitlens.quant.tasks.plates.default.networks import networks_of
from bitlens.quant.tasks.plates.default.reader_data import StripMaker
from bitlens.quant.tasks.plates.joint.networks import Joint
from bitlens.quant.tasks.plates.rendering.clutter import Clutter
from helpers import REGION, renderer

SHIPPED = Model()
NETWORKS = {
    "plates": lambda bits: networks_of(Model("plates"), bits),
    "tiny": lambda bits: networks_of(Model("tiny"), bits),
    "europe": lambda bits: networks_of(Model("europe"), bits),
    "joint": lambda bits: Joint(REGION, bits),
    "digits": digits.build_networks,
    "codes": lambda bits: {"detector": Ssd(SHALLOW_MAPS, bits), "finder": finder_network(bits)},
    "documents": documents.build_networks,
}


def shipped_networks(task):
    model = Model(task)
    networks = torch.nn.ModuleDict(NETWORKS[task](Bits.parse(model.metadata.bits)))
    load_model_weights(networks, model)
    return networks.eval()


def structure(graph):
    """Its nodes, but for their numbers and for how often one tensor is turned into floats."""
    places, nodes = {INPUT: INPUT}, []
    for node in graph.nodes:
        inputs = [places[name] for name in node.inputs]
        if isinstance(node, Dequantize):
            places[node.name] = ("floats of", *inputs)
            continue
        places[node.name] = len(nodes)
        fields = {name: getattr(value, "shape", value) for name, value in vars(node).items()}
        nodes.append(fields | {"name": type(node), "inputs": inputs})
    return nodes


def test_the_default_model_is_small_and_four_bit_inside():
    assert SHIPPED.byte_count("onnx") <= 400_000
    for graph in read_graphs(SHIPPED).values():
        assert {conv.weight_bits for conv in [*graph.convolutions()][1:-1]} == {4}


@pytest.mark.parametrize(
    ("name", "kilobytes"),
    [("tiny", 120), ("joint", 2000), ("digits", 400), ("codes", 300), ("documents", 3000)],
)
def test_the_other_models_are_small(name, kilobytes):
    assert 0 < sum(map(Model(name).byte_count, ("onnx", "npz"))) <= 1000 * kilobytes


@pytest.mark.parametrize("task", NETWORKS)
def test_the_shipped_weights_give_the_shipped_networks(task):
    model, networks = Model(task), shipped_networks(task)
    for name, graph in read_graphs(model).items():
        again = lower(networks[name], graph.input_shape, graph.resizable)
        assert structure(again) == structure(graph)
        for ours, shipped in zip(again.convolutions(), graph.convolutions(), strict=True):
            assert (ours.weights == shipped.weights).mean() > 0.999  # tanh differs by processor
            np.testing.assert_allclose(ours.multiplier, shipped.multiplier, rtol=1e-4)
            np.testing.assert_allclose(ours.bias, shipped.bias, 1e-4, 1 if ours.bits else 1e-5)
        assert len(export_graph(graph, "tflite")) == len(model.read(f"{name}.tflite"))


def test_the_trained_reader_and_its_export_read_the_same(engine):
    networks = shipped_networks("plates")
    maker, rng, grammar = (
        StripMaker(Split(), renderer(), Clutter(REGION, [])),
        Random(0),
        Grammar(REGION),
    )
    strips = np.stack([maker.rendered(rng, valid_only=True)[0] for _ in range(200)])
    with torch.no_grad():
        outputs = networks["reader"](as_input(torch.from_numpy(strips))).permute(0, 2, 3, 1).numpy()
    running, compared = SHIPPED.engine("reader", engine, 1), 0
    for strip, output in zip(strips, outputs, strict=True):
        trained, exported = (
            grammar.decode(x.reshape(32, -1)) for x in (output, running.run(strip))
        )
        for text in (text for text, chance in trained.items() if chance > 0.9):
            compared += 1
            assert max(exported, key=exported.get) == text
    assert compared > 100


def edit_metadata(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (shutil.rmtree, "not a model folder"),
        (lambda folder: (folder / "model.json").unlink(), "not a bitlens model"),
        (lambda folder: (folder / "model.json").write_text("{"), r"model\.json: damaged"),
        (lambda folder: (folder / "model.json").write_text("[]"), "not a bitlens model"),
        (lambda folder: edit_metadata(folder, format=2), "format 2"),
        (lambda folder: edit_metadata(folder, task="digits"), "for digits, not for plates"),
        (lambda folder: edit_metadata(folder, networks={}), "damaged"),
        (lambda folder: (folder / "finder.onnx").unlink(), r"finder\.onnx: no such file"),
        (lambda folder: flip_a_bit(folder / "reader.onnx"), r"reader\.onnx: damaged"),
        (lambda folder: flip_a_bit(folder / "region.json"), r"region\.json: damaged"),
    ],
)
def test_a_damaged_or_foreign_model_is_named(tmp_path, harm, message):
    harm(folder := shutil.copytree(SHIPPED.folder, tmp_path / "mine"))
    with pytest.raises(ModelError, match=f"mine.*{message}"):
        PlateReader(folder)
