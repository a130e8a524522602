"""The finder network, and how it learns."""

from collections.abc import Iterable
from functools import cache
from random import Random

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from bitlens.edge.codes.heat import CHANNELS
from bitlens.quant.layers import ConvBlock, Head
from bitlens.quant.quantizers import Bits
from bitlens.quant.tasks.codes.finder.collages import IGNORED, CollageMaker, Sample
from bitlens.quant.trainer import Predict

FINDER_SHAPE = (544, 960, 1)  # nominal, for a 1080p frame: it takes any multiple of a cell
_SIDE, _BATCH = 192, 16
_COLLAGES = 14_000  # each is kept, as making one costs more than learning from it
_MISS_WEIGHT = 2  # a miss loses a code, and a false alarm only some time


def finder_network(bits: Bits) -> nn.Sequential:
    """It keeps at least 4 and 8 bits, so that a narrower detector costs a model no barcodes."""
    inner, outer = bits.at_least(4, 8), bits.at_least(6, 8)
    head = Head(32, CHANNELS, outer)
    head.conv.bias.data[:] = -3 / Head.GAIN  # most cells are background
    return nn.Sequential(
        ConvBlock(1, 16, outer, kernel=6, stride=4, padding=1),
        ConvBlock(16, 32, inner, stride=2),
        ConvBlock(32, 32, inner, kernel=1),
        ConvBlock(32, 32, inner, stride=2),
        ConvBlock(32, 32, inner),
        ConvBlock(32, 32, inner),
        head,
    )


class FinderTask:
    def __init__(self, maker: CollageMaker) -> None:
        self._collage = cache(lambda seed: maker.sample(Random(seed), _SIDE))
        self._held_out = _stacked(self._collage(_COLLAGES + x) for x in range(200))

    def batch(self, rng: Random) -> tuple[np.ndarray, ...]:
        seeds = [rng.randrange(_COLLAGES) for _ in range(_BATCH)]
        return _stacked(_turned(rng, *self._collage(seed)) for seed in seeds)

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        (truth,) = targets
        wanted = truth.clamp_min(0)
        losses = functional.binary_cross_entropy_with_logits(outputs, wanted, reduction="none")
        weights = (truth != IGNORED) * (1 + (_MISS_WEIGHT - 1) * wanted)
        return (losses * weights).mean() * CHANNELS * 10

    def validate(self, predict: Predict) -> dict[str, float]:
        """By cell."""
        images, truth = self._held_out
        fired = predict(images).numpy() > 0
        return {
            "recall": float(fired[truth > 0].mean()),
            "precision": float((truth[fired] != 0).sum() / max(1, fired.sum())),
        }


def _stacked(samples: Iterable[Sample]) -> tuple[np.ndarray, ...]:
    return tuple(map(np.stack, zip(*samples, strict=True)))


def _turned(rng: Random, image: np.ndarray, truth: np.ndarray) -> Sample:
    """One of its eight turns and mirrorings."""
    if rng.random() < 0.5:
        image, truth = image.swapaxes(0, 1), truth.swapaxes(1, 2)
    down, across = rng.choice((1, -1)), rng.choice((1, -1))
    return image[::down, ::across], truth[:, ::down, ::across]
