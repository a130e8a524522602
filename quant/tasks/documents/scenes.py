"""Generated documents as cameras see them."""

from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from bitlens.edge.documents.text_maps import MAP_STEP
from bitlens.edge.geometry import box_quad, halve, image_quad, resample, warp_matrix, within
from bitlens.quant.synthesis import camera
from bitlens.quant.synthesis.backdrops import filled, photo_piece, random_colour, varied_backdrop
from bitlens.quant.synthesis.pasting import paste, place, seen_quad
from bitlens.quant.synthesis.typefaces import Typefaces
from bitlens.quant.tasks.documents import prose
from bitlens.quant.tasks.documents.layouts import PAGES
from bitlens.quant.tasks.documents.other_papers import OTHER_PAPERS

NO_PAGE = 0
_STOCK = 3000  # sheets that training draws once and then uses again, since drawing is slow
_TEXT_STOCK = 1200


@dataclass(frozen=True, eq=False)
class Paper:
    image: np.ndarray
    maps: np.ndarray  # at half the image's size
    page: int  # its class: see `PAGES`

    @property
    def kind(self) -> str | None:
        return [None, *PAGES.values()][self.page]


def draw_paper(rng: Random, typefaces: Typefaces, genuine: float, look_alike: float = 0) -> Paper:
    """A page of the four kinds, a look-alike with the wrong words, or another paper, by chance."""
    lot, page = rng.random(), rng.choice([*range(1, len(PAGES) + 1), len(PAGES)])
    if lot < genuine:
        sheet = [*PAGES][page - 1](rng, typefaces, str)
    elif lot < genuine + look_alike:
        sheet = [*PAGES][page - 1](rng, typefaces, lambda word: prose.chinese(rng, len(word)))
    else:
        sheet = rng.choice(OTHER_PAPERS)(rng, typefaces)
    if rng.random() < 0.1:  # stamped as a specimen or a copy
        colour = rng.choice(((60, 60, 220), (170, 170, 170)))
        sheet.write(
            rng.uniform(0.2, 0.6), rng.uniform(0.3, 0.8), prose.chinese(rng, 2), 0.13, colour
        )
    return Paper(sheet.image, halve(sheet.maps), page if lot < genuine else NO_PAGE)


def lay_down(rng: Random, scene: np.ndarray, image: np.ndarray, quad: np.ndarray) -> None:
    """Paste a paper, sometimes in a dark sleeve."""
    if rng.random() < 0.25:
        margin, shade = rng.uniform(0.015, 0.07), rng.uniform(0.05, 0.5)
        sleeve = filled(8, 8, tuple(level * shade for level in random_colour(rng)))
        paste(scene, sleeve, within(quad, box_quad(-margin, -margin, 1 + margin, 1 + margin)))
    paste(scene, image, quad)


def photograph(rng: Random, scene: np.ndarray, softness: float) -> np.ndarray:
    scene = camera.shift_colours(rng, scene, grey=rng.random() < 0.08)
    if rng.random() < 0.35:
        scene = camera.light_unevenly(rng, scene)
    if rng.random() < 0.5:
        scene = cv2.addWeighted(scene, 0.4, camera.expose(rng, scene), 0.6, 0)
    return camera.process(rng, camera.blur(rng, scene, rng.random() ** 2 * softness), 0.4)


def _pose(rng: Random, image: np.ndarray, length: float, most_tilt: float) -> np.ndarray:
    turn = rng.choice((0, 0, 0, 90, 180, 270)) + rng.gauss(0, rng.choice((1, 4, 15)))
    width, height = (side * length / max(image.shape[:2]) for side in image.shape[1::-1])
    return seen_quad(rng, width, height, turn, rng.random() ** 1.5 * most_tilt)


def labelled_scene(
    rng: Random, typefaces: Typefaces, photos: list[np.ndarray]
) -> tuple[np.ndarray, dict[str, list[np.ndarray]]]:
    """A phone's picture of up to three papers, and the corners of those of each kind."""
    width, height = rng.choice(((1600, 1200), (1200, 1600), (1280, 960)))
    scene = photo_piece(rng, rng.choice(photos), width, height, 0.6)
    kinds: dict[str, list[np.ndarray]] = {}
    count, taken = rng.choices((0, 1, 2, 3), (5, 57, 28, 10))[0], list[np.ndarray]()
    for _ in range(count):
        paper = draw_paper(rng, typefaces, 0.6 if count == 1 else 0.82, 0.1)
        length = rng.uniform(*((0.5, 0.95) if count == 1 else (0.42, 0.52))) * max(width, height)
        shape = _pose(rng, paper.image, length, 35)
        shape *= min(1, *(0.98 * np.array((width, height)) / np.ptp(shape, axis=0)))
        tries = (place(rng, shape * 0.985**x, width, height, taken) for x in range(12))
        if (quad := next((x for x in tries if x is not None), None)) is not None:
            lay_down(rng, scene, paper.image, quad)
            taken.append(within(quad, box_quad(-0.05, -0.05, 1.05, 1.05)))
            if paper.kind:
                kinds.setdefault(paper.kind, []).append(quad)
    return photograph(rng, scene, 1.5), kinds


def upload_of(rng: Random, paper: np.ndarray, photos: list[np.ndarray]) -> np.ndarray:
    """One paper as people send it: photographed, or scanned to its edges and perhaps shrunk."""
    if rng.random() < 0.3:
        scale = rng.uniform(450, 1100) / max(paper.shape)
        scan = resample(paper, *(round(side * scale) for side in paper.shape[1::-1]))
        return photograph(rng, scan, 0.8)
    width, height = rng.choice(((1280, 960), (960, 1280)))
    scene = photo_piece(rng, rng.choice(photos), width, height, 0.6)
    shape = _pose(rng, paper, rng.uniform(0.5, 0.95) * 1280, 35)
    shape *= min(1, *(0.98 * np.array((width, height)) / np.ptp(shape, axis=0)))
    middle = (np.array((width, height)) - shape.min(axis=0) - shape.max(axis=0)) / 2
    lay_down(rng, scene, paper, (shape + middle).astype(np.float32))
    return photograph(rng, scene, 1.5)


class SceneMaker:
    """Training pictures for the picture network and the text detector."""

    def __init__(self, typefaces: Typefaces, photos: list[np.ndarray], seed: str) -> None:
        self._typefaces, self._photos, self._seed = typefaces, photos, seed
        self._small: dict[int, tuple[np.ndarray, int]] = {}
        self._large: dict[int, Paper] = {}

    def picture(self, rng: Random, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """A scene, and the page that each of its pixels shows."""
        scene = varied_backdrop(rng, self._photos, width, height)
        pages, taken = np.zeros((height, width), np.uint8), list[np.ndarray]()
        count = rng.choices((0, 1, 2, 4), (8, 50, 30, 12))[0]
        for _ in range(count):
            image, page = self._small_paper(rng.randrange(_STOCK))
            share = rng.uniform(*((0.45, 1.15) if count == 1 else (0.33, 0.6)))
            shape = _pose(rng, image, share * max(width, height), 58)
            if count == 1:  # as large as fits, at most; often cropped to its edges
                fit = np.min((width, height) / np.ptp(shape, axis=0)) * rng.uniform(0.95, 1.12)
                shape *= fit if rng.random() < 0.35 else min(1, fit)
            quad = place(rng, shape, width, height, taken)
            if quad is None and count == 1:
                quad = shape + np.array((width, height), np.float32) / 2
            if quad is not None:
                lay_down(rng, scene, camera.shift_colours(rng, image, grey=False), quad)
                cv2.fillConvexPoly(pages, quad.astype(np.int32), page)
                taken.append(quad)
        return photograph(rng, scene, 1.2), pages

    def text(self, rng: Random, side: int) -> tuple[np.ndarray, np.ndarray]:
        """A grey piece of a scene, and its character and affinity maps."""
        index = rng.randrange(_TEXT_STOCK)
        if index not in self._large:
            self._large[index] = draw_paper(Random(f"{self._seed}/{index}"), self._typefaces, 0.55)
        paper, scale = self._large[index], camera.log_uniform(rng, 0.45, 1.35)
        quad = _pose(rng, paper.image, scale * max(paper.image.shape), 65)
        for _ in range(rng.choice((1, 30, 30, 30))):  # mostly where there is print
            spot = np.array([[rng.random(), rng.random()]], np.float32)
            column, row = (spot[0] * 0.999 * paper.maps.shape[1::-1]).astype(int)
            if paper.maps[row, column, 0]:
                break
        quad += side / 2 - within(quad, spot) + 2000 * (rng.random() < 0.06)
        size, matrix = (side, side), warp_matrix(image_quad(paper.image), quad)
        scene = varied_backdrop(rng, self._photos, *size)
        source = cv2.blur(paper.image, (2, 2)) if scale < 0.6 else paper.image
        cv2.warpPerspective(source, matrix, size, scene, borderMode=cv2.BORDER_TRANSPARENT)
        scene = cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY)
        if rng.random() < 0.4:  # a thumbnail, enlarged
            small = round(side * min(1, rng.uniform(0.3, 0.65) / scale))
            scene = cv2.resize(camera.process(rng, resample(scene, small, small), 0.5), size)
        if rng.random() < 0.3:
            scene = camera.light_unevenly(rng, scene)
        scene = cv2.addWeighted(scene, 0.4, camera.expose(rng, scene), 0.6, 0)
        scene = camera.blur(rng, scene, rng.random() ** 2 * 1.4 * scale)
        matrix = warp_matrix(image_quad(paper.maps), quad / MAP_STEP)
        maps = cv2.warpPerspective(paper.maps, matrix, (side // MAP_STEP,) * 2)
        return camera.process(rng, scene, 0.5), maps

    def _small_paper(self, index: int) -> tuple[np.ndarray, int]:
        if index not in self._small:
            paper = draw_paper(Random(f"{self._seed}/{index}"), self._typefaces, 0.62)
            self._small[index] = halve(paper.image), paper.page
        return self._small[index]
