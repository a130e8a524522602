"""Parting handwriting from its paper: shading, grain and ruled lines."""

import math

import cv2
import numpy as np

_PAPER_GRID = 48  # the longer side of the small picture on which the paper's shade is found
_LEAST_CONTRAST = 20  # of ink against its paper, in grey levels
_LEAST_STEEPNESS = 0.35  # the share of its depth that a stroke reaches in 5 pixels of that picture
_NOISE_MULTIPLE = 7
_RULE_SPAN = 0.6  # of the picture, that a ruled line crosses
_MOST_RULE_TILT = 15  # degrees


def find_ink(grey: np.ndarray) -> np.ndarray | None:
    """How strongly each pixel is inked, whether dark on light or light on dark. None if blank."""
    small = _shrunk(grey)
    # Ink is the rarer shade, so it pulls the mean from the median.
    unshaded = cv2.subtract(small, cv2.medianBlur(small, 31), dtype=cv2.CV_32F)
    if np.mean(unshaded**3) > 0:
        grey, small = 255 - grey, 255 - small
    if (paper := _paper(small)) is None:
        return None
    paper = cv2.resize(paper, grey.shape[::-1])
    smooth = cv2.GaussianBlur(grey, (3, 3), 0) if min(grey.shape) > 64 else grey
    ink = cv2.subtract(paper, smooth)
    floor = float(np.median(ink[::2, ::2]))
    noise = 1.5 * float(np.median(cv2.absdiff(smooth[1::2], smooth[:-1:2]))) if len(grey) > 1 else 0
    ink = cv2.subtract(ink, floor + noise)  # type: ignore[call-overload]
    least = max(_LEAST_CONTRAST, _NOISE_MULTIPLE * noise)
    if ink.max() < least:
        return None
    # In a shadow both paper and ink are darker.
    ink = cv2.divide(ink, paper.clip(32), scale=float(paper.max()))
    for _ in range(2):  # lines across, and then lines down
        ink = cv2.transpose(_without_rules(ink))
    return ink if ink.max() >= least else None


def _paper(small: np.ndarray) -> np.ndarray | None:
    """The picture without its strokes, or None if it has only shadows.

    Closing wipes out what is narrower than its window, so the window is fitted to the strokes.
    """

    def closed(side: int) -> np.ndarray:
        window = np.ones((side | 1,) * 2, np.uint8)
        paper = cv2.morphologyEx(np.pad(small, side, "edge"), cv2.MORPH_CLOSE, window)
        return paper[side:-side, side:-side]

    widest = max(3, min(min(small.shape) // 2, max(small.shape) // 3))
    depth = cv2.subtract(closed(widest), small).max()
    rises = cv2.morphologyEx(cv2.blur(small, (2, 2)), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
    if rises.max() < max(_LEAST_STEEPNESS * depth, _LEAST_CONTRAST):
        return None
    side = 3
    while 3 * side < widest and cv2.subtract(closed(side), small).max() < 0.6 * depth:
        side += side // 2
    return closed(min(3 * side + 4, widest))


def _shrunk(grey: np.ndarray) -> np.ndarray:
    scale = min(1, max(4 * _PAPER_GRID / max(grey.shape), _PAPER_GRID / min(grey.shape)))
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _without_rules(ink: np.ndarray) -> np.ndarray:
    """Take out lines that cross the picture from left to right, but not the strokes over them."""
    height, width = ink.shape
    faint = max(6, int(ink.max()) // 14)
    if width < 48 or np.count_nonzero(ink.max(axis=0) > faint) <= _RULE_SPAN * width:
        return ink  # which saves the search, the slowest step of all
    thickest = max(5, min(height, width) // 16) | 1
    thin = cv2.morphologyEx(ink, cv2.MORPH_TOPHAT, np.ones((thickest, 1), np.uint8))
    ridges = ((thin > faint) & (ink == cv2.dilate(ink, np.ones((3, 1), np.uint8)))).view(np.uint8)
    reach = math.radians(_MOST_RULE_TILT)
    lines = cv2.HoughLines(
        ridges, 1, 1.5 / width, int(0.3 * width),
        min_theta=math.pi / 2 - reach, max_theta=math.pi / 2 + reach,
    )  # fmt: skip
    if lines is None:
        return ink
    ink, columns = ink.copy(), np.arange(width)
    offsets = np.arange(-thickest, thickest + 1)[:, None]
    for distance, angle in lines.reshape(-1, 2)[:200].tolist():
        middle = (distance - columns * math.cos(angle)) / math.sin(angle)
        on = (middle >= 0) & (middle <= height - 1)
        rows = (middle[on].round().astype(int) + offsets).clip(0, height - 1)
        band, ends = ink[rows, columns[on]], max(1, len(rows[0]) // 16)
        present = band[thickest - 1 : thickest + 2].max(axis=0, initial=0) > faint
        # A digit's own bar stops short of the picture's edges.
        if (
            present.sum() > _RULE_SPAN * width
            and present.mean() > 0.85
            and min(present[:ends].mean(), present[-ends:].mean()) > 0.5
        ):
            ink[rows, columns[on]] = _mended(band, faint)
    return ink


def _mended(band: np.ndarray, faint: int) -> np.ndarray:
    """A strip along a line, with the line gone."""
    middle = len(band) // 2
    profile = np.median(band, axis=1)
    clear = np.flatnonzero(profile <= faint / 2)
    top = max(clear[clear < middle].max(initial=0) - 1, 0)
    bottom = min(clear[clear > middle].min(initial=len(band) - 1) + 1, len(band) - 1)
    line = band[top + 1 : bottom]
    # A stroke crosses where there is ink on both sides, and runs along where it outdoes the line.
    near = cv2.dilate(band[[top, bottom]], np.ones((1, (bottom - top) // 2 | 1), np.uint8))
    level = profile[top:bottom].max() * 1.15 + faint
    above = (line - level).clip(0) * (band.max() / max(band.max() - level, level / 2))
    band[top + 1 : bottom] = np.minimum(line, np.maximum(near.min(axis=0), above))
    return band
