from dataclasses import replace
from random import Random

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from bitlens.edge.errors import ExportError
from bitlens.edge.runtime.engines import open_engine
from bitlens.export import checking
from bitlens.export.checking import check_export, export_graph
from bitlens.export.formats.onnx_description import read_onnx
from bitlens.export.formats.onnx_kernels import InFours
from bitlens.export.graph import INPUT, Affine, Dequantize, Graph, IntegerConv, Quantize
from bitlens.export.reference import run_reference, trace_reference
from bitlens.quant.conversion.lowering import lower
from bitlens.quant.layers import BiLstm, ConvBlock, Head, Join, Sum, Unroll, as_input
from bitlens.quant.quantizers import Bits

INTEGER = [f"w{k}a{k}" for k in range(1, 9)] + ["w1a2", "w1a3", "w7a8", "w2a8", "w8a2"]
WITH_FLOATS = ["float", "w4a32", "w32a4"]


@pytest.fixture(params=["onnx", "qdq", "tflite", "bits"])
def engine(request):
    return request.param


def random_images(shape, count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def random_network(seed, bits):
    """Odd sizes, strides, groups, pooling and negative gains, with live activations."""
    rng, bits = Random(seed), Bits.parse(bits)
    torch.manual_seed(seed)
    shape = (rng.randint(24, 33), rng.randint(24, 33), rng.choice((1, 3)))
    layers, channels = [], shape[2]
    for depth in range(rng.randint(2, 4)):
        groups = rng.choice([g for g in (1, 1, 2, channels) if channels % g == 0])
        outputs = groups * rng.choice((1, 2)) if groups > 2 else groups * rng.choice((3, 8, 16))
        kernel, stride = (
            rng.choice((1, 3, 3, 4, (1, 3))),
            rng.choice((1, 2, (2, 1))) if depth < 2 else 1,
        )
        layers.append(ConvBlock(channels, outputs, bits, kernel, stride, groups=groups))
        norm, channels = layers[-1].norm, outputs
        norm.weight.data = torch.empty(outputs).uniform_(0.2, 0.6) * torch.randn(outputs).sign()
        norm.bias.data.uniform_(0.3, 0.6)
        norm.momentum = 1.0
        if depth == 0 and rng.random() < 0.4:
            layers.append(nn.MaxPool2d(2))
    network = nn.Sequential(*layers, Head(channels, 5, bits))
    nn.init.normal_(network[-1].conv.weight, std=0.3)
    network(as_input(torch.from_numpy(random_images(shape, 8, seed))))
    return network.eval(), shape


@pytest.mark.parametrize("bits", INTEGER + WITH_FLOATS)
def test_random_networks_give_the_reference_on_each_engine(bits, engine):
    for seed in range(6):
        graph = lower(*random_network(seed, bits))
        running = open_engine(export_graph(graph, engine), engine)
        for image in random_images(graph.input_shape, 2, seed + 100):
            expected = run_reference(graph, image)
            assert expected.std(axis=(0, 1)).max() > 1e-3
            close = np.isclose(running.run(image), expected, atol=1e-4)
            assert close.mean() >= (0.9 if bits == "w32a4" else 1)  # float sums can tip a rounding


@pytest.mark.parametrize("bits", INTEGER)
def test_each_integer_layer_is_what_torch_computes_from_the_same_input(bits):
    for seed in range(4):
        network, shape = random_network(seed, bits)
        graph = lower(network, shape)
        tensors, sources = trace_reference(graph, random_images(shape, 1)[0]), graph.producers()
        blocks = [layer for layer in network if isinstance(layer, ConvBlock)]
        nodes = [node for node in graph.nodes if isinstance(node, IntegerConv)]
        for block, node in zip(blocks, nodes, strict=True):
            source = torch.tensor(tensors[node.inputs[0]] / (2 ** sources[node.inputs[0]].bits - 1))
            with torch.no_grad():
                exact = block.sums(source.float().permute(2, 0, 1)[None])
            exact = exact.clamp(0, 1)[0].permute(1, 2, 0).numpy() * (2**node.bits - 1)
            # Half a level for rounding, and half a unit of the sum for the integer bias.
            assert (np.abs(tensors[node.name] - exact) <= 0.505 + node.multiplier / 2).all()


@pytest.mark.parametrize("bits", ["float", "w4a32"])
def test_float_networks_are_what_torch_computes(bits):
    network, shape = random_network(1, bits)
    images = random_images(shape, 1)
    expected = network(as_input(torch.from_numpy(images)))[0].permute(1, 2, 0).detach()
    np.testing.assert_allclose(run_reference(lower(network, shape), images[0]), expected, atol=1e-4)


class Branches(nn.Module):
    """A residual sum, a dilated layer, a U, and then a recurrent or a pooled ending."""

    def __init__(self, bits, ending):
        super().__init__()
        self.stem, self.ending = ConvBlock(3, 8, bits, stride=2, signed=True), ending
        self.block = nn.Sequential(
            ConvBlock(8, 16, bits, 1),
            ConvBlock(16, 16, bits, groups=16, dilation=2),
            ConvBlock(16, 8, bits, 1, signed=True),
        )
        self.sum, self.join, self.along = Sum(), Join(), Join(along_width=True)
        self.down, self.side = ConvBlock(8, 8, bits, stride=2), ConvBlock(8, 8, bits)
        self.up, self.unroll = nn.Upsample(scale_factor=2), Unroll(8)
        self.last = BiLstm(8, 4) if ending == "lstm" else nn.AdaptiveAvgPool2d(1)
        self.head = Head(8, 5, bits)

    def forward(self, images):
        features = self.stem(images)
        features = self.sum(features, self.block(features))
        small = self.down(features)
        merged = self.join(self.side(features), self.up(small))
        row = self.along(self.unroll(merged), self.unroll(small))
        return self.head(row if self.ending == "row" else self.last(row))


@pytest.mark.parametrize("ending", ["row", "lstm", "average"])
@pytest.mark.parametrize("bits", ["w4a4", "w4a8", "w8a8", "float"])
def test_branching_networks_agree_with_torch_at_any_size(bits, ending, engine):
    torch.manual_seed(0)
    network = Branches(Bits.parse(bits), ending)
    nn.init.normal_(network.head.conv.weight, std=0.3)
    for _ in range(40):  # settles batch norm
        network(as_input(torch.from_numpy(random_images((16, 16, 3), 4))))
    graph = lower(network.eval(), (16, 16, 3), resizable=True)
    running = open_engine(export_graph(graph, engine), engine)
    copy = read_onnx(export_graph(graph, "onnx"))
    for shape in ((16, 16, 3), (8, 24, 3), (16, 16, 3)):
        images = random_images(shape, 1, seed=5)
        trained = network(as_input(torch.from_numpy(images)))[0].permute(1, 2, 0).detach().numpy()
        expected = run_reference(copy, images[0])
        np.testing.assert_allclose(running.run(images[0]), expected, atol=2e-3)
        assert np.abs(expected - trained).mean() < 0.05 * trained.std()


def test_the_largest_sums_do_not_saturate(engine):
    block = ConvBlock(3, 16, Bits(8, 8), padding=0)
    nn.init.ones_(block.conv.weight)
    block.norm.running_var.fill_(100)
    graph = lower(block_network := nn.Sequential(block).eval(), (8, 8, 3))
    white = np.full((1, 8, 8, 3), 255, np.uint8)
    expected = block_network(as_input(torch.from_numpy(white))).mean().item()
    assert 0.5 < expected < 0.9
    assert open_engine(export_graph(graph, engine), engine).run(white[0]) == pytest.approx(
        expected, abs=0.005
    )


@pytest.mark.parametrize(
    ("kernel", "stride", "padding"),
    [(3, 2, 1), (7, 2, 3), (6, 2, 2), (2, 2, 0), (4, 4, 0), (7, 4, 2)],
)
def test_a_first_layer_on_pixels_in_fours_gives_the_reference(kernel, stride, padding):
    block = ConvBlock(3, 8, Bits(6, 8), kernel, stride, padding)
    graph, image = lower(nn.Sequential(block).eval(), (11, 16, 3)), random_images((11, 16, 3), 1)[0]
    assert InFours.suits(graph.nodes[0], graph)
    actual = open_engine(export_graph(graph, "onnx")).run(image)
    np.testing.assert_allclose(actual, run_reference(graph, image), atol=1e-6)


def test_a_channel_with_no_gain_keeps_its_offset(engine):
    block = ConvBlock(1, 2, Bits(4, 4))
    block.norm.weight.data[0], block.norm.bias.data[0] = 0, 0.6
    graph = lower(nn.Sequential(block).eval(), (6, 6, 1))
    result = open_engine(export_graph(graph, engine), engine).run(random_images((6, 6, 1), 1)[0])
    assert result[:, :, 0] == pytest.approx(0.6)


@pytest.mark.parametrize("bits", range(1, 9))
def test_onnx_weights_take_their_bit_width(bits):
    network = nn.Sequential(ConvBlock(3, 64, Bits(bits, 4)), ConvBlock(64, 128, Bits(bits, 4)))
    content = export_graph(lower(network.eval(), (8, 8, 3)), "onnx")
    onnx.checker.check_model(content, full_check=True)
    packed = (3 * 64 + 64 * 128) * 9 * bits / 8
    assert packed < len(content) < packed + 4500


@pytest.mark.parametrize("bits", INTEGER + WITH_FLOATS)
def test_the_graph_can_be_read_back(bits):
    graph = lower(*random_network(3, bits))
    image = random_images(graph.input_shape, 1)[0]
    copy = read_onnx(export_graph(graph, "onnx"))
    np.testing.assert_array_equal(run_reference(copy, image), run_reference(graph, image))


def test_the_self_check_catches_a_wrong_file(engine):
    graph = lower(*random_network(0, "w4a4"))
    first = graph.nodes[0]
    assert first.inputs == (INPUT,)
    other = replace(graph, nodes=(replace(first, bias=first.bias + 100), *graph.nodes[1:]))
    with pytest.raises(ExportError, match="disagrees with the reference"):
        check_export(graph, export_graph(other, engine), engine)


def test_the_self_check_wants_every_probe_right_where_floats_are_rounded(engine, monkeypatch):
    graph = lower(*random_network(0, "w32a4"))
    content = export_graph(graph, engine)
    real, first = open_engine(content, engine), checking.probes(graph)[0]

    class Faulty:
        def run(self, image):
            return real.run(image) + (0 if np.array_equal(image, first) else 999)

    monkeypatch.setattr(
        checking, "open_engine", lambda x, name: Faulty() if x is content else open_engine(x, name)
    )
    with pytest.raises(ExportError, match="on 4 of 5 inputs"):
        check_export(graph, content, engine)


@pytest.mark.parametrize("signed", [False, True])
def test_the_self_check_lets_a_tie_fall_either_way(engine, signed):
    """A gain of 1.5 puts odd levels halfway between two, where a float's last digit decides."""
    nodes = (
        Dequantize(name="values", inputs=(INPUT,), bits=None),
        Affine(
            name="scaled", inputs=("values",), bits=None,
            multiplier=np.float32([1.5]), bias=np.float32([-100 / 255]),
        ),
        Quantize(name="levels", inputs=("scaled",), bits=8, signed=signed),
        Dequantize(name="again", inputs=("levels",), bits=None),
        Quantize(name="coarse", inputs=("again",), bits=8, signed=signed),
        Dequantize(name="result", inputs=("coarse",), bits=None),
    )  # fmt: skip
    graph = Graph((16, 16, 1), nodes)
    image, content = checking.probes(graph)[0], export_graph(graph, engine)
    roundings, actual = checking._Roundings(graph, engine), open_engine(content, engine).run(image)
    assert roundings.explain(image, actual)
    assert not roundings.explain(image, actual + 1 / 255)


@pytest.mark.parametrize("bits", ["w1a2", "w4a8", "w8a8"])
def test_the_qdq_file_keeps_tensorrts_rules(bits):
    graph = lower(Branches(Bits.parse(bits), "row").eval(), (16, 16, 3), resizable=True)
    model = onnx.load_from_string(export_graph(graph, "qdq"))
    onnx.checker.check_model(model, full_check=True)
    constants = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
    makers, quantized = {node.output[0]: node for node in model.graph.node}, 0
    assert [node.op_type for node in model.graph.node if INPUT in node.input] == ["Cast"]
    assert np.uint8 not in [constant.dtype for constant in constants.values()]
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero = (constants[name] for name in node.input[1:])
            assert (scale.dtype, zero.dtype) == (np.float32, np.int8)
            assert (scale > 0).all() and not zero.any()
            assert [(x.name, x.i) for x in node.attribute] == [("axis", 0)] * scale.ndim
        if node.op_type == "Conv" and node.input[1] not in constants:
            assert {makers[name].op_type for name in node.input[:2]} == {"DequantizeLinear"}
            weights = constants[makers[makers[node.input[1]].input[0]].input[0]]
            assert np.abs(weights).max() <= 127 and constants[node.input[2]].dtype == np.float32
            quantized += 1
    assert quantized == sum(isinstance(node, IntegerConv) for node in graph.nodes)


def test_an_input_of_hundreds_of_channels_is_exported_and_checked(engine):
    torch.manual_seed(0)
    bits, image = Bits(4, 4), random_images((1, 1, 784), 1)[0]
    network = nn.Sequential(ConvBlock(784, 16, bits, 1), Head(16, 5, bits)).eval()
    graph = lower(network, image.shape)
    actual = open_engine(export_graph(graph, engine), engine).run(image)
    np.testing.assert_allclose(actual, run_reference(graph, image), atol=1e-4)
