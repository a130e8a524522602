"""Finding where in a frame any kind of code may be, with a small network."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from bitlens.edge.codes import heat
from bitlens.edge.codes.heat import CELL
from bitlens.edge.geometry import Pyramid, overlap
from bitlens.edge.runtime.engines import Engine
from bitlens.edge.runtime.metadata import Positive

FINDER = "finder"
_FIRST_SCALE, _STEP = 0.5, 4
_LAST_SIDES = (70, 280)  # at this size, even a code that fills the frame has narrow modules
_BRIDGE = np.ones((2, 2), np.uint8)  # joins patches across a gap of one cell
_LEAST_ROOM = 180  # pixels of the frame around a patch, for the rest of a picture code
_REACH = 0.75  # cells beyond a code's outline that it can light


class FinderSettings(Struct, frozen=True):
    whole_pixels: Annotated[int, Meta(ge=0)] = 500_000  # up to here, all of a picture is searched
    edge_logit: float = -0.5  # of the cells that make up a patch
    least_logit: float = -0.5  # a patch whose best cell has this is worth one try
    sure_logit: float = 1.25  # and with this, several
    doubling_logit: float = 0.5  # more for each doubling of its cells, as a try then costs more
    picture_logit: float = 0.0
    picture_scale: Positive = 0.3  # the most at which the detector scans a part of a frame


@dataclass(frozen=True, eq=False)
class Patch:
    """Neighbouring cells that may be a code, or several."""

    centres: np.ndarray  # in the frame's pixels
    cell: float  # a cell's side, in the same
    peaks: np.ndarray  # the best logit for each of the kinds that were asked about


class HeatMap:
    """The finder's logits for a frame at one scale."""

    def __init__(self, logits: np.ndarray, scale: float) -> None:
        self._logits, self.scale, self._cell = logits.copy(), scale, CELL / scale

    def patches(self, kinds: list[int], edge: float, least: float) -> Iterator[Patch]:
        logits = self._logits[:, :, kinds]
        if logits.max() <= least:
            return
        best = np.maximum.reduce([logits[:, :, x] for x in range(len(kinds))])
        is_lit = best > edge
        labels = cv2.connectedComponents(cv2.dilate(is_lit.view(np.uint8), _BRIDGE))[1]
        rows, columns = np.nonzero(is_lit)
        owners = labels[rows, columns]
        for label in np.unique(labels[best > least]):
            down, across = rows[owners == label], columns[owners == label]
            centres = (np.column_stack([across, down]) + 0.5) * self._cell
            yield Patch(centres, self._cell, logits[down, across].max(axis=0))

    def cool(self, quad: np.ndarray, kinds: list[int]) -> None:
        """Put out the cells that a code here accounts for."""
        centre, (width, height), angle = cv2.minAreaRect(quad / np.float32(self._cell))
        down, across = np.ogrid[: len(self._logits), : self._logits.shape[1]]
        offsets = across + 0.5 - centre[0] + 1j * (down + 0.5 - centre[1])
        offsets *= np.exp(-1j * np.radians(angle))
        near = (abs(offsets.real) < width / 2 + _REACH) & (abs(offsets.imag) < height / 2 + _REACH)
        for kind in kinds:
            self._logits[:, :, kind][near] = -np.inf


def heat_maps(engine: Engine, grey: Pyramid) -> list[HeatMap]:
    """From the coarsest to the finest."""
    maps, scale, channels = [], _FIRST_SCALE, heat.ANY
    while True:
        level = grey.level(scale)[0]
        below, right = (-side % CELL for side in level.shape)
        contrast = cv2.copyMakeBorder(
            heat.local_contrast(level), 0, below, 0, right, cv2.BORDER_CONSTANT, value=heat.FLAT
        )
        maps.append(HeatMap(engine.run(contrast[:, :, None])[:, :, channels], scale))
        if min(level.shape) <= _LAST_SIDES[0] and max(level.shape) <= _LAST_SIDES[1]:
            return maps[::-1]
        scale, channels = scale / _STEP, heat.COARSE


def picture_windows(maps: list[HeatMap], least_logit: float) -> list[np.ndarray]:
    """Boxes that between them hold every picture code, each as two opposite corners.

    A patch may be just one side of a border, so its box leaves room for the rest on either hand.
    """
    windows: list[np.ndarray] = []
    for heat_map in maps:
        for patch in heat_map.patches([heat.PICTURE_CODE], least_logit, least_logit):
            low, high = patch.centres.min(axis=0), patch.centres.max(axis=0)
            reach = 1.25 * (high - low).max() + max(2 * patch.cell, _LEAST_ROOM)
            box = np.array([high - reach, low + reach])
            while any(meets := [overlap(box, x) > 0 for x in windows]):
                both = np.vstack([box, windows.pop(meets.index(True))])
                box = np.array([both.min(axis=0), both.max(axis=0)])
            windows.append(box)
    return windows
