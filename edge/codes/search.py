"""Reading barcodes where the finder points.

Each patch gets one cheap try. A code that is read puts out the cells that it lit, and the costlier
tries are spent only on what is still lit strongly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from zxingcpp import AllLinear, AllMatrix, AllReadable, BarcodeFormat

from bitlens.edge.codes.barcodes import LINEAR_FORMATS, Barcode, read_barcodes
from bitlens.edge.codes.finder import FinderSettings, HeatMap, Patch
from bitlens.edge.codes.heat import KINDS, LINEAR, MATRIX
from bitlens.edge.codes.views import View, level_view, upright_view
from bitlens.edge.geometry import Pyramid, quad_size

_NEAR, _FAR = 0.05, 0.5  # of a linear code's length, between two readings of it
_MOST_DOUBLINGS = 5
_MOST_ENLARGED_PIXELS = 400_000
_SMALL_VIEW = 40_000  # pixels. The kind of a small code is often mistaken, and all are cheap.
_QUIET_ZONE = 0.04  # of a linear code's length: more than any of its own spaces


@dataclass(frozen=True)
class _Try:
    zoom: float = 1  # at 1, a module is twice as wide as the finder saw it
    margin: float = 1.4  # cells beyond the centres of a patch's own
    growth: float = 0  # more margin, as a share of the patch's length
    turns: tuple[int, ...] = (LINEAR,)  # the kinds that are set upright
    is_thorough: bool = False  # every format, as zxing-cpp would search the whole frame
    is_sharpened: bool = False


_FIRST_TRY = _Try()
_LATER_TRIES = (
    _Try(margin=1.75, growth=0.1, turns=(), is_thorough=True),
    _Try(zoom=0.5, growth=0.1, turns=(MATRIX, LINEAR)),
    _Try(zoom=1 / 3, growth=0.1, turns=()),
    _Try(zoom=2, is_sharpened=True),
)


class Search:
    """Of one frame."""

    def __init__(
        self,
        grey: Pyramid,
        maps: list[HeatMap],
        formats: Sequence[BarcodeFormat],
        settings: FinderSettings,
    ) -> None:
        self._grey, self._maps, self._settings = grey, maps, settings
        self._formats, self._found = formats, list[Barcode]()

    def run(self, known: list[Barcode]) -> list[Barcode]:
        """The codes that are known already, followed by the others."""
        settings = self._settings
        self._keep(known)
        for attempt in (_FIRST_TRY, *_LATER_TRIES):
            least = settings.least_logit if attempt is _FIRST_TRY else settings.sure_logit
            # A long, low Data Matrix can look like one side of a picture code's border.
            kinds = [*KINDS] if attempt is _FIRST_TRY else [MATRIX, LINEAR]
            for heat_map in self._maps:
                for patch in heat_map.patches(kinds, settings.edge_logit, least):
                    doublings = min(math.log2(len(patch.centres)), _MOST_DOUBLINGS)
                    if patch.peaks.max() > least + settings.doubling_logit * doublings:
                        self._try(attempt, patch, 2 * heat_map.scale * attempt.zoom)
        return self._found

    def _try(self, attempt: _Try, patch: Patch, scale: float) -> None:
        is_lit = patch.peaks > self._settings.edge_logit
        kinds = [LINEAR if x == LINEAR else MATRIX for x in np.flatnonzero(is_lit)]
        extent = np.ptp(patch.centres, axis=0)
        margin = attempt.margin * patch.cell + attempt.growth * extent.max()
        if attempt.is_thorough and patch.peaks.argmax() == MATRIX:  # a cover may split a QR code
            margin += min(np.ptp(extent), extent.min()) / 2
        area = (extent + 2 * margin).prod() * scale**2
        is_for_all = attempt.is_thorough or (attempt is _FIRST_TRY and area < _SMALL_VIEW)
        formats = self._formats if is_for_all else _of_kinds(self._formats, kinds)
        if not formats or (attempt.zoom > 1 and area > _MOST_ENLARGED_PIXELS):
            return
        cut = upright_view if patch.peaks.argmax() in attempt.turns else level_view
        view = cut(self._grey, patch, scale, margin)
        image = _sharpened(view.image) if attempt.is_sharpened else view.image
        codes = read_barcodes(image, formats, try_downscale=attempt.is_thorough)
        codes = [replace(x, quad=view.in_frame(x.quad)) for x in codes if self._is_whole(x, view)]
        earlier = len(self._found)
        for code in sorted(codes, key=lambda x: -len(x.payload)):
            # zxing-cpp has joined its own results, but a DataBar's rows can pair up twice.
            far = len(self._found) if code.format.name.startswith("DataBar") else earlier
            reaches = [_FAR if x < far else _NEAR for x in range(len(self._found))]
            if not any(_repeats(code, *x) for x in zip(self._found, reaches, strict=True)):
                self._keep([code])

    def _is_whole(self, code: Barcode, view: View) -> bool:
        """The view's edge passes for a quiet zone, so that part of an ITF would read as another."""
        if code.format not in LINEAR_FORMATS:
            return True
        start, end = (code.quad[0] + code.quad[3]) / 2, (code.quad[1] + code.quad[2]) / 2
        beyond = np.array([start, end]) + np.outer((-_QUIET_ZONE, _QUIET_ZONE), end - start)
        is_cut = ~_inside(beyond, view.image.shape[::-1])
        return not (is_cut & _inside(view.in_frame(beyond), self._grey.size)).any()

    def _keep(self, codes: list[Barcode]) -> None:
        self._found += codes
        for code in codes:
            for heat_map in self._maps:
                heat_map.cool(code.quad, [*KINDS])


def _of_kinds(formats: Sequence[BarcodeFormat], kinds: list[int]) -> list[BarcodeFormat]:
    named = (AllMatrix, AllLinear) if AllReadable in formats else formats
    return [x for x in named if (LINEAR if x in {AllLinear, *LINEAR_FORMATS} else MATRIX) in kinds]


def _sharpened(image: np.ndarray) -> np.ndarray:
    """At full contrast too, as zxing-cpp takes a faint block for a plain one."""
    stretched = cv2.normalize(image, np.empty_like(image), 0, 255, cv2.NORM_MINMAX)
    return cv2.addWeighted(stretched, 2, cv2.blur(stretched, (7, 7)), -1, 0)


def _inside(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return np.asarray(((points >= 0) & (points < size)).all(axis=1))


def _repeats(code: Barcode, known: Barcode, reach: float) -> bool:
    """Whether it is the same code again. Two tries may read other lines of a linear code, and
    bars that spell something else within a known code are a misreading."""
    depth = max(
        cv2.pointPolygonTest(outer.quad, inner.quad.mean(axis=0).tolist(), measureDist=True)
        for inner, outer in ((code, known), (known, code))
    )
    if code.format not in LINEAR_FORMATS:
        return depth >= 0 and code.payload == known.payload
    return depth > (-reach * quad_size(code.quad)[0] if code.payload == known.payload else 0)
