"""The network that finds digits, and how it learns."""

import math
from random import Random

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from bitlens.edge.digits import finder_map
from bitlens.edge.digits.finder_map import AXIS, CENTRE, HEIGHT, INK, OFFSET, STRIDE
from bitlens.quant.layers import ConvBlock, Head, Join
from bitlens.quant.quantizers import Bits
from bitlens.quant.tasks.digits.sheets import SIDE, Sheet, SheetMaker
from bitlens.quant.trainer import Predict

FINDER_SHAPE = (SIDE, SIDE, 1)  # nominal
_BATCH_SIZE = 16
_CELLS = SIDE // STRIDE
_AXIS = (np.arange(_CELLS, dtype=np.float32) + 0.5) * STRIDE
_GRID = _AXIS + 1j * _AXIS[:, None]


class DigitFinder(nn.Module):
    """Gives the map of `finder_map`. Strokes are seen finely, and their neighbours coarsely."""

    def __init__(self, bits: Bits) -> None:
        super().__init__()
        bits, outer = bits.at_least(4, 4), bits.at_least(6, 8)
        self.fine = nn.Sequential(
            ConvBlock(1, 32, outer, kernel=6, stride=4, padding=1), ConvBlock(32, 32, bits)
        )
        self.coarse = nn.Sequential(
            ConvBlock(32, 48, bits, stride=2),
            *(ConvBlock(48, 48, bits) for _ in range(4)),
            nn.Upsample(scale_factor=2),
        )
        self.join = Join()
        self.mixed = nn.Sequential(
            ConvBlock(80, 32, bits, kernel=1),
            ConvBlock(32, 32, bits.at_least(1, 8)),
            head := Head(32, INK.stop, outer),
        )
        head.conv.bias.data[CENTRE] = head.conv.bias.data[INK] = -3 / Head.GAIN

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.fine(pictures)
        return self.mixed(self.join(fine, self.coarse(fine)))


class FinderTask:
    def __init__(self, maker: SheetMaker) -> None:
        self._maker, rng = maker, Random("held out")
        self._held_out = [maker.sample(rng) for _ in range(200)]

    def batch(self, rng: Random) -> tuple[np.ndarray, ...]:
        sheets = [self._maker.sample(rng) for _ in range(_BATCH_SIZE)]
        return _inputs(sheets), np.stack([_wanted(sheet) for sheet in sheets])

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        given, wanted = outputs.permute(0, 2, 3, 1), targets[0]
        logits, nearness, weights = given[..., CENTRE], wanted[..., CENTRE], wanted[..., -1]
        # The quality focal loss (Li et al., 2020), since nearly every cell is bare paper.
        centres = functional.binary_cross_entropy_with_logits(logits, nearness, reduction="none")
        loss = 6 * (centres * (logits.sigmoid() - nearness).abs()).sum()
        errors = (given[..., : AXIS.stop] - wanted[..., : AXIS.stop]).abs()
        loss = loss + (errors[..., OFFSET].sum(-1) * weights).sum()
        loss = loss + ((2 * errors[..., HEIGHT] + errors[..., AXIS].sum(-1) / 2) * nearness).sum()
        ink = functional.binary_cross_entropy_with_logits(
            given[..., INK], wanted[..., INK], reduction="sum"
        )
        return (loss + 0.25 * ink) / (nearness.sum() + 20)

    def validate(self, predict: Predict) -> dict[str, float]:
        """Well inside the edges of generated sheets."""
        maps = predict(_inputs(self._held_out)).permute(0, 2, 3, 1).numpy()
        recalled, right = [], []
        for sheet, cells in zip(self._held_out, maps, strict=True):
            found = finder_map.centres_in(cells).points
            are_near = np.abs(sheet.centres[:, None] - found) < 0.2 * sheet.height + 1
            recalled += [*are_near.any(axis=1)[_are_inside(sheet.centres)]]
            right += [*are_near.any(axis=0)[_are_inside(found)]]
        return {"recall": float(np.mean(recalled or 0)), "precision": float(np.mean(right or 0))}


def _are_inside(points: np.ndarray) -> np.ndarray:
    return np.maximum(abs(points.real - SIDE / 2), abs(points.imag - SIDE / 2)) < 0.4 * SIDE


def _inputs(sheets: list[Sheet]) -> np.ndarray:
    return np.stack([finder_map.as_input(sheet.image) for sheet in sheets])[..., None]


def _wanted(sheet: Sheet) -> np.ndarray:
    """The map, and then a weight for each cell's offset."""
    cells = np.zeros((_CELLS, _CELLS, INK.stop + 1), np.float32)
    if not len(sheet.centres):
        return cells
    distances = np.abs(_GRID[:, :, None] - sheet.centres)
    spread = max(3.0, 0.15 * sheet.height)
    cells[:, :, CENTRE] = nearness = np.exp(-0.5 * (distances.min(axis=2) / spread) ** 2)
    halves = cv2.dilate(sheet.owners, np.ones((2, 2), np.uint8))[1::2, 1::2]
    quarters = halves.reshape(_CELLS, 2, _CELLS, 2).transpose(0, 2, 1, 3).reshape(_CELLS, _CELLS, 4)
    owners = quarters.max(axis=2)
    chosen = np.where((owners > 0) & (nearness < 0.5), owners - 1, distances.argmin(axis=2))
    offsets, axis = (sheet.centres[chosen] - _GRID) / finder_map.OFFSET_UNIT, sheet.direction**2
    cells[:, :, OFFSET] = np.dstack([offsets.real, offsets.imag])
    cells[:, :, HEIGHT] = math.log(sheet.height / finder_map.USUAL_HEIGHT)
    cells[:, :, AXIS], cells[:, :, INK] = (axis.real, axis.imag), quarters > 0
    cells[:, :, -1] = np.maximum(nearness, 0.35 * (owners > 0))
    return cells
