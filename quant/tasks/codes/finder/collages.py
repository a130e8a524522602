"""The finder's training pictures, and what it should say of each cell."""

import math
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
import zxingcpp

from bitlens.edge.codes import heat
from bitlens.edge.codes.heat import CELL, COARSE_MODULE, FINEST_MODULE, WIDEST_MODULE
from bitlens.edge.codes.labels import CODE
from bitlens.edge.codes.layout import DENSITIES
from bitlens.edge.geometry import box_quad, halve, image_quad, resample, within
from bitlens.quant.synthesis import camera
from bitlens.quant.synthesis.backdrops import varied_backdrop
from bitlens.quant.synthesis.camera import log_uniform
from bitlens.quant.synthesis.pasting import paste, seen_quad
from bitlens.quant.tasks.codes.codes_and_decoys import ASPECTS, make_print, stock_coverage
from bitlens.quant.tasks.codes.finder.surroundings import shaded, surroundings, text
from bitlens.quant.tasks.codes.finder.symbols import modules_of, random_barcode

IGNORED = -1
Sample = tuple[np.ndarray, np.ndarray]
_BARCODES, _PICTURE_CODES = 2000, 160
_PICTURE_SHARE = 0.22
_PICTURE_MODULES = 44  # along a picture code's side, at a middling density
_INSIDE_BORDER = box_quad(0.14, 0.14, 0.86, 0.86)
_LONGEST = 380  # pixels of a barcode that are drawn
_PLAINLY_FINE = 0.7  # a module's width, in pixels
_MASK_CELL = 4  # pixels of a code's mask, along a cell
_LEAST_COVER = 0.25  # of a cell, by the code that it should find


@dataclass(frozen=True, eq=False)
class _Label:
    """A code on its paper."""

    image: np.ndarray
    code: np.ndarray  # its corners, in fractions of the image
    kind: int
    module: float


class CollageMaker:
    def __init__(self, photos: list[np.ndarray]) -> None:
        rng = Random(0)
        self._photos = [cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY) for photo in photos]
        self._barcodes = [_stock_barcode(rng) for _ in range(_BARCODES)]
        self._picture_codes = [_stock_picture_code(rng, photos) for _ in range(_PICTURE_CODES)]

    def sample(self, rng: Random, side: int) -> Sample:
        """The network's input, and each cell's truths: 1, 0 or `IGNORED`."""
        scene = surroundings(rng, self._photos, side)
        truth = np.zeros((heat.CHANNELS, side // CELL, side // CELL), np.float32)
        taken: list[np.ndarray] = []
        finest = WIDEST_MODULE
        for _ in range(rng.choice((0, 0, 1, 2, 3, 4, 5))):
            is_crisp = rng.random() < 0.33  # as in a file: level, at whole pixels of the frame
            is_picture = rng.random() < _PICTURE_SHARE
            label = self._picture_code(rng) if is_picture else self._barcode(rng, is_crisp)
            if (quad := _placed(rng, label.image, side, is_crisp, taken)) is not None:
                paste(scene, label.image, quad)
                _mark(truth, within(quad, label.code), label)
                taken.append(quad)
                finest = min(finest, label.module)
        if rng.random() < 0.7:
            if rng.random() < 0.3:
                scene = camera.light_unevenly(rng, scene)
            scene = camera.blur(rng, scene, min(2, 0.5 * finest) * rng.random() ** 1.5)
            scene = camera.process(rng, scene, 0.25)
        return heat.local_contrast(scene)[:, :, None], truth

    def _picture_code(self, rng: Random) -> _Label:
        image, module = rng.choice(self._picture_codes), log_uniform(rng, 0.95, 1.2 * WIDEST_MODULE)
        side, root = module * _PICTURE_MODULES, rng.choice(ASPECTS) ** 0.5
        image = resample(np.rot90(image, rng.randrange(4)), round(side * root), round(side / root))
        if rng.random() < 0.6:
            gain = log_uniform(rng, 0.3, 1)
            image = cv2.convertScaleAbs(image, alpha=gain, beta=rng.uniform(0, 255 - 255 * gain))
        return _Label(image, box_quad(0, 0, 1, 1), heat.PICTURE_CODE, module)

    def _barcode(self, rng: Random, is_crisp: bool) -> _Label:
        modules, kind = rng.choice(self._barcodes)
        widest = rng.choice((2, 1.3 * WIDEST_MODULE))
        module = log_uniform(rng, FINEST_MODULE * (1 if is_crisp else 1.4), widest)
        scale = round(2 * module) if is_crisp else math.ceil(2 * module)
        module = scale / 2 if is_crisp else module
        modules = modules[: int(_LONGEST / module), : int(_LONGEST / module)]
        height, width = modules.shape
        if kind == heat.LINEAR:
            height = round(min(log_uniform(rng, max(7, 5 / module), 80), 0.9 * width))
        size = width * scale, height * scale
        bars = _styled(rng, cv2.resize(modules, size, interpolation=cv2.INTER_NEAREST), scale, kind)
        across = rng.randint(scale, (14 if kind == heat.LINEAR else 6) * scale)
        across = scale if kind == heat.MATRIX and rng.random() < 0.3 else across
        down = rng.randint(0, 12 * scale) if kind == heat.LINEAR else across
        paper = np.pad(bars, ((down, down), (across, across)), constant_values=255)
        if down > 5 * scale and rng.random() < 0.6:
            paper[scale - down :, across:-across] = text(rng, size[0], down - scale, down - scale)
        code = box_quad(across, down, across + size[0], down + size[1]) / image_quad(paper)[2]
        size = round(paper.shape[1] * module / scale), round(len(paper) * module / scale)
        image = shaded(rng, halve(paper) if is_crisp else resample(paper, *size), 24)
        if rng.random() < 0.5:
            image, code = cv2.transpose(image), code[::-1, ::-1].copy()
        return _Label(image, code, kind, module)


def _stock_barcode(rng: Random) -> tuple[np.ndarray, int]:
    barcode = random_barcode(rng)
    modules = modules_of(barcode)
    if barcode.format == zxingcpp.MaxiCode:
        modules = resample(modules, 60, 58)
    linear = zxingcpp.barcode_formats_list(zxingcpp.BarcodeFormats(zxingcpp.AllLinear))
    if barcode.format in linear:
        return modules[:: rng.choice((1, -1)), :: rng.choice((1, -1))].copy(), heat.LINEAR
    if barcode.format == zxingcpp.DataMatrix and rng.random() < 0.55:  # a long, low one
        strip = np.hstack([modules[-rng.choice((8, 8, 12, 16)) :]] * rng.randint(2, 5))
        modules = np.vstack([np.arange(strip.shape[1], dtype=np.uint8) % 2 * 255, strip[1:]])
    return np.rot90(modules, rng.randrange(4)).copy(), heat.MATRIX


def _stock_picture_code(rng: Random, photos: list[np.ndarray]) -> np.ndarray:
    coverage = stock_coverage(rng.randrange(_PICTURE_CODES))
    picture = varied_backdrop(rng, photos, *coverage.shape[::-1])
    image = make_print(rng, CODE, picture, DENSITIES[0], coverage).image
    return cv2.cvtColor(image, cv2.COLOR_BGRA2GRAY)


def _styled(rng: Random, bars: np.ndarray, scale: int, kind: int) -> np.ndarray:
    """Ink that has spread or shrunk, round dots for modules, or a logo in the middle."""
    (height, width), lot = bars.shape, rng.random()
    if scale >= 3 and lot < 0.2:
        bars = rng.choice((cv2.erode, cv2.dilate))(bars, np.ones((1 + scale // 3,) * 2, np.uint8))
    elif scale >= 4 and lot < 0.3 and kind == heat.MATRIX:
        dot = 255 - 255 * cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (scale, scale))
        bars = cv2.max(bars, np.tile(dot, (height // scale, width // scale)))
    if height == width and rng.random() < 0.15:
        middle = slice(round(0.38 * width), round(0.62 * width))
        bars[middle, middle] = rng.randrange(256)
    return bars


def _placed(
    rng: Random, image: np.ndarray, side: int, is_crisp: bool, taken: list[np.ndarray]
) -> np.ndarray | None:
    """A free place, with its middle in the scene."""
    height, width = image.shape
    shape = image_quad(image) - np.array((width // 2, height // 2), np.float32)
    if not is_crisp:
        turn = rng.choice((0, rng.gauss(0, 6), rng.uniform(0, 360), rng.uniform(0, 360)))
        shape = seen_quad(rng, width, height, turn, rng.choice((0, rng.uniform(0, 45))))
    for _ in range(6):
        quad = shape + np.array([rng.randrange(6, side - 6) for _ in range(2)], np.float32)
        if not any(cv2.intersectConvexConvex(quad, other)[0] for other in taken):
            return quad
    return None


def _mark(truth: np.ndarray, quad: np.ndarray, label: _Label) -> None:
    """The cells that a code only touches, and those of too coarse a code, may say either."""
    cells = truth.shape[1]
    mask = np.zeros((cells * _MASK_CELL,) * 2, np.uint8)

    def cover(corners: np.ndarray, grey: int) -> np.ndarray:
        sixteenths = np.rint(16 * (corners * _MASK_CELL / CELL - 0.5)).astype(np.int32)
        cv2.fillConvexPoly(mask, sixteenths, grey, shift=4)
        return cv2.resize(mask, (cells, cells), interpolation=cv2.INTER_AREA) / 255

    touched = (covered := cover(quad, 255)) > 0
    if label.kind == heat.PICTURE_CODE:
        covered = cover(within(quad, _INSIDE_BORDER), 0)
    is_whole = quad.min() >= 0 and quad.max() <= cells * CELL  # then even a tiny one has a cell
    least_cover = min(_LEAST_COVER, 0.6 * covered.max()) if is_whole else _LEAST_COVER
    wanted = (covered > least_cover) & (label.module <= WIDEST_MODULE)
    of_any, of_coarse = truth[heat.ANY][label.kind], truth[heat.COARSE][label.kind]
    for channel, least, surely in ((of_any, 0, 0), (of_coarse, _PLAINLY_FINE, COARSE_MODULE)):
        if label.module > least:
            channel[touched & (channel == 0)] = IGNORED
        if label.module >= surely:
            channel[wanted] = 1
