"""Seeing a vehicle without reading a plate, by comparing a thumbnail with the empty lane's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from bitlens.firmware_host.lanes.shapes import vehicle_shapes
from bitlens.firmware_host.lanes.thumbnails import (
    CHANGE,
    COLUMNS,
    EDGE,
    differ,
    displaced,
    displacement,
    edge_strength,
    exposed_as,
    thumbnail,
)

_SAME = _FAINT_EDGE = 0.2  # differences of logarithms
_USUAL_DRIFT = 0.005  # in a second
_SETTLE_SECONDS = 4.0  # before something that lies still becomes a part of the empty lane
_NEW_LIGHTING = 0.85  # the share of the picture that changes
_NARROWEST_SHARE = 0.2  # of the picture's width
_STILL_SHARE = 0.5  # of a vehicle's width
_LEAST_EDGE_POINTS = 12
# Shares of a look's points.
_MOST_POINTS, _OWN_SHARE, _END_SHARE, _INTACT, _MOSTLY_ALIKE = 0.8, 0.4, 0.22, 0.8, 0.6
_LEAST_LOSS = 0.6
_LEFT_BY_KNOCK = 0.5  # the share of the change that a move of the camera may leave unexplained
_SQUARE_3, _SQUARE_5, _ACROSS_ARM = (np.ones(size, np.uint8) for size in ((3, 3), (5, 5), (9, 1)))


class Box(NamedTuple):
    """In the frame's pixels."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom


@dataclass(frozen=True, eq=False)
class Look:
    """How a vehicle looked where it stood. It stops matching as soon as the vehicle moves."""

    box: Box
    time: float  # when most of its edges came to rest
    points: tuple[np.ndarray, ...]  # the rows and columns of its edges
    values: np.ndarray


class Scene:
    def __init__(self, narrowest_vehicle: float) -> None:
        self._narrowest_pixels = narrowest_vehicle
        self._shape: tuple[int, ...] = ()

    def update(self, image: np.ndarray, now: float, is_empty: bool) -> None:
        """Take in a frame. `is_empty` says that no vehicle was known of until now."""
        self._scale = COLUMNS / image.shape[1]
        view = thumbnail(image)
        if image.shape != self._shape:
            self._shape, self._view, self._now = image.shape, view, now
            self._empty, self._usual = view.copy(), view.copy()
            self._moved_at = np.full(view.shape[:2], now)
        self._moved_at[differ(view, self._view)] = now
        reach, self._view, self._now = _USUAL_DRIFT * (now - self._now), view, now
        self._usual += (self._empty - self._usual).clip(-reach, reach)
        if is_empty and self._is_lit_anew(view):
            self._empty = view.copy()
        # Whatever lay still for a while has gone again, and the road under it is nothing new.
        is_back = differ(self._empty, self._usual)
        if is_back.any():
            is_back &= ~differ(exposed_as(view, self._usual), self._usual)
            cv2.copyTo(self._usual, is_back.view(np.uint8), self._empty)
        self._edges = edge_strength(view)
        self._compare()

    def learn(self, taken: Sequence[Box]) -> None:
        """Take what has lain still, outside these boxes, as the empty lane."""
        settled = (self._now - self._moved_at >= _SETTLE_SECONDS) & ~self._mask(taken)
        cv2.copyTo(self._view, settled.view(np.uint8), self._empty)

    def absorb(self, box: Box) -> None:
        area = self._area(box)
        self._empty[area], self._changed[area] = self._view[area], False

    def bodies(self, explained: Sequence[Box]) -> list[Box]:
        """Whatever is as large and as solid as a vehicle, outside these boxes; nearest first."""
        least = COLUMNS * max(self._narrowest_pixels / self._shape[1], _NARROWEST_SHARE)
        unexplained = ~self._mask(explained)
        bodies = self._bodies_within(unexplained, least)
        if bodies and self._follow_camera():
            bodies = self._bodies_within(unexplained, least)
        return sorted(bodies, key=lambda box: -box.bottom)

    def look_at(self, box: Box) -> Look | None:
        """None unless something with edges of its own is there, and was not in the empty lane."""
        edges = self._mask([box]) & (self._edges > EDGE)
        points = edges & self._changed & (self._edges > self._old_edges + CHANGE)
        if np.count_nonzero(points) < max(_LEAST_EDGE_POINTS, 0.2 * np.count_nonzero(edges)):
            return None
        own = points & (self._old_edges < EDGE)  # the arm's edges show against any vehicle
        if np.count_nonzero(own) >= _OWN_SHARE * np.count_nonzero(points):
            points = own
        still = points & (self._moved_at < self._now)  # which leaves out someone walking past
        counts = points.sum(axis=0)
        is_still = still.sum(axis=0) > _MOST_POINTS * counts
        if np.count_nonzero(is_still) >= _STILL_SHARE * np.count_nonzero(counts):
            points = still & is_still
        moved_at = np.sort(self._moved_at[points])
        time = float(moved_at[int(_MOST_POINTS * len(moved_at))])
        return Look(box, time, np.nonzero(points), self._view[points])

    def shows(self, look: Look, is_proven: bool = False) -> bool:
        """Once a look `is_proven` to be of a standing vehicle, people may hide most of it.

        Either end will then do, because the ends are the first to show a move.
        """
        matches = self._matches(look)
        end = math.ceil(_END_SHARE * len(matches))
        is_end_intact = is_proven and max(matches[:end].mean(), matches[-end:].mean()) > _INTACT
        return bool(is_end_intact or matches.mean() > _MOSTLY_ALIKE)

    def likeness(self, look: Look, may_have_moved: bool = False) -> float:
        return float(self._matches(look, may_have_moved).mean())

    def _matches(self, look: Look, may_have_moved: bool = False) -> np.ndarray:
        """For each column, the share that is as it was, and not merely like the empty lane.

        Paint still matches after a vehicle has moved a little, but its edges do not.
        """
        if look.points[0].max() >= len(self._view):  # the camera's picture has changed shape
            return np.zeros(1)
        errors = np.abs(self._view[look.points] - look.values).max(axis=1)
        is_in_place = may_have_moved | (self._edges[look.points] > _FAINT_EDGE)
        is_alike = (errors < _SAME) & self._changed[look.points] & is_in_place
        counts = np.bincount(look.points[1])
        return np.bincount(look.points[1], is_alike)[counts > 0] / counts[counts > 0]

    def _compare(self) -> None:
        exposed = exposed_as(self._view, self._empty)
        self._changed, self._difference = differ(exposed, self._empty), exposed - self._empty
        self._old_edges = edge_strength(self._empty)

    def _bodies_within(self, mask: np.ndarray, least: float) -> list[Box]:
        if np.count_nonzero(self._changed & mask) < 2 * least:
            return []
        shapes = vehicle_shapes(self._view, self._difference, self._new_edges() & mask, least)
        boxes = [Box(*(float(x) / self._scale for x in shape)) for shape in shapes]
        return [box for box in boxes if not self._has_left(box)]

    def _follow_camera(self) -> bool:
        """If the camera has been knocked, move the empty lane with it, and say so."""
        if (matrix := displacement(self._empty, self._view)) is None:
            return False
        moved = displaced(self._empty, matrix, self._empty)
        unexplained = differ(exposed_as(self._view, moved), moved)
        if unexplained.sum() > _LEFT_BY_KNOCK * self._changed.sum():
            return False
        self._empty = displaced(self._empty, matrix, self._view)
        self._usual = displaced(self._usual, matrix, self._view)
        self._compare()
        return True

    def _is_lit_anew(self, view: np.ndarray) -> bool:
        """As when lamps come on, or the camera turns to infrared."""
        return bool(differ(view[::3, ::3], self._empty[::3, ::3]).mean() > _NEW_LIGHTING)

    def _new_edges(self) -> np.ndarray:
        is_new = (self._edges > self._old_edges + CHANGE) & (edge_strength(self._difference) > EDGE)
        # The fringe of a shadow or a beam goes on changing beyond the nearest pixels.
        return is_new & (self._edges > 0.7 * edge_strength(self._view, _SQUARE_5))

    def _has_left(self, box: Box) -> bool:
        """Where a vehicle was learnt as the empty lane, the outline is in the old picture."""
        gained = (self._edges - self._old_edges)[self._area(box)]
        if -gained[gained < 0].sum() < _LEAST_LOSS * gained[gained > 0].sum():
            return False  # the old picture had too few edges here to have held one
        whole = cv2.morphologyEx(self._changed.view(np.uint8), cv2.MORPH_CLOSE, _ACROSS_ARM)
        outline = cv2.morphologyEx(whole, cv2.MORPH_GRADIENT, _SQUARE_3)
        points = outline.view(bool) & self._mask([box])
        return bool(self._edges[points].sum() < self._old_edges[points].sum())

    def _area(self, box: Box) -> tuple[slice, slice]:
        left, top, right, bottom = (max(0, round(x * self._scale)) for x in box)
        return np.s_[max(0, top - 1) : bottom + 1, max(0, left - 1) : right + 1]

    def _mask(self, boxes: Sequence[Box]) -> np.ndarray:
        mask = np.zeros(self._view.shape[:2], bool)
        for box in boxes:
            mask[self._area(box)] = True
        return mask
