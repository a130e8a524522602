"""How the picture network learns: MobileNet names the page that each cell of a scene shows."""

from random import Random

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from bitlens.quant.quantizers import Bits
from bitlens.quant.tasks.classify.mobilenet import MobileNet
from bitlens.quant.tasks.documents.layouts import PAGES
from bitlens.quant.tasks.documents.scenes import NO_PAGE, SceneMaker
from bitlens.quant.trainer import Predict

PICTURE_SHAPE = (192, 256, 3)  # nominal: it takes any multiple of 32
_CELL, _BATCH_SIZE = 32, 16
_EARLY_BLOCKS = 14  # all before the stride reaches a whole cell
_SIZES = ((256, 160), (224, 160), (160, 224), (192, 192))


def build_picture_network(bits: Bits) -> MobileNet:
    return MobileNet(2, 1.0, len(PAGES) + 1, bits, pooled=False)


def freeze_early_layers(network: nn.Module) -> None:
    """For fine-tuning. They keep what real photos taught them, and a step is far quicker."""
    for block in [*network.get_submodule("body").children()][:_EARLY_BLOCKS]:
        block.requires_grad_(False)


class PictureTask:
    def __init__(self, maker: SceneMaker, held_out: SceneMaker) -> None:
        self._maker, self._held_out = maker, _scenes(held_out, Random(0), (224, 160), 192)

    def batch(self, rng: Random) -> tuple[np.ndarray, ...]:
        return _scenes(self._maker, rng, rng.choice(_SIZES), _BATCH_SIZE)

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, targets[0], label_smoothing=0.01)

    def validate(self, predict: Predict) -> dict[str, float]:
        """The share right among cells that show one thing only."""
        images, shares = self._held_out
        truth, pure = shares.argmax(1), shares.max(1) == 1
        right = predict(images).argmax(1).numpy() == truth
        return {
            "pages": float(right[pure & (truth != NO_PAGE)].mean()),
            "others": float(right[pure & (truth == NO_PAGE)].mean()),
        }


def _scenes(
    maker: SceneMaker, rng: Random, size: tuple[int, int], count: int
) -> tuple[np.ndarray, ...]:
    """Pictures, and each class's share of each of their cells."""
    images, pages = map(
        np.stack, zip(*(maker.picture(rng, *size) for _ in range(count)), strict=True)
    )
    cells = pages[:, 4::8, 4::8].reshape(count, 1, size[1] // _CELL, 4, size[0] // _CELL, 4)
    classes = np.arange(len(PAGES) + 1).reshape(-1, 1, 1, 1, 1)
    return images, (cells == classes).mean((3, 5), np.float32)
