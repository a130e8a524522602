"""Sharing out a close look's ink among the digits that the finder saw."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from bitlens.edge.digits import finder_map
from bitlens.edge.digits.finder import FINER, CloseLook
from bitlens.edge.digits.finder_map import STRIDE, USUAL_HEIGHT

_WIDEST_STROKE, _NEIGHBOURHOOD = np.ones((19, 19), np.uint8), np.ones((9, 9), np.uint8)
_SOLID, _LEAST_CONTRAST = 0.3, 7  # of the strongest ink nearby, and in grey levels
_STRONG = 0.6  # a ruled line is mostly fainter than this share of the pen
_LIKELY_LOGIT, _POSSIBLE_LOGIT = -1.0, -3.5
_FURTHEST_VOTE = 0.55 * USUAL_HEIGHT
_OWN_SHARE = 0.3  # of a digit's ink, that must be in a stroke for it to claim a part
_MOSTLY = 0.7
_AROUND, _GRAINY, _UNEVEN = 10, 0.15, 0.5
_LEAST_BOX, _BOX_FILL, _WALL = 0.8 * (USUAL_HEIGHT * FINER) ** 2, 0.85, 11  # an oval fills 0.79
_FEWEST_PIXELS = 12
_MOST_PIECES, _MOSTLY_IN_PIECES, _SPECK = 4, 0.85, 0.03  # the shares are of a mark's ink
_CHUNK = 4096


@dataclass(frozen=True, eq=False)
class Mark:
    """What may be one digit. Its pixels are those of the close look's picture."""

    rows: np.ndarray
    columns: np.ndarray
    strengths: np.ndarray
    strokes: np.ndarray  # the connected piece of ink that each lies in
    score: float  # how surely the finder took it for a digit

    def __or__(self, other: "Mark") -> "Mark":
        return Mark(
            np.hstack([self.rows, other.rows]),
            np.hstack([self.columns, other.columns]),
            np.hstack([self.strengths, other.strengths]),
            np.hstack([self.strokes, other.strokes]),
            max(self.score, other.score),
        )

    def part(self, is_kept: np.ndarray) -> "Mark":
        rows, columns = self.rows[is_kept], self.columns[is_kept]
        return Mark(rows, columns, self.strengths[is_kept], self.strokes[is_kept], self.score)

    def touches(self, other: "Mark") -> bool:
        return not {*self.strokes.tolist()}.isdisjoint(other.strokes.tolist())

    @cached_property
    def points(self) -> np.ndarray:
        """In pixels of the network's input."""
        return (self.columns + 1j * self.rows + (0.5 + 0.5j)) / FINER

    @cached_property
    def middle(self) -> complex:
        return complex(self.points.mean())

    @cached_property
    def size(self) -> tuple[float, float]:
        return float(np.ptp(self.columns)) / FINER, float(np.ptp(self.rows)) / FINER

    def picture(self) -> np.ndarray:
        rows, columns = self.rows - self.rows.min(), self.columns - self.columns.min()
        ink = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
        ink[rows, columns] = self.strengths
        return ink


def marks_in(look: CloseLook) -> list[Mark]:
    logits = finder_map.ink_logits(look.cells)
    ink = _ink(look, logits)
    # Ink is judged against the strongest nearby, since pens and light differ across a page.
    strongest = cv2.dilate(cv2.dilate(ink, np.ones((4, 4), np.uint8))[2::4, 2::4], _NEIGHBOURHOOD)
    least = cv2.convertScaleAbs(strongest, alpha=_SOLID).clip(_LEAST_CONTRAST)
    solid = _without_boxes(cv2.compare(ink, _enlarged(least, ink), cv2.CMP_GT))
    is_near = cv2.dilate(logits, _NEIGHBOURHOOD) > _POSSIBLE_LOGIT
    solid &= _enlarged(is_near.view(np.uint8), ink)
    if (places := cv2.findNonZero(solid)) is None:
        return []
    columns, rows = places.reshape(-1, 2).T.astype(int)
    strengths, coarse = ink[rows, columns], (rows // (2 * FINER), columns // (2 * FINER))
    is_strong = strengths > _STRONG * strongest[coarse]
    is_seen = logits[coarse] > np.where(is_strong, _POSSIBLE_LOGIT, _LIKELY_LOGIT)
    # A stroke that is mostly a digit's is all kept. Of a ruled line, only what the digit covers is.
    strokes = _strokes_at(solid, rows, columns)
    is_kept = is_seen | (np.bincount(strokes, is_seen) > _MOSTLY * np.bincount(strokes))[strokes]
    if not is_kept.all():
        solid[rows[~is_kept], columns[~is_kept]] = 0
        rows, columns, strengths = rows[is_kept], columns[is_kept], strengths[is_kept]
        strokes = _strokes_at(solid, rows, columns)
    owners = _owners(_voted(look, rows, columns), strokes)
    # A stroke that no centre claims may be a digit that the finder missed, such as a bare 1.
    is_spare = (owners < 0) & (np.bincount(strokes, owners >= 0) == 0)[strokes]
    spares, which = np.unique(strokes[is_spare], return_inverse=True)
    owners[is_spare] = len(look.centres) + which
    scores = np.hstack([look.centres.scores, np.zeros(len(spares))])
    order = np.argsort(owners, kind="stable")
    ends = np.searchsorted(owners[order], np.arange(len(scores) + 1))
    pixels = (np.split(x[order], ends)[1:-1] for x in (rows, columns, strengths, strokes))
    marks = map(Mark, *pixels, scores.tolist())
    cleaned = (_cleaned(mark) for mark in marks if len(mark.rows) > _FEWEST_PIXELS)
    return [replace(x, score=x.score * _is_on_paper(x, ink, look.picture)) for x in cleaned if x]


def _enlarged(coarse: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(coarse, like.shape[::-1], interpolation=cv2.INTER_NEAREST)


def _without_boxes(solid: np.ndarray) -> np.ndarray:
    """A form's boxes have walls that look like 1s. Each leaves a large, rectangular hole."""
    outlines, family = cv2.findContours(solid, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for outline, (*_, parent) in zip(outlines, family[0] if outlines else (), strict=True):
        if parent >= 0 and (area := cv2.contourArea(outline)) > _LEAST_BOX:
            box = cv2.minAreaRect(outline)
            if area > _BOX_FILL * box[1][0] * box[1][1]:
                walls = (box[0], (box[1][0] + _WALL - 4, box[1][1] + _WALL - 4), box[2])
                cv2.polylines(solid, [cv2.boxPoints(walls).round().astype(int)], True, 0, _WALL)
    return solid


def _is_on_paper(mark: Mark, ink: np.ndarray, picture: np.ndarray) -> float:
    """From 0 to 1. Against the pen's strength, paper has little grain and an even shade."""
    top, left = max(0, mark.rows.min() - _AROUND), max(0, mark.columns.min() - _AROUND)
    around = np.s_[top : mark.rows.max() + _AROUND : 3, left : mark.columns.max() + _AROUND : 3]
    pen, grains = 1.2 * float(mark.strengths.mean()), ink[around].ravel()
    shades = np.sort(picture[around].ravel()[grains < _SOLID * pen])
    if len(shades) < len(grains) / 4:
        return 0.0
    grain = int(np.sort(grains)[len(grains) * 2 // 5]) / pen
    unevenness = (int(shades[-1 - len(shades) // 7]) - int(shades[len(shades) // 7])) / pen
    return 1 / (1 + (grain / _GRAINY) ** 4) * (0.5 + 0.5 / (1 + (unevenness / _UNEVEN) ** 4))


def _cleaned(mark: Mark) -> Mark | None:
    """Without the paper's specks. None for a texture, whose ink is all in specks."""
    if mark.strokes.min() == mark.strokes.max():
        return mark
    which = np.unique(mark.strokes, return_inverse=True)[1]
    masses = np.bincount(which, mark.strengths)
    if np.sort(masses)[-_MOST_PIECES:].sum() < _MOSTLY_IN_PIECES * masses.sum():
        return None
    return mark.part((masses > _SPECK * masses.sum())[which])


def _ink(look: CloseLook, logits: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from the paper, whether it is darker or lighter."""
    is_written = _enlarged((logits > min(0, logits.max()) - 2).view(np.uint8), look.shown)
    # Ink strays further from the mean shade than paper does.
    is_light = ((look.shown[is_written > 0] - np.float32(128)) ** 3).sum() > 0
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
