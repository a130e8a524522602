"""Sharing out a close look's ink among the digits that the finder saw."""

from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.digits import finder_map
from bitlens.edge.digits.finder import FINER, CloseLook
from bitlens.edge.digits.finder_map import STRIDE, USUAL_HEIGHT

_WIDEST_STROKE, _NEIGHBOURHOOD = np.ones((19, 19), np.uint8), np.ones((9, 9), np.uint8)
_SOLID, _LEAST_CONTRAST = 0.3, 7  # of the strongest ink nearby, and in grey levels
_LEAST_INK_LOGIT = -1.5
_FURTHEST_VOTE = 0.55 * USUAL_HEIGHT
_OWN_SHARE = 0.3  # of a digit's ink, that must be in a stroke for it to claim a part
_MOSTLY = 0.7
_LEAST_HEIGHT = 0.3 * USUAL_HEIGHT * FINER
_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class Mark:
    """What may be one digit. Its pixels are those of the close look's picture."""

    rows: np.ndarray
    columns: np.ndarray
    strengths: np.ndarray
    score: float  # how surely the finder took it for a digit

    def __or__(self, other: "Mark") -> "Mark":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        *pixels, scores = map(np.hstack, pairs)
        return Mark(*pixels, scores.max())  # type: ignore[call-arg]

    @property
    def points(self) -> np.ndarray:
        """In pixels of the network's input."""
        return (self.columns + 1j * self.rows + (0.5 + 0.5j)) / FINER

    def picture(self) -> np.ndarray:
        rows, columns = self.rows - self.rows.min(), self.columns - self.columns.min()
        ink = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
        ink[rows, columns] = self.strengths
        return ink


def marks_in(look: CloseLook) -> list[Mark]:
    logits = finder_map.ink_logits(look.cells)
    ink = _ink(look, logits)
    # Ink is thresholded against its own surroundings, since pens and light differ across a page.
    blocks = cv2.dilate(ink, np.ones((4, 4), np.uint8))[2::4, 2::4]
    least = cv2.convertScaleAbs(cv2.dilate(blocks, _NEIGHBOURHOOD), alpha=_SOLID).clip(
        _LEAST_CONTRAST
    )
    is_near = cv2.dilate((logits > _LEAST_INK_LOGIT).view(np.uint8), np.ones((5, 5), np.uint8))
    least[is_near == 0] = 255
    solid = cv2.compare(
        ink, cv2.resize(least, ink.shape[::-1], interpolation=cv2.INTER_NEAREST), cv2.CMP_GT
    )
    if (places := cv2.findNonZero(solid)) is None:
        return []
    columns, rows = places.reshape(-1, 2).T
    ink_logits = logits[rows // (2 * FINER), columns // (2 * FINER)]
    # A stroke that is mostly a digit's is all kept. Of a ruled line, only what the digit covers is.
    strokes, is_seen = _strokes_at(solid, rows, columns), ink_logits > _LEAST_INK_LOGIT
    is_whole = np.bincount(strokes, is_seen) > _MOSTLY * np.bincount(strokes)
    is_kept = is_seen | is_whole[strokes]
    solid[rows[~is_kept], columns[~is_kept]] = 0
    rows, columns, ink_logits = rows[is_kept], columns[is_kept], ink_logits[is_kept]
    owners = _owners(_voted(look, rows, columns), _strokes_at(solid, rows, columns))
    order, marks = np.argsort(owners, kind="stable"), []
    ends = np.searchsorted(owners[order], np.arange(len(look.centres) + 1))
    for score, start, end in zip(look.centres.scores.tolist(), ends, ends[1:], strict=False):
        at = order[start:end]
        if len(at) and max(np.ptp(rows[at]), np.ptp(columns[at])) >= _LEAST_HEIGHT:
            marks.append(Mark(rows[at], columns[at], ink[rows[at], columns[at]], score))
    return marks


def _ink(look: CloseLook, logits: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from the paper, whether it is darker or lighter."""
    shown = cv2.resize(look.shown, logits.shape[::-1], interpolation=cv2.INTER_AREA)
    is_light = cv2.mean(shown, (logits >= min(0, logits.max())).view(np.uint8))[0] > 128
    smooth = cv2.GaussianBlur(look.picture, (3, 3), 0.7)
    return cv2.morphologyEx(
        smooth, cv2.MORPH_TOPHAT if is_light else cv2.MORPH_BLACKHAT, _WIDEST_STROKE
    )


def _strokes_at(solid: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(solid)[1][rows, columns]


def _voted(look: CloseLook, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each pixel, the centre that its cell points to, or -1."""
    side, width = STRIDE * FINER, look.cells.shape[1]
    inked, which = np.unique(rows // side * width + columns // side, return_inverse=True)
    votes, chosen = finder_map.votes_of(look.cells, *np.divmod(inked, width)), [np.zeros(0, int)]
    for start in range(0, len(votes), _CHUNK):
        distances = np.abs(votes[start : start + _CHUNK, None] - look.centres.points)
        chosen.append(
            np.where(distances.min(axis=1) < _FURTHEST_VOTE, distances.argmin(axis=1), -1)
        )
    return np.hstack(chosen)[which]


def _owners(voted: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """A stroke is cut only between digits that touch. Otherwise it goes whole to one."""
    count = voted.max(initial=0) + 2
    pairs, which, sizes = np.unique(
        strokes * count + voted + 1, return_inverse=True, return_counts=True
    )
    (stroke, voter), totals = np.divmod(pairs, count), np.bincount(voted + 1, minlength=count)
    claims = (voter > 0) & (sizes > _OWN_SHARE * totals[voter])
    greatest = np.zeros(stroke.max(initial=0) + 1, int)
    order = np.lexsort((sizes, claims))
    greatest[stroke[order]] = voter[order]
    is_shared = np.bincount(stroke, claims)[stroke] > 1
    return np.where(is_shared, voter, greatest[stroke])[which] - 1
