"""The finder's training pictures: collages of scenes at every scale, with plates swapped in."""

import math
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np

from bitlens.edge.geometry import box_quad, crop_around, image_quad, overlap, quad_size, within
from bitlens.edge.plates.default.settings import CLOSE_LOOK_PLATE, LARGEST_PLATE, SMALLEST_PLATE
from bitlens.edge.plates.styles import Layout, Style
from bitlens.quant.synthesis import camera
from bitlens.quant.synthesis.backdrops import filled, random_colour, shapes
from bitlens.quant.synthesis.pasting import paste
from bitlens.quant.tasks.plates.dataset import Picture, Split
from bitlens.quant.tasks.plates.rendering.clutter import Clutter
from bitlens.quant.tasks.plates.rendering.covers import Covers, Sight, remainder, with_surroundings
from bitlens.quant.tasks.plates.rendering.poses import (
    camera_pose,
    flat_pose,
    moved,
    shift,
    warp_onto,
    zoom,
)
from bitlens.quant.tasks.plates.rendering.renderer import PlateRenderer

WIDTH, HEIGHT = 192, 128


@dataclass(frozen=True, eq=False)
class Target:
    """A plate in a collage."""

    quad: np.ndarray
    folding: str
    colour: str | None  # None where it is not known
    text: str
    style: Style | None = None  # of a rendered plate
    exact: bool = True  # whether the corners are the plate's own
    whole: bool = True  # a plate that is cut off counts neither as found nor as false
    grey: bool = False
    hidden: np.ndarray | None = None  # the share of each character that is covered


class CollageMaker:
    _STEEP_SHARE, _COVERED_SHARE = 0.3, 0.08
    # A finder that must refuse every sign passes plates by too. Its reader can tell them apart.
    _HAS_A_READER = True

    def __init__(self, split: Split, renderer: PlateRenderer, clutter: Clutter) -> None:
        self._scenes, self._crops = split.scenes + split.host_scenes, split.crops
        self._renderer, self._clutter = renderer, clutter
        self._covers = Covers([x for scene in self._scenes for x in scene.beside_plates()])

    def sample(self, rng: Random) -> tuple[np.ndarray, list[Target]]:
        canvas, targets = self._background(rng), []
        for left, top, right, bottom in self._tiles(rng):
            tile = canvas[top:bottom, left:right]
            found = self._fill(rng, tile) if rng.random() < 0.85 else []
            for _ in range(rng.choice((0, 0, 1) if found else (0, 1, 1, 2))):
                self._add_clutter(rng, tile, found)
            grey = rng.random() < 0.18
            shot = camera.shift_colours(rng, tile, grey)
            if rng.random() < 0.25:
                shot = camera.light_unevenly(rng, shot)
            shot = (camera.overexpose if rng.random() < 0.03 else camera.expose)(rng, shot)
            if rng.random() < 0.18:
                shot = camera.starve(rng, cv2.convertScaleAbs(shot, alpha=rng.uniform(0.3, 1)), 0.9)
            tile[:] = shot
            origin = np.array([left, top], np.float32)
            targets += [replace(x, quad=x.quad + origin, grey=grey) for x in found]
        canvas = camera.blur(rng, canvas, rng.random() ** 3 * 1.1)
        return camera.process(rng, canvas, severity=0.4), targets

    def _tiles(self, rng: Random) -> list[tuple[int, int, int, int]]:
        cut = rng.randint(56, WIDTH - 56)
        tiles = []
        for left, right in [(0, WIDTH)] if rng.random() < 0.15 else [(0, cut), (cut, WIDTH)]:
            middle = rng.randint(52, HEIGHT - 52)
            rows = [(0, HEIGHT)] if rng.random() < 0.25 else [(0, middle), (middle, HEIGHT)]
            tiles += [(left, top, right, bottom) for top, bottom in rows]
        return tiles

    def _background(self, rng: Random) -> np.ndarray:
        """The part of a photo above or below its plates, in any orientation."""
        if not self._scenes or rng.random() < 0.12:
            return shapes(rng, WIDTH, HEIGHT)
        parts = rng.choice(self._scenes).beside_plates()
        part = parts[rng.random() * (len(parts[0]) + len(parts[1])) > len(parts[0])]
        if len(part) < 16:
            return shapes(rng, WIDTH, HEIGHT)
        degrees = rng.choice((0, 0, 0, 90, 180)) + rng.gauss(0, 10)
        pose = flat_pose(rng, camera.log_uniform(rng, 0.25, 1.6), degrees, 1)
        pose = shift(-rng.random() * part.shape[1], -rng.random() * part.shape[0]) @ pose
        canvas = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        warp_onto(canvas, part, pose, cv2.BORDER_REFLECT)
        return cv2.cvtColor(canvas, cv2.COLOR_BGR2RGB) if rng.random() < 0.3 else canvas

    def _fill(self, rng: Random, tile: np.ndarray) -> list[Target]:
        """Put a car or a bare plate in the tile."""
        scene = rng.choice(self._scenes) if self._scenes and rng.random() < 0.88 else None
        plates = rng.sample(scene.plates, len(scene.plates)) if scene else []
        targets = [Target(plate.quad, plate.folding, plate.colour, plate.text) for plate in plates]
        place = targets[0].quad if targets else self._renderer.usual_quad(88)
        swap = None
        if not (targets and targets[0].text) or rng.random() < 0.5:
            swap, swapped = self._other_plate(rng, place)
            targets[:1] = [swapped]
        is_steep = targets[0].exact and rng.random() < self._STEEP_SHARE
        pose = self._placement(rng, targets[0], tile, is_steep)
        if scene:
            warp_onto(tile, scene.image, pose, cv2.BORDER_TRANSPARENT, targets[0].quad)
        targets = [replace(target, quad=moved(target.quad, pose)) for target in targets]
        if rng.random() < (0.08 if swap is None else 0.25):  # buses and lorries are gaudy
            tile[:] = camera.recolour(rng, tile)
            targets = [x if x.style else replace(x, colour=None) for x in targets]
        if swap is not None and rng.random() < 0.4:  # a bare panel, or it would pass for a sign
            wide, tall = (rng.uniform(0.1, 0.6), rng.uniform(0.2, 1.2))
            panel = within(targets[0].quad, box_quad(-wide, -tall, 1 + wide, 1 + tall))
            paste(tile, filled(8, 8, random_colour(rng)), panel)
        if rng.random() < 0.18:  # a dealer's frame, or a second plate for another territory
            tall, inset = rng.uniform(0.3, 1.5), max(0, rng.uniform(-0.1, 0.15))
            top = rng.choice((1.03, -0.03 - tall))
            beside = within(targets[0].quad, box_quad(inset, top, 1 - inset, top + tall))
            paste(tile, self._clutter.neighbour(rng), beside)
        if swap is not None:
            paste(tile, swap, targets[0].quad)
        if rng.random() < 0.05:  # coloured light
            tile[:] = cv2.transform(tile, np.diag([rng.uniform(0.3, 1.5) for _ in range(3)]))
            targets = [replace(target, colour=None) for target in targets]
        if targets[0].exact and rng.random() < self._COVERED_SHARE:
            targets[0] = self._covered(rng, tile, targets[0])
        elif rng.random() < (0.35 if is_steep else 0.12):
            self._cut_tightly(rng, tile, targets[0].quad)
            del targets[1:]
        bounds = image_quad(tile)
        shares = [overlap(target.quad, bounds) for target in targets]
        return [
            replace(target, whole=share > 0.85 and quad_size(target.quad)[0] >= SMALLEST_PLATE - 2)
            for target, share in zip(targets, shares, strict=True)
            if share > 0.3
        ]

    def _other_plate(self, rng: Random, place: np.ndarray) -> tuple[np.ndarray, Target]:
        """A rendered plate, or a real crop from another camera, to hang at this place."""
        if self._crops and rng.random() < 0.15:
            crop: Picture = rng.choice(self._crops)
            quad = within(place, box_quad(-0.03, -0.08, 1.03, 1.08))
            (real,) = crop.plates
            return crop.image, Target(quad, real.folding, None, real.text, exact=False)
        style = self._renderer.random_style(rng)
        if rng.random() < 0.5:  # real scenes already supply the common styles
            styles = self._renderer.region.styles
            kind = rng.choice([*dict.fromkeys(x.kind for x in styles)])
            style = rng.choice([x for x in styles if x.kind == kind])
        plate = self._renderer.draw(rng, style, text := self._renderer.random_text(rng, style))
        plate = cv2.convertScaleAbs(plate, alpha=rng.uniform(0.4, 1), beta=rng.uniform(0, 45))
        plate = camera.blur(rng, plate, rng.uniform(0, 1.2))
        quad = self._renderer.covering_quad(place, style.layout)
        return plate, Target(quad, style.layout.folding, style.colour, text, style)

    def _layout(self, target: Target) -> Layout:
        if target.style:
            return target.style.layout
        return self._renderer.region.layout_of(target.text, target.folding)

    def _placement(
        self, rng: Random, target: Target, tile: np.ndarray, is_steep: bool
    ) -> np.ndarray:
        """A map that puts the plate in the tile, at a size that the finder must know."""
        room, quad = np.array(tile.shape[1::-1]), target.quad
        width, degrees = self._width_and_turn(rng)
        # Little but its proportions tells a motorcycle's plate from a lorry's, so they stay true.
        if is_steep or len(self._renderer.region.foldings[target.folding]) > 1:
            width = max(width, 2 * SMALLEST_PLATE) if is_steep else width
            aspect = self._layout(target).aspect
            pose = zoom(width) @ camera_pose(rng, quad, aspect, degrees, is_steep)
        else:
            slope = math.degrees(math.atan2(*(quad[1] - quad[0] + quad[2] - quad[3])[::-1]))
            skew = rng.choice((1, 1, 1, 2.2))
            pose = flat_pose(rng, width / quad_size(quad)[0], degrees - slope, skew)
        pose = zoom(min(1.0, (room / np.ptp(moved(quad, pose), axis=0)).min())) @ pose
        posed = moved(quad, pose)
        slack = room - np.ptp(posed, axis=0)
        spot = np.array([min(1, max(0, rng.gauss(0.5, 0.3))) for _ in range(2)])
        return shift(*(slack * spot - posed.min(axis=0))) @ pose

    def _covered(self, rng: Random, tile: np.ndarray, target: Target) -> Target:
        """Behind something, or cut by the frame's edge. Its corners stay those of all of it."""
        sight = Sight(self._layout(target))
        if rng.random() < 0.65:
            self._covers.add(rng, tile, target.quad, sight)
        else:
            kept = with_surroundings(remainder(rng), 0.3, 1.0)
            sight.keep_only(kept)
            inside = np.zeros(tile.shape[:2], np.uint8)
            cv2.fillConvexPoly(inside, within(target.quad, kept).round().astype(np.int32), 1)
            tile[inside == 0] = 0
        return replace(target, hidden=sight.hidden_shares())

    def _width_and_turn(self, rng: Random) -> tuple[float, float]:
        if rng.random() < 0.35:
            width, degrees = CLOSE_LOOK_PLATE * math.exp(rng.gauss(0, 0.15)), rng.gauss(0, 5)
        else:
            width = camera.log_uniform(rng, SMALLEST_PLATE, LARGEST_PLATE * 1.2)
            degrees = rng.gauss(0, rng.choice((4, 10, 20)))
        return min(width, LARGEST_PLATE), degrees

    def _cut_tightly(self, rng: Random, tile: np.ndarray, quad: np.ndarray) -> None:
        """Leave only a box around the plate: a crop, with the padding that the runtime adds."""
        margin = np.ptp(quad, axis=0) * (0.6, 1) * rng.choice((0, 0.1, 0.3))
        start, end = (margin * rng.uniform(-0.2, 1) for _ in range(2))
        area, _ = crop_around(tile, quad + (end - start) / 2, (start + end) / 2)
        kept = area.copy()
        colour = (0, 0, 0) if rng.random() < 0.75 else random_colour(rng)
        cv2.rectangle(tile, (0, 0), tile.shape[1::-1], colour, -1)
        area[:] = kept

    def _add_clutter(self, rng: Random, tile: np.ndarray, targets: list[Target]) -> None:
        piece = self._clutter.piece(rng, is_plain_at_a_glance=self._HAS_A_READER)
        width = camera.log_uniform(rng, 26, 110)
        pose = flat_pose(rng, width / piece.shape[1], rng.gauss(0, 6), skew=1)
        spot = shift(rng.uniform(0, tile.shape[1] - width), rng.uniform(0, tile.shape[0] - 12))
        quad = moved(image_quad(piece), spot @ pose)
        if all(overlap(quad, target.quad) == 0 for target in targets):
            paste(tile, piece, quad)
