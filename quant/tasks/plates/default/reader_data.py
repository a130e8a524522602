"""The reader's training strips: real plates, rendered ones in real surroundings, and clutter."""

from collections import Counter
from itertools import accumulate
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from bitlens.edge.geometry import UNIT_SQUARE, box_quad, image_quad, quad_size, resample, within
from bitlens.edge.plates.default.strip import cut_strip
from bitlens.edge.plates.styles import Layout, Style
from bitlens.quant.synthesis import camera
from bitlens.quant.synthesis.backdrops import shapes
from bitlens.quant.synthesis.pasting import paste
from bitlens.quant.tasks.plates.dataset import Picture, Split
from bitlens.quant.tasks.plates.default.networks import READER_SHAPE
from bitlens.quant.tasks.plates.default.splicing import Splicer
from bitlens.quant.tasks.plates.rendering.clutter import Clutter
from bitlens.quant.tasks.plates.rendering.covers import (
    UNREADABLE,
    Covers,
    Sight,
    doubt_of,
    fractions_of,
    remainder,
    with_surroundings,
)
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer

_PATCH_SHARE, _CROP_SHARE, _CLUTTER_SHARE = 0.26, 0.14, 0.03  # the rest is rendered
_COVERED_SHARE = 0.22  # of all strips, taken before those shares
_LEAST_SCALE = 0.1  # pixels a millimetre, as the simulated camera sees it
_STRIP_REACH = box_quad(-0.04, -0.03, 1.04, 1.03)  # about what a strip shows of a plate
_MIDDLE = np.array([110, 60], np.float32)


class Sample(NamedTuple):
    strip: np.ndarray
    text: str  # what can be seen of it
    doubt: float = 0.0  # 0 if all of it is in sight, and 1 if a character is not


class _Balanced:
    """Draws rare first characters and lengths more often, or every blurred province would read as
    the commonest one."""

    def __init__(self, pictures: list[Picture]) -> None:
        self.pictures = pictures
        groups = [(x.plates[0].text[0], len(x.plates[0].text)) for x in pictures]
        counts = Counter(groups)
        self._totals = list(accumulate(counts[group] ** -0.3 for group in groups))

    def choose(self, rng: Random) -> Picture:
        return rng.choices(self.pictures, cum_weights=self._totals)[0]


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image


def _misplace(rng: Random, quad: np.ndarray, amount: float, rows: int = 1) -> np.ndarray:
    """Corners as an imperfect finder gives them."""
    amount *= rng.choice((0.5, 1, 1, 1, 1.8))
    left, right = rng.gauss(0, 0.018), rng.gauss(0, 0.018)
    top, bottom = rng.gauss(0, 0.06), rng.gauss(0, 0.06)
    wobble = [(rng.gauss(0, 0.008), rng.gauss(0, 0.035)) for _ in range(4)]
    error = (box_quad(left, top, right, bottom) + np.array(wobble, np.float32)) * amount
    if rng.random() < 0.15:  # a steep plate's taper, misjudged, crowds one end's characters
        error[:, 1] += np.array([-1, 1, -1, 1]) * rng.uniform(-0.1, 0.1)
    # Further inside would cut off characters that the label still has.
    inward = 1 - 2 * UNIT_SQUARE
    error = np.minimum(error * inward, np.array([0.065, 0.2], np.float32)) * inward
    error[:, 1] /= (rows + 1) / 2  # the same in millimetres, on a taller plate
    return within(quad, UNIT_SQUARE + error)


def _loose_box(rng: Random, quad: np.ndarray) -> np.ndarray:
    """A box around a plate that is tilted inside it, as in a crop that a user cut."""
    slope = rng.gauss(0, 0.25)
    rise, fall = max(slope, 0), max(-slope, 0)
    return within(
        quad, np.array([(0, -rise), (1, -fall), (1, 1 + rise), (0, 1 + fall)], np.float32)
    )


def _tight_box(rng: Random) -> np.ndarray:
    """Where a crop of a whole plate ends: at its rim, or just inside it."""
    left, top = rng.uniform(-0.01, 0.045), rng.uniform(-0.05, 0.14)
    return box_quad(left, top, rng.uniform(0.955, 1.01), rng.uniform(0.86, 1.05))


def _middles(box: np.ndarray) -> np.ndarray:
    """Of its four sides."""
    return (box + np.roll(box, 1, axis=0)) / 2


def _cropped(
    image: np.ndarray, quad: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The picture cut down to `kept`, in fractions of the plate, and the plate's corners in it."""
    around = within(quad, kept)
    left, top = around.min(axis=0).clip(0, np.array(image.shape[1::-1]) - 2).round().astype(int)
    right, bottom = np.maximum(around.max(axis=0), (left + 2, top + 2)).round().astype(int)
    return image[top:bottom, left:right], quad - np.array([left, top], np.float32)


class StripMaker:
    def __init__(self, split: Split, renderer: PlateRenderer, clutter: Clutter) -> None:
        self._patches, self._crops = _Balanced(split.patches), _Balanced(split.crops)
        self._splicer = Splicer(renderer.region, split.patches if split.is_small else [])
        self._hosts = split.patches + split.host_patches
        self._renderer, self._clutter, self._region = renderer, clutter, renderer.region
        scenes = split.scenes + split.host_scenes
        self._covers = Covers([x for scene in scenes for x in scene.beside_plates()])

    def sample(self, rng: Random) -> Sample:
        if rng.random() < _COVERED_SHARE:
            return self.covered(rng)
        lot = rng.random()
        if lot < _CLUTTER_SHARE:
            return self._not_a_plate(rng)
        if lot < _CLUTTER_SHARE + _PATCH_SHARE + _CROP_SHARE:
            if self._splicer and rng.random() < 0.6:
                return self._real(rng, self._splicer.sample(rng), False)
            patch_first = lot < _CLUTTER_SHARE + _PATCH_SHARE
            order = (self._patches, self._crops) if patch_first else (self._crops, self._patches)
            for source in order:
                if source.pictures:
                    return self._real(rng, source.choose(rng), source is self._crops)
        return self.rendered(rng)

    def plain(self, picture: Picture) -> Sample:
        """A real plate as it is, for validation."""
        (plate,) = picture.plates
        return Sample(self._strip(picture.image, plate.quad, plate.folding), plate.text)

    def rendered(self, rng: Random, valid_only: bool = False) -> Sample:
        style = self._renderer.random_style(rng)
        text = self._renderer.random_text(rng, style)
        if not valid_only and rng.random() < 0.03:
            text = self._spoil(rng, text)
        image, quad, layout = self._hung(rng, style, text)
        rows = len(self._region.foldings[layout.folding])
        if rows == 1 and rng.random() < 0.06:
            quad = _loose_box(rng, quad)
        image, quad = self._maybe_shaved(rng, *self._photograph(rng, image, quad, severity=1.0))
        strip = self._strip(image, _misplace(rng, quad, 1, rows), layout.folding)
        return Sample(strip, text.replace(" ", ""), float(" " in text))

    def covered(self, rng: Random) -> Sample:
        """A plate behind something, cut by the frame, or that the finder took too little of.

        Some lose only their rim, so that the network learns what matters: the characters.
        """
        image, quad, layout, text = self._plate_to_cover(rng)
        sight, lot = Sight(layout), rng.random()
        apparent = self._covers.add(rng, image, quad, sight) if lot < 0.62 else remainder(rng)
        image, quad = self._photograph(rng, image, quad, severity=0.6)
        if 0.62 <= lot < 0.94:
            is_crop = rng.random() < 0.25
            kept = with_surroundings(apparent, *((0, 0) if is_crop else (0.2, 0.6)))
            # The frame's edge is upright, however the plate leans.
            image, quad = _cropped(image, quad, _middles(kept))
            sight.keep_only(fractions_of(quad, image_quad(image)))
        # A finder may guess the hidden part, or stop where it starts, or anything between.
        guessed = rng.choice((0, 0, 1, 1, rng.random())) if lot < 0.94 else 0
        taken = within(quad, apparent + np.float32(guessed) * (UNIT_SQUARE - apparent))
        rows = self._region.foldings[layout.folding]
        taken = _misplace(rng, taken, 0.8, len(rows))
        sight.keep_only(fractions_of(quad, within(taken, _STRIP_REACH)))
        hidden = sight.hidden_shares()
        seen = "".join(x for x, share in zip(text, hidden, strict=True) if share < UNREADABLE)
        return Sample(self._strip(image, taken, layout.folding), seen, doubt_of(hidden).max())

    def _plate_to_cover(self, rng: Random) -> tuple[np.ndarray, np.ndarray, Layout, str]:
        """The longer of two, since it is a long text that leaves a valid one behind."""
        if self._patches.pictures and rng.random() < 0.5:
            pictures = (self._patches.choose(rng) for _ in range(2))
            picture = max(pictures, key=lambda x: len(x.plates[0].text))
            (plate,) = picture.plates
            layout = self._region.layout_of(plate.text, plate.folding)
            return picture.image.copy(), plate.quad, layout, plate.text
        style = max(
            (self._renderer.random_style(rng) for _ in range(2)), key=lambda x: len(x.pattern)
        )
        text = self._renderer.random_text(rng, style)
        return *self._hung(rng, style, text), text

    def _hung(self, rng: Random, style: Style, text: str) -> tuple[np.ndarray, np.ndarray, Layout]:
        """A rendered plate in a real one's place, with its corners and its layout as drawn."""
        if self._hosts and rng.random() < 0.85:
            host = rng.choice(self._hosts)
            image, place = host.image.copy(), host.plates[0].quad
        else:
            image, place = _grey(shapes(rng, 220, 120)), self._renderer.usual_quad(168) + _MIDDLE
        quad, layout = (
            self._renderer.covering_quad(place, style.layout),
            self._renderer.as_pressed(rng, style),
        )
        paste(image, _grey(self._renderer.draw(rng, style, text, layout)), quad)
        return image, quad, layout

    def _maybe_shaved(
        self, rng: Random, image: np.ndarray, quad: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As in a tight crop. A finder takes the picture's edge for the plate's, or guesses."""
        if rng.random() >= 0.14:
            return image, quad
        image, quad = _cropped(image, quad, kept := _tight_box(rng))
        return image, within(quad, kept) if rng.random() < 0.4 else quad

    def _spoil(self, rng: Random, text: str) -> str:
        """An invalid text, so that the network reads what is there and not what should be."""
        place = rng.choice((0, 0, len(text) - 1, rng.randrange(len(text))))
        symbol = rng.choice((" ", rng.choice(self._region.alphabet)))
        return text[:place] + symbol + text[place + 1 :]

    def _real(self, rng: Random, picture: Picture, is_crop: bool) -> Sample:
        (plate,) = picture.plates
        image, quad = _grey(picture.image), plate.quad
        if rng.random() < 0.15:  # real dark-on-light plates are scarce
            image = cv2.bitwise_not(image)
        if rng.random() < 0.8:
            image, quad = self._photograph(rng, image, quad, severity=0.6)
        if not is_crop:
            image, quad = self._maybe_shaved(rng, image, quad)
        quad = _misplace(rng, quad, 0.8)
        if is_crop and rng.random() < 0.5:  # crops are cut loosely, and the finder cuts tighter
            quad = within(quad, box_quad(0.01, 0.06, 0.99, 0.94))
        return Sample(self._strip(image, quad, plate.folding), plate.text)

    def _not_a_plate(self, rng: Random) -> Sample:
        """Lettering is labelled with what it says, for the grammar to reject. Labelled as empty,
        it would teach the network to drop any character in an unusual typeface."""
        if rng.random() < 0.5:
            image, text = self._clutter.lettering(rng)
            text = "".join(x for x in self._region.shapes_of(text) if x in self._region.alphabet)
            folding = min(self._region.foldings, key=lambda name: len(self._region.foldings[name]))
        else:
            image, text = self._clutter.wordless(rng), ""
            folding = self._renderer.random_style(rng).layout.folding
        image, quad = self._photograph(rng, _grey(image), image_quad(image), severity=0.6)
        return Sample(self._strip(image, _misplace(rng, quad, 1), folding), text)

    def _photograph(
        self, rng: Random, image: np.ndarray, quad: np.ndarray, severity: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The picture through a camera that is further away, and where the plate then is."""
        plate_width = quad_size(quad)[0]
        millimetres = self._region.styles[0].layout.size[0]
        narrowest = millimetres * _LEAST_SCALE / severity**0.4
        width = min(plate_width, camera.log_uniform(rng, narrowest, 190))
        detail = width / millimetres * 10  # pixels across a stroke
        scale = width / plate_width
        size = [max(4, round(side * scale)) for side in image.shape[1::-1]]
        quad = quad * np.array([size[0] / image.shape[1], size[1] / image.shape[0]], np.float32)
        image = resample(image, *size)
        if rng.random() < 0.04:
            self._clutter.stamp(rng, image, quad)
        if rng.random() < 0.45:
            image = camera.light_unevenly(rng, image)
        # The text survives blur of just over half a stroke.
        image = camera.blur(rng, image, rng.random() ** 1.3 * severity * detail * 0.6)
        (light,) = rng.choices((camera.expose, camera.bloom, camera.overexpose), (89, 5, 6))
        image = light(rng, image)
        if rng.random() < 0.2:  # a wider plate has more pixels to average the noise over
            image = camera.starve(rng, image, min(detail, 3.2) / 3)
        return camera.process(rng, image, severity), quad

    def _strip(self, image: np.ndarray, quad: np.ndarray, folding: str) -> np.ndarray:
        return cut_strip(image, quad, self._region.foldings[folding], *READER_SHAPE[:2])
