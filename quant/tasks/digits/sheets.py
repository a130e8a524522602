"""Pieces of photos of written sheets, with the place of every digit: the finder's training data."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from bitlens.edge.digits.finder_map import LARGEST, SMALLEST, USUAL_HEIGHT
from bitlens.quant.synthesis import camera
from bitlens.quant.synthesis.backdrops import photo_piece, varied_backdrop
from bitlens.quant.synthesis.typefaces import latin_fonts
from bitlens.quant.tasks.digits.shapes import Shapes, bent, printed, stray_mark, word

SIDE = 128
_FINER = 2  # the ink is drawn at this multiple of the size
_MOST_SHAPES = 60
_OTHER_INK = 255  # among the digits' numbers


@dataclass(frozen=True, eq=False)
class Sheet:
    image: np.ndarray  # grey
    owners: np.ndarray  # at each pixel of a digit's ink, its place in `centres`, from 1
    centres: np.ndarray
    height: float  # of the writing
    direction: complex  # of its rows


class SheetMaker:
    def __init__(self, shapes: Shapes, photos: list[np.ndarray]) -> None:
        self._shapes, self._photos = shapes, photos

    def sample(self, rng: Random) -> Sheet:
        # Most are as a close look shows them: level, of one size, and perhaps upside down.
        height, turn = USUAL_HEIGHT * math.exp(rng.gauss(0, 0.18)), rng.gauss(0, 0.08)
        if rng.random() < 0.42:
            height = camera.log_uniform(rng, SMALLEST, LARGEST)
            turn = rng.choice(
                (rng.gauss(0, 0.2), math.pi / 2 + rng.gauss(0, 0.2), rng.uniform(0, 7))
            )
        direction = cmath.exp(1j * turn) * (-1 if rng.random() < 0.3 else 1)
        is_solid, has_paper = rng.random() < 0.25, rng.random() < 0.76
        laid = (
            self._laid_out(rng, SIDE / height, is_solid)
            if has_paper and rng.random() < 0.96
            else []
        )
        middle = complex(SIDE, SIDE) / 2
        placed = [(middle + points * height * direction, is_digit) for points, is_digit in laid]
        ink, owners, centres = _inked(rng, placed, height, is_solid)
        if has_paper:
            image = _written(rng, _paper(rng, height, direction), ink)
            if rng.random() < 0.4:
                self._add_desk(rng, image, placed, height, direction)
        else:
            image = self._scene(rng)
        return Sheet(_photographed(rng, image, height), owners, centres, height, direction)

    def _laid_out(self, rng: Random, side: float, is_solid: bool) -> list[tuple[np.ndarray, bool]]:
        """Rows of numbers and words about (0, 0), in heights. Each shape may be a digit or not."""
        slant, wide = rng.gauss(0.05, 0.16), math.exp(rng.gauss(-0.04, 0.2))
        unevenness, tails = rng.uniform(0.02, 0.16), rng.choice((0, 0.3, 0.9))
        gap = rng.choice((0.07, 0.14, 0.2, 0.2, 0.3, rng.uniform(0.3, 1.2)))
        words = rng.choice((0, 0, 0, 0.3, 0.3, 1))
        font = rng.choice(latin_fonts()) if rng.random() < (0.4 if is_solid else 0.08) else None
        if font and is_solid:
            slant, unevenness, tails, gap = 0, 0, 0, max(gap, 0.1)
        is_alone, pitch = rng.random() < 0.08, rng.choice((1.35, 1.7, 2.2)) * rng.uniform(1, 1.3)
        reach = 0.62 * side
        laid: list[tuple[np.ndarray, bool]] = []
        y = rng.uniform(-0.45, rng.choice((-0.3, 0.2))) * side - 0.5
        while y < reach - 0.8 and len(laid) < _MOST_SHAPES and not (is_alone and laid):
            x, slope = (
                rng.choice((-reach - rng.random(), rng.uniform(-0.5, 0.1) * side)),
                rng.gauss(0, 0.035),
            )
            x = rng.uniform(-0.3, 0.2) * side if is_alone else x
            while x < reach:
                for points, label in self._token(rng, words, font, is_solid):
                    points = (points - 0.5j) * math.exp(rng.gauss(0, unevenness)) + 0.5j
                    body = points.real * wide - (slant + rng.gauss(0, unevenness / 2)) * points.imag
                    points = bent(rng, points, label, tails)
                    across = points.real * wide - slant * points.imag
                    left, right = body.min(), body.max()
                    level = y + slope * x + rng.gauss(0, unevenness / 2)
                    laid.append((across - left + x + 1j * (points.imag + level), label is not None))
                    x += max(
                        right - left + gap + rng.gauss(0, 0.04 + gap / 4) - abs(slant) / 3, 0.3
                    )
                    if x > reach or is_alone:
                        break
                x += rng.uniform(0.4, 2.5) if rng.random() < 0.6 and not is_alone else side * 2
            y += pitch
        return laid

    def _token(
        self, rng: Random, words: float, font: str | None, is_solid: bool
    ) -> Iterator[tuple[np.ndarray, int | None]]:
        """A word or a number, shape by shape."""
        if rng.random() < words:
            yield from ((points, None) for points in word(rng, is_solid))
            return
        for _ in range(rng.randint(1, 12)):
            points, label = self._shapes.digit(rng, is_solid)
            if rng.random() < 0.04 and not is_solid:
                yield stray_mark(rng), None
            yield printed(str(label), font, is_solid) if font else points, label

    def _scene(self, rng: Random) -> np.ndarray:
        """Twigs, fur and railings look more like writing than any drawn backdrop does."""
        if not self._photos or rng.random() < 0.2:
            return self._desk(rng)
        piece = photo_piece(rng, rng.choice(self._photos), SIDE, SIDE, 0.15)
        piece = cv2.cvtColor(piece, cv2.COLOR_BGR2GRAY)
        return np.ascontiguousarray(np.rot90(piece, rng.randrange(4)))

    def _desk(self, rng: Random) -> np.ndarray:
        if rng.random() < 0.4:  # wood, leather or cloth
            grain: np.ndarray = np.full(
                (rng.choice((SIDE, SIDE, 12)), SIDE), rng.randint(10, 200), np.uint8
            )
            for _ in range(2):
                grain = camera.add_noise(
                    rng, grain, rng.uniform(1, 25), rng.choice((0, 0.7, 1.5, 4))
                )
            grain = cv2.resize(grain, (SIDE, SIDE))
            return grain if rng.random() < 0.5 else cv2.transpose(grain)
        return cv2.cvtColor(varied_backdrop(rng, self._photos, SIDE, SIDE), cv2.COLOR_BGR2GRAY)

    def _add_desk(
        self,
        rng: Random,
        image: np.ndarray,
        placed: list[tuple[np.ndarray, bool]],
        height: float,
        direction: complex,
    ) -> None:
        """Beyond the paper's edges, which may pass just outside the writing."""
        points = np.hstack([[complex(SIDE, SIDE) / 2], *(x[::4] for x, _ in placed)])
        on_paper, desk = np.full((SIDE, SIDE), 255, np.uint8), self._desk(rng)
        for side in rng.sample((1, 1j, -1, -1j), rng.randint(1, 4)):
            outward = direction * side * cmath.exp(1j * rng.gauss(0, 0.06))
            edge = (points / outward).real.max() + rng.uniform(0.1, 1.2) * height
            depth = rng.choice((400, 400, 400, rng.uniform(1, 6)))  # or a sliver, or a pen
            corners = (edge + np.array([-400j, 400j, depth + 400j, depth - 400j])) * outward
            outline = np.stack([corners.real, corners.imag], 1).astype(np.int32)
            cv2.fillConvexPoly(on_paper, outline, 0, cv2.LINE_AA)
        share = on_paper * np.float32(1 / 255)
        image[:] = cv2.blendLinear(image, desk, share, 1 - share)


def _inked(
    rng: Random, placed: list[tuple[np.ndarray, bool]], height: float, is_solid: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ink's coverage, its owners, and the digits' centres."""
    side = SIDE * _FINER
    owners: np.ndarray = np.zeros((side + 2, side + 2), np.uint8)
    centres: list[complex] = []
    for points, is_digit in placed:
        if is_digit:
            centres.append(points.mean())
        places = (points.astype(np.complex64) * _FINER).view(np.float32).clip(-1, side) + 1
        owners[places[1::2].astype(int), places[::2].astype(int)] = (
            len(centres) if is_digit else _OTHER_INK
        )
    pen = height * _FINER * (0 if is_solid else camera.log_uniform(rng, 0.018, 0.15))
    width = max(round(pen), 1 + int(height * _FINER / 45))
    owners = cv2.dilate(
        owners[1:-1, 1:-1],
        cv2.getStructuringElement(
            cv2.MORPH_ELLIPSE if width > 2 else cv2.MORPH_RECT, (width, width)
        ),
    )
    ink = cv2.resize(cv2.compare(owners, 0, cv2.CMP_GT), (SIDE, SIDE), interpolation=cv2.INTER_AREA)  # type: ignore[call-overload]
    owners[owners == _OTHER_INK] = 0
    return (
        ink,
        cv2.dilate(owners, np.ones((2, 2), np.uint8))[1::_FINER, 1::_FINER],
        np.array(centres, np.complex64),
    )


def _paper(rng: Random, height: float, direction: complex) -> np.ndarray:
    """Bare, ruled or squared, or with boxes to write in."""
    shade = rng.randint(130, 255)
    paper = np.full((SIDE, SIDE), shade, np.uint8)
    ways = rng.choice(((), (), (), (), (1,), (1,), (1, 1j), (1j,)))
    pitch = max(5, height * camera.log_uniform(rng, 0.55, 2.6))
    strength = round(shade * (1 - camera.log_uniform(rng, 0.04, 0.55)))
    for way in ways:
        along = direction * way * cmath.exp(1j * rng.gauss(0, 0.04))
        step = pitch if way == 1 or ways[1:] else SIDE * 2
        offsets = np.arange(-SIDE + rng.uniform(0, step), SIDE, step)[:, None]
        ends = complex(SIDE, SIDE) / 2 + (1j * offsets + np.array([-SIDE, SIDE])) * along
        lines = (np.stack([ends.real, ends.imag], 2) * 16).astype(np.int32)
        cv2.polylines(paper, [*lines], False, strength, 1, cv2.LINE_AA, 4)
    return camera.add_noise(rng, paper, rng.random() ** 3 * 9, rng.choice((0.7, 1.5, 4, 10)))


def _written(rng: Random, paper: np.ndarray, ink: np.ndarray) -> np.ndarray:
    if rng.random() < 0.5:  # a ballpoint's line comes and goes
        pressure = camera.noise_like(rng, ink, rng.choice((1.5, 4)))
        ink = cv2.multiply(ink, cv2.convertScaleAbs(pressure, alpha=1.2, beta=50), scale=1 / 255)
    clear = cv2.convertScaleAbs(ink, alpha=-rng.uniform(0.4, 1), beta=255)
    page = cv2.multiply(paper, clear, scale=1 / 255)
    return cv2.bitwise_not(page) if rng.random() < 0.16 else page


def _photographed(rng: Random, image: np.ndarray, height: float) -> np.ndarray:
    if rng.random() < 0.12:  # as in a scan or a drawing
        return image
    if rng.random() < 0.45:
        image = camera.light_unevenly(rng, image)
    image = camera.blur(rng, image, rng.random() ** 2 * min(height / 22, 1.4))
    return camera.process(rng, image, severity=0.5)
