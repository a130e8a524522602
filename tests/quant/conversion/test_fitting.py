import copy
import io

import pytest
import torch
from torch import nn

from bitlens import BitlensError
from bitlens.edge.runtime.model import Model
from bitlens.quant import AccuracyWarning, compare, quantize, save
from bitlens.quant.conversion.fitting import reconstruction
from bitlens.quant.layers import Block

pytestmark = pytest.mark.filterwarnings("ignore::bitlens.quant.AccuracyWarning")


def smooth_pictures(count, seed=0):
    coarse = torch.randn(count, 3, 3, 3, generator=torch.Generator().manual_seed(seed))
    return nn.functional.interpolate(coarse, 10, mode="bilinear")


def wide_network():
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(3, 24, 3), nn.ReLU(), nn.Conv2d(24, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3),
        nn.ReLU(), nn.Flatten(), nn.Linear(512, 6),
    )  # fmt: skip
    return module.eval()


def error_of(module, bits, **options):
    small = quantize(module, smooth_pictures(60), bits, **options)
    return compare(module, small, [smooth_pictures(50, seed=1)]).error


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Hardswish])
def test_channels_of_very_unlike_size_all_keep_their_detail(activation):
    torch.manual_seed(0)
    first, depthwise = nn.Conv2d(3, 8, 1, bias=False), nn.Conv2d(8, 8, 3, groups=8, bias=False)
    sizes = torch.tensor([1, 1, 1, 1, 1, 1, 300, 300]).view(-1, 1, 1, 1)
    first.weight.data *= sizes
    depthwise.weight.data /= sizes
    assert (
        error_of(nn.Sequential(first, activation(), depthwise, nn.Conv2d(8, 4, 1)), "w8a8") < 0.03
    )


def test_reconstruction_loses_far_less_than_plain_rounding(monkeypatch):
    reconstructed = error_of(wide_network(), "w3a8")
    monkeypatch.setattr(reconstruction, "_MOST_INPUTS", 0)
    assert reconstructed < 0.6 * error_of(wide_network(), "w3a8")


def test_a_few_spare_bytes_go_to_the_small_layer_that_loses_most():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 96, 3), nn.Conv2d(96, 4, 1)]
    module = nn.Sequential(*layers).eval()

    def widths(bits, **options):
        steps = quantize(module, smooth_pictures(30), bits, **options).steps.values()
        return [x.weight_bits for x in steps if isinstance(x, Block)][1:3]

    assert widths("w4a8") == [8, 4]
    assert widths("w4a8", overrides={"1": "w4a8"}) == [4, 4]
    assert widths("w2a8") == [2, 2]


def test_a_module_that_was_trained_channels_last_is_fitted_as_well():
    module = wide_network().to(memory_format=torch.channels_last)
    assert error_of(module, "w4a8") == pytest.approx(error_of(wide_network(), "w4a8"), rel=0.2)


def test_the_report_names_the_layer_that_loses_most_and_a_ruin_is_a_warning():
    module = wide_network()
    with pytest.warns(AccuracyWarning, match="lose most: 4 "):
        report = quantize(module, smooth_pictures(100), "w8a8", overrides={"4": "w1a1"}).report
    assert (report.inputs, report.is_of_calibration) == (20, False)
    assert report.losses[0][1] > 0.95
    report = quantize(module, smooth_pictures(100), "w8a8").report
    assert report.agreement >= 0.95 and report.error < 0.03 and not report.is_poor


def test_a_size_budget_is_kept_and_its_widths_resume(tmp_path):
    module, images = wide_network(), smooth_pictures(60)
    small = quantize(module, images, "w8a8", max_bytes=19_000, overrides={"0": "w7a8"})
    save(small, tmp_path)
    assert 16_500 < Model(tmp_path).byte_count("onnx") <= 19_000
    first, *others = Model(tmp_path).metadata.networks["network"].weight_bits.split()
    assert first == "7" and len(set(others)) > 1
    resumed = quantize(module, images[:2] * 2, "w8a8")
    resumed.load_state_dict(small.state_dict())
    torch.save(resumed, file := io.BytesIO())
    for other in (
        copy.deepcopy(resumed),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
    ):
        assert torch.equal(other(images), small(images))
    with pytest.raises(BitlensError, match=r"still needs [\d,]+$"):
        quantize(module, images, max_bytes=5000)


def test_a_budget_that_eight_bits_fit_narrows_nothing(tmp_path):
    module, images = wide_network(), smooth_pictures(16)
    save(quantize(module, images, "w8a8"), tmp_path / "plain")
    size = Model(tmp_path / "plain").byte_count("onnx")
    small = quantize(module, images, "w8a8", max_bytes=size + 100)
    assert {x.weight_bits for x in small.modules() if isinstance(x, Block)} == {8}


def test_another_size_is_refused_where_the_copy_would_get_it_wrong():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2, ceil_mode=True), nn.Conv2d(4, 2, 1))
    with pytest.raises(BitlensError, match=r"made for inputs of \(3, 10, 10\)"):
        quantize(module, smooth_pictures(8))(torch.randn(1, 3, 11, 11))
