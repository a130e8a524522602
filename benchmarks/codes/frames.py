"""Large frames with barcodes laid in them, and the scanner against zxing-cpp on those."""

import string
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

import cv2
import numpy as np
import zxingcpp
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from bitlens import CodeScanner
from bitlens.edge.drawing import FONT_FILE
from bitlens.edge.geometry import image_quad, resample
from bitlens.quant.synthesis.backdrops import filled, photo_piece, random_colour
from bitlens.quant.synthesis.pasting import place
from bitlens.quant.tasks.codes import simulator
from bitlens.quant.tasks.codes.finder.symbols import FAMILIES, random_barcode

Size = tuple[int, int]
Frame = tuple[np.ndarray, list[bytes]]
_TILE, _EM = (480, 360), 48


@dataclass(frozen=True, eq=False)
class Exhibit:
    image: np.ndarray
    payload: bytes
    zooms: tuple[float, ...]  # at which it is laid


def real_exhibit(image: np.ndarray) -> Exhibit:
    return Exhibit(image, zxingcpp.read_barcodes(image)[0].bytes, (0.6, 1, 1, 1.5, 2.5, 4))


def generated_exhibits(rng: Random, count: int) -> Iterator[Exhibit]:
    """Each family in turn, with modules of 1 to 20 pixels."""
    for index in range(count):
        symbol = np.array(random_barcode(rng, [*FAMILIES][index % len(FAMILIES)]).to_image(scale=2))
        image = cv2.cvtColor(np.pad(symbol, 8, constant_values=255), cv2.COLOR_GRAY2BGR)
        for code in zxingcpp.read_barcodes(image)[:1]:
            yield Exhibit(image, code.bytes, (0.5, 0.8, 1, 1.3, 1.5, 2, 3, 5, 10))


def backdrop(rng: Random, photos: list[np.ndarray], size: Size, kind: int) -> np.ndarray:
    """By `kind`: an enlarged photo, photos at their own size, a page of text, or a screen."""
    (width, height), kind = size, kind % 4
    if kind == 0:
        return photo_piece(rng, rng.choice(photos), width, height, 1)
    frame = filled(width, height, (255, 255, 255))
    if kind == 2:
        _write(rng, frame[60:-60, 80:-80])
        return frame
    for top in range(0, height, _TILE[1]):
        for left in range(0, width, _TILE[0]):
            tile = frame[top : top + _TILE[1], left : left + _TILE[0]]
            if kind == 1 or rng.random() < 0.25:
                tile[:] = photo_piece(rng, rng.choice(photos), *_TILE, 1)
            else:
                cv2.rectangle(tile, (4, 4), (_TILE[0] - 4, 36), random_colour(rng), -1)
                _write(rng, tile[44:, 12:-12], most_em=20)
    return frame


def _write(rng: Random, area: np.ndarray, most_em: int = 40) -> None:
    em, script = rng.randint(12, most_em), rng.randrange(2)
    lines = [_line(2 * x + script) for x in range(8)]
    lines = [resample(x, x.shape[1] * em // _EM, em) for x in lines]
    for top in range(0, len(area) - em, em * 3 // 2):
        line = np.roll(rng.choice(lines), rng.randrange(1000), axis=1)
        line = np.tile(line, (1, area.shape[1] // line.shape[1] + 1))[:, : area.shape[1]]
        area[top : top + em] = cv2.cvtColor(255 - line, cv2.COLOR_GRAY2BGR)


@cache
def _line(index: int) -> np.ndarray:
    rng = Random(index)
    hanzi = [chr(x) for x in FT2Font(str(FONT_FILE)).get_charmap() if 0x4E00 <= x < 0xA000]
    letters, size = hanzi if index % 2 else [*string.ascii_lowercase, *"     "], 0.9 * _EM
    font = ImageFont.truetype(FONT_FILE, size) if index % 2 else ImageFont.load_default(size)
    line, words = Image.new("L", (40 * _EM, _EM)), "".join(rng.choices(letters, k=120))
    ImageDraw.Draw(line).text((0, _EM / 2), words, 255, font, anchor="lm")
    return np.array(line)


def laid(rng: Random, frame: np.ndarray, exhibits: Iterable[Exhibit], share: float) -> Frame:
    """Each is level or turned, and may be inverted or faint. None is more than `share` of the
    frame, and one that finds no room is left out. A quarter of the frames meet a camera."""
    (height, width), taken, payloads = frame.shape[:2], list[np.ndarray](), []
    for exhibit in exhibits:
        image, lot = exhibit.image, rng.random()
        most = share * min(height / image.shape[0], width / image.shape[1])
        zoom = min(rng.choice(exhibit.zooms), most)
        how = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=how)
        if lot < 0.3:
            image = 255 - image if lot < 0.15 else image // 5 + rng.randrange(40, 200)
        turn = rng.choice((0, 0, 90, rng.gauss(0, 8), rng.uniform(0, 360)))
        shape = cv2.transform(image_quad(image)[None], cv2.getRotationMatrix2D((0, 0), turn, 1))[0]
        if (quad := place(rng, shape, width - 2, height - 2, taken)) is None:
            continue
        if turn % 90:
            simulator.hang(frame, cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), quad)
        else:
            (left, top), image = quad.min(axis=0).astype(int), np.rot90(image, int(turn) // 90)
            frame[top : top + len(image), left : left + image.shape[1]] = image
        taken.append(quad)
        payloads.append(exhibit.payload)
    if rng.random() < 0.25:
        frame = simulator.photograph(rng, frame, np.zeros(2), rng.uniform(0.4, 1))
    return frame, payloads


def compare(scanner: CodeScanner, frames: Iterable[Frame]) -> dict[str, Any]:
    """The two take turns on each frame, and their times are the processor's."""
    readers: dict[str, Callable[[np.ndarray], list[bytes]]] = {
        "bitlens": lambda image: [x.payload for x in scanner.read(image)],
        "zxing": lambda image: [x.bytes for x in zxingcpp.read_barcodes(image)],
    }
    totals, counts = {name: Counter[str]() for name in readers}, Counter[str]()
    seconds = dict.fromkeys(readers, 0.0)
    for image, payloads in frames:
        if not counts:
            scanner.read(image)  # the engine's first run is slow
        counts.update(frames=1, codes=len(payloads))
        right = {}
        for name in sorted(readers, reverse=counts["frames"] % 2 == 0):
            started = time.process_time()
            read = Counter(readers[name](image))
            seconds[name] += time.process_time() - started
            right[name] = read & Counter(payloads)
            totals[name].update(right=right[name].total(), wrong=(read - right[name]).total())
        counts.update(only_zxing=(right["zxing"] - right["bitlens"]).total())
    times = {name: {"ms": 1000 * x / counts["frames"]} for name, x in seconds.items()}
    return dict(counts) | {name: dict(totals[name]) | times[name] for name in readers}
