"""Draws plates of designs that no file describes, for a model that must read any country's.

A style gives only the text, the size and roughly where the text lies. All else is invented.
"""

import colorsys
import itertools
from dataclasses import replace
from random import Random

import cv2
import numpy as np

from bitlens.edge.geometry import box_quad, within
from bitlens.edge.plates.patterns import DASH, MARKS, SEAL
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.styles import Cell, Layout, Style, gaps_of, in_a_row
from bitlens.quant.synthesis.backdrops import filled, random_colour
from bitlens.quant.synthesis.camera import add_noise, log_uniform, noise_like
from bitlens.quant.synthesis.pasting import paste
from bitlens.quant.tasks.plates.rendering.artwork import Colour, emblems, print_line, stamp, stubs
from bitlens.quant.tasks.plates.rendering.dies import Dies
from bitlens.quant.tasks.plates.rendering.glyphs import Glyphs
from bitlens.quant.tasks.plates.rendering.paints import bgr
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer

_SOLID = np.full((4, 4), 255, np.uint8)
_DISC = cv2.circle(np.zeros((33, 33), np.uint8), (16, 16), 16, 255, -1)
_USUAL_WIDTH = 420  # every plate is drawn as if it had this many millimetres
_LEAST_ROOM = 0.17  # of a plate's height, for a line of small print


def renderer_for(region: Region, glyphs: Glyphs, scale: float = 0.5) -> PlateRenderer:
    return (VariedRenderer if region.is_open else PlateRenderer)(region, glyphs, scale)


def _hue(rng: Random, saturation: tuple[float, float], value: tuple[float, float]) -> Colour:
    hue = rng.choice((0.0, 0.0, 0.06, 0.3, 0.62, 0.66, rng.random()))  # blue comes first here
    return colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value))


def _grey(shade: float) -> Colour:
    return (shade,) * 3


class VariedRenderer(PlateRenderer):
    def __init__(self, region: Region, glyphs: Glyphs, scale: float = 0.5) -> None:
        super().__init__(region, glyphs, scale)
        self._dies = Dies(region, glyphs)

    def random_style(self, rng: Random) -> Style:
        style = super().random_style(rng)
        if rng.random() < 0.4:
            colours = [*self.region.colours]
            return replace(style, colour=rng.choice([*colours, *colours[:1] * 2]))
        return style

    def random_text(self, rng: Random, style: Style) -> str:
        repeat_chance, text = rng.choice((0, 0, 0, 0, 0.15, 0.5)), ""
        for place in style.pattern:
            symbols = rng.choices(place, k=1 if len(place) < 4 else 2)
            # An accent must be plain to see before it is believed.
            text += (
                text[-1]
                if text[-1:] and text[-1] in place and rng.random() < repeat_chance
                else (next((x for x in symbols if x.isascii() and rng.random() < 0.8), symbols[0]))
            )
        return text

    def as_pressed(self, rng: Random, style: Style, text: str) -> Layout:
        layout = style.layout
        width, height = layout.size
        bands = layout.bands if rng.random() < 0.8 else ()
        sides = [x for x in bands if x.bottom - x.top > height / 2]
        left = max([0, *(x.right for x in sides if x.left < width / 2)]) + rng.uniform(6, 20)
        right = min([width, *(x.left for x in sides if x.left > width / 2)]) - rng.uniform(6, 20)
        if not sides and rng.random() < 0.15:  # room for a picture at one end
            room = rng.uniform(0.08, 0.2) * width
            left, right = (left + room, right) if rng.random() < 0.7 else (left, right - room)
        tallness, wideness = rng.uniform(0.88, 1.12), log_uniform(rng, 0.78, 1.35)
        rise, spacing = rng.gauss(0, 0.025) * height, log_uniform(rng, 0.1, 0.36)
        narrowest, placed = rng.choice((1, 1, 0.6)), list[tuple[str, Cell]]()
        for (_, y, wide, tall), row in self._rows(rng, style, text):
            wide, new_tall = wide * wideness, min(tall * tallness, height - 12)
            top = min(max(y + rise + (tall - new_tall) / 2, 6), height - 6 - new_tall)
            shares = {"_": rng.uniform(0.3, 0.9), DASH: rng.uniform(0.25, 0.6)}
            shares |= {SEAL: rng.uniform(0.5, 1.2), "1": narrowest, "I": narrowest}
            widths = [wide * shares.get(symbol, 1) for symbol in row]
            cells = in_a_row(widths, spacing * wide, left, right, top, new_tall)
            slack = (cells[0][0] - left) * rng.choice((0, 0, 0, rng.uniform(-1, 1)))
            placed += [(x, (at + slack, *rest)) for x, (at, *rest) in zip(row, cells, strict=True)]  # type: ignore[misc]
        return replace(
            layout,
            cells=tuple(cell for symbol, cell in placed if symbol not in MARKS),
            marks=tuple(pair for pair in placed if pair[0] in MARKS),
            bands=bands,
            gaps=gaps_of(placed),
        )

    def _rows(self, rng: Random, style: Style, text: str) -> list[tuple[Cell, list[str]]]:
        """Each row's widest cell, and its characters and marks. The marks vary."""
        layout, rows = style.layout, []
        items = [*zip(text, layout.cells, strict=True), *layout.marks]
        items.sort(key=lambda item: (item[1][1], item[1][0]))
        for _, group in itertools.groupby(items, lambda item: item[1][1]):
            symbols, cells = zip(*group, strict=True)
            row, lot = [*symbols], rng.random()
            if not (style.is_usual or layout.marks) and lot < 0.55 and len(row) > 1:
                for _ in range(rng.choice((1, 1, 1, 2))):
                    row.insert(rng.randint(1, len(row) - 1), rng.choice(MARKS))
            elif lot < 0.3:
                row = [*"".join(rng.choice((*MARKS, "")) if x in MARKS else x for x in row)]
            rows.append((max(cells, key=lambda cell: cell[2]), row))
        return rows

    def draw(
        self, rng: Random, style: Style, text: str, layout: Layout | None = None
    ) -> np.ndarray:
        layout = layout or self.as_pressed(rng, style, text)
        scale = self._scale * _USUAL_WIDTH / layout.size[0]
        width, height = (round(side * scale) for side in layout.size)
        cells = np.array(layout.cells) * scale
        ground, ink, is_dark = self._paints(rng, style)
        plate = filled(width, height, ground)
        above, below = cells[:, 1].min(), height - (cells[:, 1] + cells[:, 3]).max()
        if rng.random() < (0.5 if layout.aspect < 2.9 else 0.08):
            _add_scenery(rng, plate, is_dark)
        _add_bands(rng, plate, layout, scale)
        if not any(x.bottom - x.top > layout.size[1] / 2 for x in layout.bands):
            _add_side_pictures(rng, plate, cells, ink)
        _add_small_print(rng, plate, above, below, ink)
        coverage = self._coverage(rng, (height, width), cells, text)
        for mark, cell in layout.marks:
            _add_mark(rng, plate, coverage, mark, np.array(cell) * scale, ink)
        if rng.random() < 0.55:
            inset, thickness = rng.randint(0, round(5 * scale)), max(1, round(3 * scale))
            corners = (inset, inset), (width - 1 - inset, height - 1 - inset)
            cv2.rectangle(coverage, *corners, rng.randint(80, 255), thickness)
        if rng.random() < 0.6:
            plate = _embossed(rng, plate, coverage)
        stamp(plate, coverage, (0, 0, width, height), ink)
        _add_fittings(rng, plate, above, below, scale)
        if rng.random() < 0.4:
            plate = add_noise(rng, plate, rng.uniform(3, 22), rng.choice((0.7, 1.5, 4, 10)))
        return plate

    def hang(self, rng: Random, scene: np.ndarray, plate: np.ndarray, quad: np.ndarray) -> None:
        """Often in a recess, or in a holder with a dealer's name below."""
        height, width = plate.shape[:2]
        if rng.random() < 0.55:
            rim, foot = rng.randint(1, width // 22 + 2), rng.choice((0, 0, width // 20))
            shade = rng.choice((rng.randint(5, 60), rng.randint(5, 60), rng.randint(5, 200)))
            holder = filled(width + 2 * rim, height + 2 * rim + foot, _grey(shade))
            holder[rim : rim + height, rim : rim + width] = plate.reshape(height, width, -1)
            if foot:
                print_line(rng, holder, height + rim + 1, foot, 0.8 * width, random_colour(rng))
            ends = rim / width, rim / height
            box = box_quad(-ends[0], -ends[1], 1 + ends[0], 1 + ends[1] + foot / height)
            plate, quad = holder[:, :, 0] if plate.ndim == 2 else holder, within(quad, box)
        paste(scene, np.ascontiguousarray(plate), quad)

    def _paints(self, rng: Random, style: Style) -> tuple[Colour, Colour, bool]:
        paints = self.region.colours[style.colour]
        ground, ink = bgr(paints["ground"][0]), bgr(paints["ink"])
        if is_dark := ground.sum() < ink.sum():
            inks = tuple(ink.tolist()), _grey(rng.uniform(170, 255)), (40, 200, 240)
            return (
                rng.choice((tuple(ground.tolist()), _hue(rng, (0.6, 1), (40, 170)))),
                rng.choice(inks),
                is_dark,
            )
        tint = np.array([rng.gauss(1, 0.04) for _ in range(3)]) * rng.uniform(0.62, 1.07)
        inks = _grey(rng.uniform(5, 60)), _hue(rng, (0.5, 1), (50, 140))
        return tuple((ground * tint).tolist()), rng.choice((inks[0], *inks)), is_dark

    def _coverage(
        self, rng: Random, shape: tuple[int, int], cells: np.ndarray, text: str
    ) -> np.ndarray:
        coverage: np.ndarray = np.zeros(shape, np.uint8)
        widest = cells[:, 2].max()
        for mask, (x, y, wide, tall), symbol in zip(
            self._dies.masks(rng, text), cells.tolist(), text, strict=True
        ):
            if symbol in "1I" and wide < 0.8 * widest:  # its cell is narrower, but not its stroke
                mask = mask[:, mask.shape[1] // 7 : -mask.shape[1] // 7]
            area = coverage[round(y) : round(y) + round(tall), round(x) : round(x + wide)]
            if area.size:
                area[:] = cv2.resize(mask, area.shape[::-1], interpolation=cv2.INTER_AREA)
        if rng.random() < 0.15:  # worn paint
            wear = noise_like(rng, coverage, rng.choice((1.5, 4)))
            wear = cv2.convertScaleAbs(wear, alpha=1.7, beta=20)
            coverage = cv2.multiply(coverage, wear, scale=1 / 255)
        return coverage


def _add_scenery(rng: Random, plate: np.ndarray, is_dark: bool) -> None:
    """Pale pictures behind the text: a sky, a skyline, a bird or a seal."""
    height, width = plate.shape[:2]
    for _ in range(rng.randint(1, 3)):
        colour = _hue(rng, (0.2, 0.8), (20, 130) if is_dark else (150, 255))
        if (lot := rng.random()) < 0.3:
            fade = np.array([[rng.choice((0, 0, 255))] for _ in range(4)], np.uint8)
            stamp(plate, cv2.resize(fade, (width, height)), (0, 0, width, height), colour, 0.8)
        elif lot < 0.55:
            level, roughness = rng.uniform(0.5, 0.9), rng.uniform(0, 0.12)
            tops = [(x / 11, rng.gauss(level, roughness)) for x in range(12)]
            outline = (np.array([*tops, (1, 1), (0, 1)]) * (width, height)).astype(np.int32)
            cv2.fillPoly(plate, [outline], colour, cv2.LINE_AA)
        else:
            side = rng.uniform(0.4, 1) * height
            middle = rng.choice((0.5, rng.random())) * width
            box = middle - side / 2, (height - side) / 2, side, side
            stamp(plate, rng.choice(emblems()), box, colour, rng.uniform(0.4, 1))


def _add_bands(rng: Random, plate: np.ndarray, layout: Layout, scale: float) -> None:
    for *sides, paint in layout.bands:
        left, top, right, bottom = (side * scale for side in sides)
        wide, tall, ink = right - left, bottom - top, _grey(235)
        ground = (bgr(paint) * rng.uniform(0.6, 1.5) + rng.uniform(0, 40)).tolist()
        if rng.random() < 0.2:  # a flag or a shield stands on the bare plate
            ground, ink = rng.choice((None, None, random_colour(rng))), _grey(30)
        if wide < tall and len({cell[1] for cell in layout.cells}) > 1:
            tall /= 2
        if ground:
            stamp(plate, _SOLID, (left, top, wide, tall), ground)
        if wide < tall:
            box = left + 0.12 * wide, top + 0.14 * tall, 0.76 * wide, 0.36 * tall
            stamp(plate, rng.choice(emblems()), box, random_colour(rng), rng.uniform(0.2, 1))
            stamp(plate, rng.choice(stubs()), (box[0], 0.64 * tall, box[2], 0.22 * tall), ink)


def _add_side_pictures(rng: Random, plate: np.ndarray, cells: np.ndarray, ink: Colour) -> None:
    """In the room beside the text: an emblem, or letters too small to be a part of it."""
    top, tall = cells[0, 1], cells[0, 3]
    ends = cells[:, 0].min(), (cells[:, 0] + cells[:, 2]).max()
    for left, right in ((0, ends[0]), (ends[1], plate.shape[1])):
        if (room := right - left - 8) < 0.3 * tall or rng.random() < 0.45:
            continue
        wide = min(room, tall * rng.uniform(0.4, 1.2))
        left, colour = (left + right - wide) / 2, rng.choice((ink, random_colour(rng)))
        if rng.random() < 0.2:
            for level in rng.choice(((0.05, 0.6), (0.6,))):
                box = left, top + level * tall, min(wide, 0.4 * tall), 0.3 * tall
                stamp(plate, rng.choice(stubs()), box, ink)
        else:
            _add_emblem(rng, plate, (left, top, wide, tall), colour)


def _add_emblem(rng: Random, plate: np.ndarray, box: Colour, colour: Colour) -> None:
    x, y, wide, tall = box
    share = rng.uniform(0.35, rng.choice((0.75, 0.75, 1.15)))
    y, tall = y + tall * (1 - share) / 2, tall * share
    stamp(
        plate,
        rng.choice((_SOLID, *rng.choices(emblems(), k=5))),
        (x, y, wide, tall),
        colour,
        rng.uniform(0.5, 1),
    )
    for _ in range(rng.randint(0, 2)):
        inner = x + 0.15 * wide, y + rng.uniform(0.05, 0.3) * tall, 0.7 * wide, 0.65 * tall
        stamp(plate, rng.choice(emblems()), inner, random_colour(rng))


def _add_mark(
    rng: Random, plate: np.ndarray, coverage: np.ndarray, mark: str, cell: np.ndarray, ink: Colour
) -> None:
    x, y, wide, tall = cell.tolist()
    lot = rng.random()
    if mark == DASH or (mark == SEAL and lot < 0.08):
        thick = rng.uniform(0.09, 0.17) * tall
        long = rng.choice((min(thick, wide), wide))
        box = x + (wide - long) / 2, y + (tall - thick) / 2, max(long, 1), max(thick, 1)
        cv2.rectangle(coverage, [*map(round, box)], 255, -1)
    if mark != SEAL and lot > 0.15:
        return
    if mark != SEAL or lot < 0.3:  # two inspection stickers, one above the other
        side = min(wide * rng.uniform(0.8, 1.1), 0.5 * tall)
        for level in rng.choice(((0.25, 0.75), (0.2, 0.8), (0.2,), (0.75,))):
            box = x + (wide - side) / 2, y + level * tall - side / 2, side, side
            stamp(plate, _DISC, box, random_colour(rng))
            stamp(plate, rng.choice(emblems()), box, random_colour(rng), rng.random() * 0.7)
    else:
        _add_emblem(
            rng,
            plate,
            (x, y, wide, tall),
            rng.choice((ink, random_colour(rng), random_colour(rng))),
        )


def _add_small_print(
    rng: Random, plate: np.ndarray, above: float, below: float, ink: Colour
) -> None:
    """A state's name, a slogan, and stickers in the corners."""
    height, width = plate.shape[:2]
    for start, room, chance in ((0, above, 0.92), (height - below, below, 0.7)):
        if room < _LEAST_ROOM * height or rng.random() > chance:
            continue
        tall = room * rng.uniform(0.35, 0.85)
        top, colour = (
            start + (room - tall) * rng.uniform(0.3, 0.8),
            rng.choice((ink, ink, random_colour(rng))),
        )
        if rng.random() < 0.25:  # on a tag of its own
            margin = rng.choice((0, 0.14)) * width
            box = [*map(round, (margin, top - 2, width - 2 * margin, tall + 4))]
            cv2.rectangle(plate, box, colour, thickness := rng.choice((1, 1, -1)))
            colour = _grey(235 if sum(colour) < 400 else 25) if thickness < 0 else colour
        print_line(rng, plate, top, tall, rng.uniform(0.4, 0.75) * width, colour)
        for left in (0.03 * width, 0.84 * width):
            if rng.random() < 0.35:
                box = [left, start + 0.15 * room, 0.13 * width, 0.7 * room]
                stamp(plate, rng.choice((_SOLID, _SOLID, _DISC)), (*box,), random_colour(rng))
                box = [left + 0.02 * width, start + 0.28 * room, 0.09 * width, 0.45 * room]
                stamp(plate, rng.choice(stubs()), (*box,), random_colour(rng))


def _embossed(rng: Random, plate: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    """Raised characters catch the light on one side, and cast a shadow on the other."""
    step = rng.randint(-1, 1), rng.randint(-1, 1)
    relief = cv2.GaussianBlur(coverage, (3, 3), 0)
    for way, strength in ((1, -rng.uniform(0, 0.45)), (-1, rng.uniform(0, 0.3))):
        edge = np.roll(relief, (way * step[0], way * step[1]), (0, 1))
        plate = cv2.addWeighted(plate, 1, cv2.merge([edge] * 3), strength, 0)
    return plate


def _add_fittings(rng: Random, plate: np.ndarray, above: float, below: float, scale: float) -> None:
    """A dealer's frame, which may reach the text, bolts and mud."""
    height, width = plate.shape[:2]
    if rng.random() < (0.45 if above > 1.4 * _LEAST_ROOM * height else 0.15):
        shade = rng.choice((rng.randint(5, 50), rng.randint(5, 50), rng.randint(100, 250)))
        frame, words = _grey(shade), _grey(rng.randint(170, 255) if shade < 100 else 30)
        cv2.rectangle(plate, (0, 0), (width, height), frame, round(scale * rng.uniform(6, 22)) + 1)
        for is_top, room in ((True, above), (False, below)):
            if (deep := room * rng.uniform(0.4, 1)) > 0.1 * height and rng.random() < 0.8:
                margin, top = rng.choice((0, 0.2)) * width, 0 if is_top else height - deep
                stamp(plate, _SOLID, (margin, top, width - 2 * margin, deep + 1), frame)
                print_line(
                    rng, plate, top + 0.15 * deep, 0.7 * deep, 0.85 * width - 2 * margin, words
                )
    side, shade = rng.uniform(6, 16) * scale, _grey(rng.randint(20, 255))
    inset = rng.choice((0.04, 0.21, 0.21, rng.uniform(0.1, 0.35))) * width
    levels = (min(above / 2, 16 * scale), height - min(below / 2, 16 * scale))
    for y in rng.choice((levels, levels, levels[:1], (height / 2,), ())):
        for x in (inset, width - inset):
            stamp(plate, _DISC, (x - side / 2, y - side / 2, side, side), shade)
    for _ in range(rng.randint(1, 6) if rng.random() < 0.12 else 0):
        side = rng.uniform(4, 14) * scale
        box = rng.uniform(0, width), rng.uniform(0, height), side, side
        stamp(plate, rng.choice(emblems()), box, random_colour(rng), rng.uniform(0.4, 1))
