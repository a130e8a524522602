"""A document's corners: from a rough map of where it lies to its four edges."""

import math

import cv2
import numpy as np

from bitlens.edge.documents.untilting import directions
from bitlens.edge.geometry import Pyramid, box_quad, quad_size, resample, warp_matrix, within

_PIXELS = 130_000
_REACHES = (0.3, 0.15, 0.05)  # how far a side may move in each pass, as a share of the document
_ALONG, _ACROSS, _STRETCHES = 64, 64, 8  # a strip's size, and the parts that each need an edge
_SLANTS = np.linspace(-0.7, 0.7, 21)
_CLEAR_EDGE = 12.0  # a step in Lab
# What a side gains, beside a clear edge's 1, for taking in a whole document's breadth of each.
_MAP_WEIGHT, _COLOUR_WEIGHT = 4.0, 4.0
_PRINT_WEIGHT = 40.0  # the same for its own print, which no edge may outweigh
_MOST_GROWTH = 3  # in area, from a map to the paper that replaces it
_COLOUR_BINS = 16
_MAP_SIDE, _SAME_PAPER = 96, 25  # the latter is a distance in Lab


def find_outline(
    image: np.ndarray, shares: np.ndarray, printed: np.ndarray | None = None
) -> np.ndarray:
    """Clockwise, from any corner.

    `shares` is a map of any size, of how much of each part of the picture the document covers.
    `printed` has points that are known to lie on it.
    """
    scale = min(1, math.sqrt(_PIXELS / math.prod(image.shape[:2])))
    width, height = (max(2, round(side * scale)) for side in image.shape[1::-1])
    small = resample(Pyramid(image).level(scale)[0], width, height)
    colours = cv2.cvtColor(cv2.GaussianBlur(small, (3, 3), 0), cv2.COLOR_BGR2Lab)
    likely = _largest_part(cv2.resize(shares.astype(np.float32), (width, height)))
    known = np.zeros((height, width), np.uint8)
    if printed is not None:
        cv2.fillConvexPoly(known, cv2.convexHull((printed * scale).astype(np.int32)), 1)
    likely = np.maximum(likely, known)
    belonging = _MAP_WEIGHT * (2 * likely - 1) + _COLOUR_WEIGHT * _by_colour(colours, likely)
    belonging += _PRINT_WEIGHT * known
    layers = np.dstack([colours, belonging]).astype(np.float32)
    quad = box_around(np.argwhere(likely >= 0.5)[:, ::-1] + 0.5, directions(small, likely**2))
    for reach in _REACHES:
        quad = _snapped(layers, quad, reach)
    size = np.array(image.shape[1::-1], np.float32)
    return (quad * size / (width, height)).clip(0, size).astype(np.float32)


def outline_around(image: np.ndarray, shares: np.ndarray, printed: np.ndarray) -> np.ndarray:
    """For a map that missed some print. Its paper leads, unless that runs into the background."""
    paper = paper_around(image, printed)
    is_bounded = paper.mean() <= _MOST_GROWTH * shares.mean()
    return find_outline(image, paper if is_bounded else shares, printed)


def paper_around(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A map of the print that has these points, and of all beside it in its paper's colour."""
    small = resample(
        Pyramid(image).level(2 * _MAP_SIDE / min(image.shape[:2]))[0], _MAP_SIDE, _MAP_SIDE
    )
    colours = cv2.cvtColor(cv2.medianBlur(small, 5), cv2.COLOR_BGR2Lab)
    cells = (points * _MAP_SIDE / image.shape[1::-1]).clip(0, _MAP_SIDE - 1).astype(np.int32)
    printed = np.zeros((_MAP_SIDE, _MAP_SIDE), np.uint8)
    cv2.fillConvexPoly(printed, cv2.convexHull(cells), 1)
    distances = np.linalg.norm(colours - np.median(colours[printed > 0], axis=0), axis=2)
    _, parts = cv2.connectedComponents(printed | (distances < _SAME_PAPER))
    return cv2.blur((parts == parts[printed > 0][0]).astype(np.float32), (9, 9))


def from_top_left(quad: np.ndarray, heading: complex) -> np.ndarray:
    """The same corners, starting where a document whose text runs along `heading` does."""
    sides = (np.roll(quad, -1, axis=0) - quad) @ (1, 1j)
    runs = (sides - np.roll(sides, 2)) / heading
    return np.roll(quad, -int(np.abs(np.angle(runs)).argmin()), axis=0)


def box_around(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The least parallelogram whose sides run as the columns of `axes` do."""
    along = points @ np.linalg.inv(axes).T
    box = box_quad(*along.min(axis=0) - 0.5, *along.max(axis=0) + 0.5)
    return (box @ axes.T).astype(np.float32)


def widened(quad: np.ndarray, share: float) -> np.ndarray:
    return (quad + 2 * share * (quad - quad.mean(axis=0))).astype(np.float32)


def holds(quad: np.ndarray, point: complex) -> bool:
    return cv2.pointPolygonTest(quad, (point.real, point.imag), False) >= 0


def _largest_part(likely: np.ndarray) -> np.ndarray:
    likely = likely / likely.max()
    _, parts = cv2.connectedComponents((likely >= 0.5).view(np.uint8))
    largest = 1 + np.bincount(parts.ravel())[1:].argmax()
    return np.where((parts == 0) | (parts == largest), likely, 0)


def _by_colour(colours: np.ndarray, likely: np.ndarray) -> np.ndarray:
    """From -1 for a colour that only the surroundings have, to 1 for the document's own."""
    bins, ranges = [_COLOUR_BINS] * 3, [0, 256, 64, 192, 64, 192]
    inside, outside = (
        cv2.calcHist([colours], [0, 1, 2], mask.view(np.uint8), bins, ranges) / (mask.sum() + 1)
        for mask in (likely > 0.7, likely < 0.2)
    )
    table = np.reshape((inside - outside) / (inside + outside + 1e-3), bins)
    indices = (colours.astype(np.int16) - (0, 64, 64)) * _COLOUR_BINS // (256, 128, 128)
    return table[tuple(indices.clip(0, _COLOUR_BINS - 1).transpose(2, 0, 1))]


def _snapped(layers: np.ndarray, quad: np.ndarray, reach: float) -> np.ndarray:
    """Each side moves to the best line within reach. It stays if they make no sound shape."""
    sides = np.array([_best_line(layers, np.roll(quad, -x, axis=0), reach) for x in range(4)])
    meetings = np.cross(np.roll(sides, 1, axis=0), sides)
    if not meetings[:, 2].all():
        return quad
    moved = (meetings[:, :2] / meetings[:, 2:]).astype(np.float32)
    growth = cv2.contourArea(moved, oriented=True) / cv2.contourArea(quad, oriented=True)
    is_near = np.abs(moved - quad).max() < 3 * reach * max(quad_size(quad))
    return moved if cv2.isContourConvex(moved) and growth > 0.25 and is_near else quad


def _best_line(layers: np.ndarray, quad: np.ndarray, reach: float) -> np.ndarray:
    """For the quad's top side, in homogeneous coordinates."""
    # The strip's rows run from inside the document to outside it.
    place = within(quad, box_quad(0.05, reach, 0.95, -reach))
    matrix, size = warp_matrix(place, box_quad(0, 0, _ALONG, _ACROSS)), (_ALONG, _ACROSS)
    strip = cv2.warpPerspective(layers, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    in_frame = cv2.warpPerspective(np.ones(layers.shape[:2], np.float32), matrix, size)
    belonging = np.where(in_frame > 0.5, strip[:, :, 3], -_MAP_WEIGHT)
    # The frame's own edge is as good as any where the document reaches it.
    strip[:, :, 0] += 2 * _CLEAR_EDGE * (1 - in_frame) * (strip[:, :, 3] > 0)
    steps = cv2.Sobel(strip, -1, 0, 1, ksize=1)
    steps[:, :, 3] = (belonging.cumsum(axis=0) - belonging / 2) * 2 * reach / _ACROSS
    scores = np.array([_scores(steps, slant) for slant in _SLANTS])
    index, row = divmod(int(scores.argmax()), _ACROSS)
    rise = _SLANTS[index] / 2
    ends = np.array([[0, (row + 0.5) / _ACROSS - rise], [1, (row + 0.5) / _ACROSS + rise]])
    first, second = np.column_stack([within(place, ends.astype(np.float32)), np.ones(2)])
    return np.cross(first, second)


def _scores(steps: np.ndarray, slant: float) -> np.ndarray:
    """Of each line of this slant. Steps are averaged with their signs, so that print cancels."""
    shear = np.array([[1, 0, 0], [-slant, 1, slant * (_ALONG - 1) / 2]])
    level = cv2.warpAffine(steps, shear, (_ALONG, _ACROSS), borderMode=cv2.BORDER_REPLICATE)
    parts = cv2.resize(level, (_STRETCHES, _ACROSS), interpolation=cv2.INTER_AREA)
    strengths = np.sqrt(np.square(parts[:, :, :3]).sum(axis=2))
    return (strengths / (strengths + _CLEAR_EDGE) * 1.2 + parts[:, :, 3]).mean(axis=1)
