"""The digit network, and how it learns."""

import cmath
import math
from random import Random

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from bitlens.edge.digits.cells import FEATURES, NOT_A_DIGIT, SIDE, make_cell
from bitlens.edge.digits.distortion import distort
from bitlens.edge.digits.samples import Samples
from bitlens.quant.layers import ConvBlock, Head, Join
from bitlens.quant.quantizers import Bits
from bitlens.quant.synthesis.camera import noise_like
from bitlens.quant.synthesis.characters import COMMON_CHINESE
from bitlens.quant.synthesis.strokes import FORMS
from bitlens.quant.synthesis.typefaces import latin_fonts
from bitlens.quant.tasks.digits.shapes import Shapes, bent, by_hand, fonts_with, printed, stray_mark
from bitlens.quant.trainer import Predict

DIGIT_SHAPE = (SIDE, SIDE, 1)
_BATCH_SIZE = 128
_PENNED_SIDE = 44
_CLUTTER_SHARE, _PENNED_SHARE, _OTHER_SHARE = 0.05, 0.45, 0.14
_UNLIKE_DIGITS = "ACEFHKMNPRUVWXYacdefhkmnprtuvwx"


class DigitNetwork(nn.Module):
    """Gives the features that the SVM reads, and then the logits that taught them."""

    def __init__(self, bits: Bits) -> None:
        super().__init__()
        outer = bits.at_least(6, 8)
        self.features = nn.Sequential(
            ConvBlock(1, 32, outer, kernel=5, stride=2),
            ConvBlock(32, 48, bits),
            ConvBlock(48, 64, bits, stride=2),
            ConvBlock(64, 64, bits),
            ConvBlock(64, 96, bits, stride=2),
            nn.Dropout(0.15),
            ConvBlock(96, FEATURES, bits.at_least(1, 8), kernel=4, padding=0),
        )
        self.head, self.join = Head(FEATURES, NOT_A_DIGIT + 1, outer), Join()

    def forward(self, cells: Tensor) -> Tensor:
        features = self.features(cells)
        return self.join(features, self.head(features))


class DigitTask:
    def __init__(self, training: Samples, validation: Samples, hands: Shapes | None) -> None:
        """With `hands`, it also learns other pens and habits, and what letters look like."""
        self._training, self._validation, self._hands = training, validation, hands

    def batch(self, rng: Random) -> tuple[np.ndarray, ...]:
        cells, labels = zip(*(self._sample(rng) for _ in range(_BATCH_SIZE)), strict=True)
        return np.stack(cells)[..., None], np.array(labels)

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        return functional.cross_entropy(_logits(outputs), targets[0], label_smoothing=0.02)

    def validate(self, predict: Predict) -> dict[str, float]:
        if not self._validation:
            return {}
        read = _logits(predict(self._validation.cells[..., None])).argmax(1).numpy()
        return {"softmax": float(np.mean(read == self._validation.labels))}

    def _sample(self, rng: Random) -> tuple[np.ndarray, int]:
        if rng.random() < _CLUTTER_SHARE:
            return distort(rng, self._clutter(rng)), NOT_A_DIGIT
        index = rng.randrange(len(self._training))
        cell, label = self._training.cells[index], self._training.labels[index]
        if self._hands and rng.random() < _PENNED_SHARE:
            cell, label = _penned_digit(rng, self._hands)
        else:
            cell = distort(rng, cell)
        if self._hands and rng.random() < _OTHER_SHARE:
            return _other_writing(rng, cell, label), NOT_A_DIGIT
        if rng.random() < 0.12:  # what is left of a ruled line, or the gap where it was
            y, start = rng.randrange(4, SIDE - 3), rng.randrange(2, SIDE // 2)
            shade = rng.choice((0, rng.randint(40, 160)))
            cv2.line(cell, (start, y), (start + rng.randint(4, 18), y), shade)
        return cell, label

    def _clutter(self, rng: Random) -> np.ndarray:
        """Two digits that touch, a dash, or a blot."""
        ink = np.zeros((SIDE, 3 * SIDE), np.uint8)
        if (lot := rng.random()) < 0.65:
            left = 2
            for _ in range(2):
                cell = rng.choice(self._training.cells)
                x, _, width, _ = cv2.boundingRect(cell)
                area = ink[:, left : left + width]
                np.maximum(area, cell[:, x : x + width], out=area)
                left += max(0, width - rng.randint(0, 2))
        elif lot < 0.85:
            cv2.line(ink, (2, 14), (26, rng.randint(6, 22)), 255, rng.randint(1, 5))
        else:
            axes = (rng.randint(7, 12), rng.randint(7, 12))
            cv2.ellipse(ink, (14, 14), axes, rng.uniform(0, 180), 0, 360, 255, -1)
        return make_cell(ink)


def penned_samples(rng: Random, hands: Shapes, count: int) -> Samples:
    cells, labels = zip(*(_penned_digit(rng, hands) for _ in range(count)), strict=True)
    return Samples(np.stack(cells), np.array(labels), np.full(count, "generated", object))


def _penned_digit(rng: Random, hands: Shapes) -> tuple[np.ndarray, int]:
    points, label = hands.digit(rng)
    if rng.random() < 0.06:
        points = printed(str(label), rng.choice(latin_fonts()), False)
    points = bent(rng, points, label, tails=0.4)
    if rng.random() < 0.2:  # a bit of a neighbour that touches it
        other = hands.digit(rng)[0]
        side, depth = rng.choice((-1, 1)), rng.uniform(0.03, 0.15)
        beyond = side * other.real - (side * other.real).min()
        bit = side * (beyond + (side * points.real).max() - depth / 2) + 1j * other.imag
        points = np.hstack([points, bit[beyond < depth]])
    return _penned(rng, points), label


def _penned(rng: Random, points: np.ndarray) -> np.ndarray:
    """A cell of a shape, in some pen and at some slant."""
    across = points.real * math.exp(rng.gauss(-0.08, 0.2)) - rng.gauss(0.03, 0.16) * points.imag
    points = (across + 1j * points.imag) * cmath.exp(1j * rng.gauss(0, 0.1))
    places = np.stack([points.imag, points.real])
    places -= places.min(axis=1, keepdims=True)
    ink: np.ndarray = np.zeros((_PENNED_SIDE + 16,) * 2, np.uint8)
    ink[(*(places * _PENNED_SIDE / max(places.max(), 0.5) + 8).astype(int),)] = 255
    pen = cv2.getStructuringElement(
        cv2.MORPH_ELLIPSE, (rng.choice((1, 2, 2, 3, 3, 4, 5, 6, 7)),) * 2
    )
    ink = cv2.GaussianBlur(cv2.dilate(ink, pen), (3, 3), rng.uniform(0.3, 0.9))
    if rng.random() < 0.5:
        ink = cv2.multiply(ink, noise_like(rng, ink, rng.choice((1.5, 4))), scale=1 / 200)
    return make_cell(cv2.threshold(ink, ink.max() // 6, 0, cv2.THRESH_TOZERO)[1])


def _other_writing(rng: Random, cell: np.ndarray, label: int) -> np.ndarray:
    """A letter or a stray mark, or a turned digit, which shows which way up a page is."""
    if (lot := rng.random()) < 0.45 and label not in (0, 1):
        is_another_digit = label in (2, 5, 6, 8, 9)  # when it is upside down
        return np.rot90(cell, rng.choice((1, 3) if is_another_digit else (1, 2, 2, 2, 3)))
    if lot < 0.55:
        return _penned(rng, stray_mark(rng))
    if (letter := rng.choice(_UNLIKE_DIGITS)) in FORMS and rng.random() < 0.6:
        return _penned(rng, by_hand(rng, rng.choice(FORMS[letter])))
    if rng.random() < 0.1 and (fonts := fonts_with(COMMON_CHINESE[0])):
        return _penned(rng, printed(rng.choice(COMMON_CHINESE[:200]), rng.choice(fonts), False))
    return _penned(rng, printed(letter, rng.choice(latin_fonts()), False))


def _logits(outputs: Tensor) -> Tensor:
    return outputs.flatten(1)[:, FEATURES:]
