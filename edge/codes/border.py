"""Drawing a code's border: its colours and its marks."""

import cv2
import numpy as np

from bitlens.edge.codes.layout import BORDER_UNITS, UNITS

Colour = tuple[int, int, int]
_LEVELS, _LEAST_DISTANCE, _GREY_SHIFT = 16, 3, 5
_LUMA = (0.114, 0.587, 0.299)
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def border_colour(picture: np.ndarray) -> Colour:
    """The BGR colour that is rarest at a picture's edge (Xu, Liu and Fan)."""
    height, width = picture.shape[:2]
    inner = picture[-(-height // 10) : -height // 10, -(-width // 10) : -width // 10]
    levels = []
    for channel in (2, 1, 0):
        counts = _histogram(picture, channel) - _histogram(inner, channel)
        commonest = int(counts.argmax())
        # Often several levels are absent. The furthest of them stands out most.
        rarest = max(np.flatnonzero(counts == counts.min()), key=lambda x: abs(x - commonest))
        levels.append((int(rarest), commonest))
    red, green, blue = (16 * level + 8 for level in choose_levels(levels))
    return blue, green, red


def choose_levels(channels: list[tuple[int, int]]) -> list[int]:
    """The border's red, green and blue levels, from each one's (rarest, commonest)."""
    levels = [
        rarest
        if abs(rarest - commonest) >= _LEAST_DISTANCE
        else _stepped(commonest, -_LEAST_DISTANCE)
        for rarest, commonest in channels
    ]
    if max(levels) - min(levels) <= 1:  # grey would pass for a shadow or an ordinary frame
        levels[1:] = _stepped(levels[1], -_GREY_SHIFT), _stepped(levels[2], _GREY_SHIFT)
    return levels


def _stepped(level: int, step: int) -> int:
    """A step from a level, or the opposite one if there is no room."""
    return level + step if 0 <= level + step < _LEVELS else level - step


def _histogram(picture: np.ndarray, channel: int) -> np.ndarray:
    if picture.size == 0:
        return np.zeros(_LEVELS)
    return cv2.calcHist([picture], [channel], None, [_LEVELS], [0, 256]).ravel()


def dark_and_light(colour: Colour) -> tuple[Colour, Colour]:
    """A colour with white or black, whichever differs more, so that a grey camera reads it too."""
    return (colour, _WHITE) if np.dot(colour, _LUMA) < 135 else (_BLACK, colour)


def border_size(width: int, height: int) -> tuple[int, int]:
    """The border's thickness at the sides, and at the top and bottom, of a code of this size."""
    return width * BORDER_UNITS // UNITS, height * BORDER_UNITS // UNITS


def rounded(marks: np.ndarray, rings: int, width: int, height: int) -> np.ndarray:
    """The marks' coverage at a size, with their corners rounded into lace."""
    zoom = 4
    smooth = cv2.resize(marks * np.uint8(255), None, None, zoom, zoom, cv2.INTER_NEAREST)
    smooth = cv2.GaussianBlur(smooth, (0, 0), 2.6 * zoom / rings)
    steepness = 3.2 * max(1, min(width, height) / len(marks))
    if max(width, height) < len(smooth):
        smooth = cv2.addWeighted(smooth, 8, smooth, 0, 127.5 * -7)
        return cv2.resize(smooth, (width, height), interpolation=cv2.INTER_AREA)
    smooth = cv2.resize(smooth, (width, height))
    return cv2.addWeighted(smooth, steepness, smooth, 0, 127.5 * (1 - steepness))


def framed(picture: np.ndarray, coverage: np.ndarray, colour: Colour) -> np.ndarray:
    """The picture inside a border. It must already be of the size of the opening."""
    dark, light = dark_and_light(colour)
    code = cv2.applyColorMap(coverage, np.linspace(light, dark, 256).astype(np.uint8)[:, None])
    side, top = border_size(*coverage.shape[::-1])
    code[top:-top, side:-side] = picture
    return code
