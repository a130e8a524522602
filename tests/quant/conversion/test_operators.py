"""Each operator keeps its meaning, in float and between rounded layers, in every format."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from bitlens import BitlensError, Network
from bitlens.edge.runtime.engines import open_engine
from bitlens.edge.runtime.model import Model
from bitlens.export import graph
from bitlens.export.checking import export_graph
from bitlens.export.folder import read_graphs
from bitlens.export.formats.onnx_kernels import can_overflow
from bitlens.export.formats.tflite_writer import write_tflite
from bitlens.export.reference import run_reference
from bitlens.quant import quantize, save
from bitlens.quant.conversion.fitted_layers import LearntActivation
from bitlens.quant.conversion.fitting.ranges import choose_range
from bitlens.quant.conversion.operators.building import Builder
from bitlens.quant.conversion.operators.in_integers import RoundedMean
from bitlens.quant.conversion.operators.reductions import Mean

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IMAGES = torch.randn(12, 3, 9, 10, generator=torch.Generator().manual_seed(0))


def assigned(x):
    y = x.sigmoid()
    y[..., :2] = y[..., :2] * 2 - 0.5
    y[:, 1] = x[:, 0]
    return y


def shuffled(x):
    """As the first ShuffleNetV2 does it."""
    pairs = x.reshape(len(x) * 4, 2, 90).permute(1, 0, 2).reshape(2, -1, 4, 9, 10)
    return torch.cat([pairs[0], pairs[1].relu()], 1)


class InSteps(nn.Module):
    """Columns as the steps of a sequence, with the steps first."""

    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(8, 5)

    def forward(self, x):
        steps = x.mean(2).permute(2, 0, 1).contiguous()
        logits = self.dense(steps.view(-1, 8)).view(10, len(x), 5)
        return (logits + steps[..., :5]).log_softmax(2).transpose(0, 1)


# Each takes N × 8 × 9 × 10.
FAMILIES = {
    "slices": lambda: [
        lambda x: x.chunk(2, 1)[1] + x.split([3, 4, 1], 1)[1],
        lambda x: x[:, 2:5, ::2, 1:] * x[:, :1, :5, :-1],
        lambda x: x[:, 3] - x.unbind(1)[0].flip(2),
        lambda x: x[:, [5, 0, 0]],
        lambda x: torch.cat([x[:, :, :2], x.relu()], 2),
        lambda x: torch.cat([x, x.relu()[..., 3:]], -1),
        lambda x: torch.stack([x, x.relu()], 2)[:, :, 1:, 2:7],
        lambda x: torch.cat([x, torch.linspace(-1, 1, 10).expand(len(x), 2, 9, 10)], 1),
    ],
    "assignment": lambda: [assigned, nn.BatchNorm2d(8)],
    "definitions": lambda: [
        nn.GLU(1), nn.SELU(), nn.RMSNorm(10), lambda x: x.roll(2, 3), lambda x: x.flatten(2).mT,
        nn.Sequential(nn.Flatten(2), nn.MaxPool1d(2), nn.AvgPool1d(3)),
    ],
    "moves": lambda: [
        lambda x: x.view(-1, 2, 4, 9, 10).transpose(1, 2).reshape(x.shape),
        lambda x: x.permute(0, 2, 3, 1).reshape(len(x), 6, 15, 8),
        lambda x: x.reshape(len(x), 5, 12, 12),
        lambda x: x.flatten(2).softmax(2),
        lambda x: x.view(-1, 2, 4, 9, 10).permute(0, 1, 3, 4, 2) * torch.arange(40).view(10, 4) / 9,
        lambda x: x * x.mean((2, 3), keepdim=True).sigmoid().expand_as(x),
        nn.PixelShuffle(2),
        nn.Sequential(nn.ZeroPad2d((0, 0, 1, 0)), nn.PixelUnshuffle(2), nn.ChannelShuffle(4)),
    ],
    "batch": lambda: [
        shuffled,
        InSteps(),
        lambda x: x.view(-1, 10).relu_().sum(1).view(-1, 8, 9),
        lambda x: torch.cat(x.transpose(0, 1).chunk(2)[::-1]).movedim(1, 0),
        lambda x: x.transpose(0, 2).unbind(0)[3].transpose(0, 1) * 2,
        lambda x: x.unsqueeze(0).tanh()[0],
    ],
    "conditions": lambda: [
        lambda x: torch.where(x > 0, x, 0.2 * x),
        lambda x: torch.where((x.abs() <= 1) & ~(x.flip(1) < -9), x * x, x.abs()),
        lambda x: x * (x >= 0).float() + x.masked_fill(x > 0.5, 0.5),
        lambda x: torch.where(torch.arange(10) % 3 == 0, 0.3, x),
        lambda x: x.where((x > x.flip(2)) | (x > 99), x.flip(2)),
    ],
    "padding": lambda: [
        nn.Conv2d(8, 4, (2, 4), padding="same"),
        nn.Conv2d(8, 4, 3, padding=2, padding_mode="reflect"),
        nn.Conv2d(8, 4, (3, 1), dilation=(2, 1), padding=(2, 0)),
        lambda x: F.pad(x, (1, -2, 0, 3, 2, 1)),
        lambda x: F.pad(x, (1, 2, 0, 1), "replicate"),
        lambda x: F.pad(x, (1, 0), value=0.7),
        lambda x: F.max_pool2d(F.pad(x, (0, 1, 1, 1), value=-torch.inf), 3, 2),
    ],
    "pooling": lambda: [
        nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, ceil_mode=True), nn.MaxPool3d((1, 3, 3), (2, 1, 2)),
        nn.AvgPool2d(2), nn.AvgPool2d(3, 2, 1, ceil_mode=True),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d((2, 4)),
        nn.AdaptiveAvgPool2d(1), nn.AdaptiveMaxPool2d(1),
    ],
    "enlarging": lambda: [
        nn.ConvTranspose2d(8, 3, 2, 2), nn.ConvTranspose2d(8, 4, 4, 2, 1, groups=2),
        nn.ConvTranspose2d(8, 2, 3, (2, 1), 1, (1, 0)), nn.Upsample((13, 7)),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Upsample((12, 7), mode="bilinear", align_corners=True),
    ],
    "curves": lambda: [
        nn.GELU(), nn.GELU("tanh"), nn.PReLU(8), nn.Mish(), nn.ELU(0.7), nn.Softplus(2), nn.SiLU(),
        nn.Hardswish(), lambda x: x.clamp(-0.2, 0.5), lambda x: (x / 3).exp() - (x.abs() + 1).log(),
    ],
    "norms": lambda: [
        nn.GroupNorm(2, 8), nn.LayerNorm(10), nn.LayerNorm((8, 9, 10)),
        nn.InstanceNorm2d(8, affine=True), lambda x: F.normalize(x, dim=1),
        lambda x: F.layer_norm(x.permute(0, 2, 3, 1), [8]).permute(0, 3, 1, 2),
    ],
    "rows": lambda: [
        nn.Sequential(nn.Linear(10, 6), nn.GELU(), nn.Linear(6, 3)),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(8, 3, 5, 2, 1), nn.BatchNorm1d(3)),
    ],
    "arithmetic": lambda: [
        lambda x: x.mean(2) + x.sum(2) / 9 - x.amax(2) * x.min(2).values,
        lambda x: x / (x.pow(2).mean((1, 2, 3), keepdim=True) + 1).sqrt(),
        lambda x: 2 / (1 + x**2) - x.std(1, keepdim=True),
        lambda x: torch.max(x, -0.5 * x.flip(1)),
        lambda x: torch.add(x, x.minimum(torch.linspace(-1, 1, 10)), alpha=0.3),
        lambda x: x.view(-1, 2, 4, 9, 10).softmax(2).sum(3),
        lambda x: x + x.mean((2, 3), keepdim=True),
    ],
}  # fmt: skip


class Branches(nn.Module):
    """Each branch is one result, directly or through a last layer."""

    def __init__(self, branches, ends_in_layers):
        super().__init__()
        self.stem, self.branches = nn.Conv2d(3, 8, 1), branches
        self.layers = nn.ModuleList(x for x in branches if isinstance(x, nn.Module))
        self.stem.weight.data *= torch.logspace(-0.3, 0.5, 8).view(-1, 1, 1, 1)
        for parameter in self.layers.parameters():
            parameter.data += torch.randn_like(parameter) / 10
        sizes = [branch(self.stem(IMAGES))[0].numel() for branch in branches]
        self.ends = nn.ModuleList(
            nn.Linear(x, 9) if ends_in_layers else nn.Identity() for x in sizes
        )
        self.ends_in_layers = ends_in_layers

    def forward(self, images):
        results = [branch(features) for features in [self.stem(images)] for branch in self.branches]
        results = [x.flatten(1) if self.ends_in_layers else x for x in results]
        return [end(x) for end, x in zip(self.ends, results, strict=True)]


@pytest.mark.parametrize("bits", ["float", "w8a8"])
@pytest.mark.parametrize("family", FAMILIES)
def test_it_keeps_its_meaning(family, bits, tmp_path):
    torch.manual_seed(0)
    module = Branches(FAMILIES[family](), ends_in_layers=bits != "float").eval()
    small = quantize(module, IMAGES, bits)
    save(small, tmp_path)
    export_graph(read_graphs(Model(tmp_path))["network"], "qdq")
    images = small.steps["input"](IMAGES[:3])
    with torch.no_grad():
        originals, expected = module(images), small(images)
    for branch, (original, rounded) in enumerate(zip(originals, expected, strict=True)):
        assert (rounded - original).std() < (1e-4 if bits == "float" else 0.06) * original.std(), (
            branch
        )
    for engine in ("onnx", "tflite"):
        outputs = Network(tmp_path, engine).run(images)
        for branch, (output, rounded) in enumerate(zip(outputs, expected, strict=True)):
            np.testing.assert_allclose(output, rounded, 1e-3, 2e-3, err_msg=f"{engine} {branch}")


class Gated(nn.Module):
    """A residual sum, a gate, pooling and a join."""

    def __init__(self, activation):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, 1, 1), nn.Conv2d(8, 8, 3, 1, 1)
        self.third, self.gate, self.last = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1), nn.Linear(16, 4)
        self.activation = activation

    def forward(self, x):
        x = self.activation(self.second(self.activation(self.first(x))))
        x = x * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        x = self.activation(self.third(x) + x)
        x = torch.cat([F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1)], 1)
        return self.last(x.mean((2, 3)))


@pytest.mark.parametrize("activation", [F.relu, F.silu, F.hardswish])
def test_only_curves_leave_the_integers_and_they_get_k_bits(activation, tmp_path, engine):
    torch.manual_seed(0)
    save(small := quantize(Gated(activation).eval(), IMAGES, "w4a3"), tmp_path)
    network = read_graphs(Model(tmp_path))["network"]
    kinds = [type(node) for node in network.nodes]
    assert {graph.IntegerSum, graph.IntegerProduct, graph.IntegerAverage} <= {*kinds}
    assert all(x.bits for x in network.nodes if isinstance(x, graph.Pool | graph.Concatenate))
    assert kinds.count(graph.Dequantize) == (2 if activation is F.relu else 5)
    rounded = [x.bits for x in network.nodes if isinstance(x, graph.Rounding | graph.IntegerConv)]
    assert rounded.count(3) == 2
    expected = small(IMAGES).detach()
    np.testing.assert_allclose(Network(tmp_path, engine).run(IMAGES), expected, atol=1e-5)


@pytest.mark.parametrize("channels", [5, 32])
def test_the_largest_products_of_a_depthwise_layer_do_not_overflow(channels, tmp_path):
    torch.manual_seed(0)
    depthwise = nn.Conv2d(channels, channels, 3, groups=channels)
    nn.init.constant_(depthwise.weight, 0.1)
    module = nn.Sequential(depthwise, nn.ReLU(), nn.Conv2d(channels, 2, 1))
    images = torch.randint(200, 256, (4, channels, 6, 6)) / 255
    save(small := quantize(module, images, "w8a8"), tmp_path)
    np.testing.assert_allclose(Network(tmp_path).run(images), small(images).detach(), atol=1e-5)


@pytest.mark.parametrize("channels", [3, 6, 16])
def test_eight_bit_weights_keep_to_the_fast_kernel_and_do_not_overflow_it(channels, tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(channels, 8, 3), nn.ReLU(), nn.Conv2d(8, 2, 1))
    images = torch.randint(250, 256, (4, channels, 6, 6)) / 255
    small = quantize(module, images, "w8a8").eval()
    small.steps["0_conv2d"].conv.weight.data[:4].fill_(0.01)  # as far as training could move them
    save(small, tmp_path)
    assert not can_overflow(next(read_graphs(Model(tmp_path))["network"].convolutions()), 255)
    np.testing.assert_allclose(Network(tmp_path).run(images), small(images).detach(), atol=1e-5)


@pytest.mark.parametrize("gain", [0.9, 7.5, 30.0082, 37.0907, 88.3])
def test_a_mean_in_far_finer_steps_than_its_source_is_exact_on_tflite(gain):
    sums = np.arange(16 * 255 // max(gain, 4))
    image = ((sums + np.arange(16)[:, None]) // 16).reshape(4, 4, -1).astype(np.uint8)
    (source := LearntActivation(8, False)).span.fill_(gain)
    mean = RoundedMean(Mean(), LearntActivation(8, False), [source], [image.shape[::-1]])
    builder = Builder(image.shape, False)
    network = builder.finish(mean.lower(builder, builder.input))
    actual = open_engine(write_tflite(network), "tflite").run(image)
    np.testing.assert_allclose(actual, run_reference(network, image), atol=1e-6)


@pytest.mark.parametrize("level", range(2, 16))
def test_values_that_are_rounded_again_do_not_lie_on_ties(level):
    values, again = torch.arange(level + 1.0)[:, None], LearntActivation(8, False)
    choose_range(again, values, room=2.5)
    assert (values / again.step % 1 - 0.5).abs().min() > 1e-4


def test_every_parameter_is_still_trained():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.gamma = nn.Parameter(torch.ones(4))
            self.body = nn.Sequential(
                nn.ConvTranspose2d(3, 4, 2, 2), nn.GroupNorm(2, 4), nn.PReLU(), nn.LayerNorm(20)
            )

        def forward(self, x):
            return self.body(x) * self.gamma.view(1, -1, 1, 1)

    small = quantize(Scaled(), IMAGES).train()
    (small(IMAGES) * torch.randn(4, 18, 20)).sum().backward()
    assert sum(x.grad is not None and bool(x.grad.any()) for x in small.parameters()) == 8


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv2d(3, 2, 1), function

    def forward(self, x):
        return self.function(self.conv(x))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "cannot trace the module: what its code does depends"),
        (lambda x: x.view(-1, 10).relu().sum(1), "sum: in a result, the batch must have an"),
        (lambda x: x.view(3, -1), "convert view: it must keep the batch's inputs apart$"),
        (lambda x: x.transpose(0, 1).softmax(1), "softmax: it must keep the batch's inputs apart"),
        (lambda x: x.transpose(0, 1) + x, "add: it must keep the batch's inputs apart"),
        (lambda x: x.transpose(0, 1).flip(1), "flip: only with the batch's axis first"),
        (lambda x: x.transpose(0, 1) * torch.arange(len(x)).view(-1, 1, 1), "alike for the whole"),
        (lambda x: x > 0, "gt: a result must be in float"),
        (lambda x: x.masked_fill(x > 0, -torch.inf), "masked_fill: only among finite numbers"),
        (lambda x: torch.where(x > 0, x.log(), x), "its trace computes something else"),
        (lambda x: x / x.shape[0], "the size of the batch"),
        (lambda x: torch.nn.functional.softplus(x, 1, 1), "threshold of 10 or more"),
        (lambda x: x - x.mean(0), "mean: not along the batch's axis"),
        (lambda x: x.flip(0), "flip: not along the batch's axis"),
        (lambda x: x.max(1).indices, "max: not for its indices"),
        (lambda x: x + torch.randn(10), "randn: the result would be random"),
        (lambda x: (x, torch.ones(3)), "does not depend on the input"),
        (lambda x: (x, "name"), "only tensors, not str"),
        (lambda x: x[0, 0, 0, 0, 0], "fails on the example"),
    ],
)
def test_what_would_export_wrongly_is_refused(function, message):
    with pytest.raises(BitlensError, match=message):
        quantize(Function(function), IMAGES)


def test_a_refusal_names_each_operator_once():
    layers = [x for _ in range(20) for x in (nn.Conv2d(3, 3, 1), nn.Softshrink())]
    module = nn.Sequential(*layers, nn.MaxPool2d(2, dilation=2), nn.Upsample(9, mode="bicubic"))
    with pytest.raises(BitlensError) as caught:
        quantize(module, IMAGES)
    assert str(caught.value) == (
        "cannot convert Softshrink in 1, 3, 5 and 17 more; MaxPool2d in 40: not with dilation; "
        "Upsample in 41"
    )
    with pytest.raises(BitlensError, match=r"^.{20,60}TorchScript.{20,120}$"):
        quantize(torch.jit.trace(module, IMAGES), IMAGES)


def test_results_keep_their_structure_in_torch_and_are_a_tuple_on_engines(tmp_path):
    module = Function(lambda x: {"map": x, "rest": (x.mean((2, 3)), None, [x[:, 0]])})
    save(small := quantize(module, IMAGES, "w8a8"), tmp_path)
    results, network = small(IMAGES), Network(tmp_path)
    assert results["rest"][1] is None and results["rest"][2][0].shape == (12, 9, 10)
    assert network.output_shape == ((2, 9, 10), (2,), (9, 10))
    assert [x.shape for x in network.run(IMAGES[:0])] == [(0, 2, 9, 10), (0, 2), (0, 9, 10)]


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_result_may_have_its_batch_on_another_axis(is_alone, tmp_path):
    def steps(x):
        logits = x.mean(2).permute(2, 0, 1).log_softmax(2)
        return logits if is_alone else (x, logits)

    save(small := quantize(module := Function(steps), IMAGES, "w8a8"), tmp_path)
    expected, *others = (
        run(IMAGES[:3]) if is_alone else run(IMAGES[:3])[1]
        for run in (
            module.requires_grad_(False),
            small.requires_grad_(False),
            Network(tmp_path).run,
        )
    )
    for actual in others:
        assert actual.shape == (10, 3, 2)
        np.testing.assert_allclose(actual, expected, atol=0.02)
