"""Finding plates: a scan of the shrunken frame, then a close look at each candidate.

One network does both. Seen again level and at a fixed size, a candidate gets corners that are
precise however small it was in the scan, and a score that weeds out most false ones.
"""

import itertools
import math
from collections.abc import Iterator

from bitlens.edge.geometry import Pyramid
from bitlens.edge.plates.default.close_view import View, across, is_steep
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.finder_map import SCORE, Candidate, Cell, CellDecoder, blended, fired
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.engines import Engine
from bitlens.edge.scanning import padded
from bitlens.edge.suppression import grouped

_MOST_CANDIDATES = 100
_MOST_LOOKS = 3
_Report = tuple[Cell, list[complex]]  # with its corners in the frame


class Finder:
    def __init__(self, engine: Engine, region: Region, settings: Settings) -> None:
        self._engine, self._settings = engine, settings
        self._decoder = CellDecoder(region, settings)

    def doubts(self, candidate: Candidate) -> bool:
        return candidate.score < self._settings.doubtful_score

    def scan(self, frame: Pyramid) -> Iterator[Candidate]:
        """Rough places that may be plates, likeliest first. Stopping early saves work."""
        settings, (width, height) = self._settings, frame.size
        # At this scale even a plate that fills the frame is small enough to find.
        last_scale = settings.last_scan_plate / min(width, 5 * height)
        reports: list[_Report] = []
        for level, ratio in settings.scan.levels(frame, last_scale):
            cells = self._engine.run(padded(settings.brightening(level), settings.stride))
            for cell in fired(cells, settings.least_logit):
                reports.append((cell, [point * ratio for point in self._decoder.corners(cell)]))
        reports.sort(key=lambda report: -report[0].values[SCORE])
        for group in itertools.islice(grouped(reports, _of_the_same_plate), _MOST_CANDIDATES):
            yield self._decoder.candidate(*group[0])

    def look_closely(self, frame: Pyramid, rough: Candidate) -> Candidate | None:
        """The plate at or near a rough place. It looks again while the answer keeps moving."""
        best, settings = None, self._settings
        for _ in range(_MOST_LOOKS):
            seen = self._look(frame, rough)
            if seen is None or self.doubts(seen):
                return best or seen
            moved = max(abs(new - old) for new, old in zip(seen.points, rough.points, strict=True))
            steep = is_steep(seen.points)
            allowed = settings.settled_steep_move if steep else settings.settled_move
            if moved < allowed * abs(across(seen.points)):
                break
            best, rough = (seen if steep else None), seen
        return seen

    def _look(self, frame: Pyramid, rough: Candidate) -> Candidate | None:
        settings = self._settings
        if abs(across(rough.points)) < 0.1 * settings.close_look_plate:
            return None
        view = View.of(rough.points, is_steep(rough.points) and rough.is_well_formed, settings)
        cells = self._engine.run(settings.brightening(view.cut(frame)))
        # The plate should be in the middle half. Cells further out may belong to its neighbours.
        top, left = cells.shape[0] // 4, cells.shape[1] // 4
        middle = cells[top : 3 * top, left : 3 * left]
        if (best := max(map(max, middle[:, :, SCORE].tolist()))) < settings.least_logit:
            return None
        at_half_its_chance = -math.log(1 + 2 * math.exp(-best))
        cell = blended(fired(middle, at_half_its_chance, top, left))
        seen = self._decoder.candidate(cell, view.in_frame(self._decoder.corners(cell)))
        return seen if seen.is_well_formed else None


def _of_the_same_plate(best: _Report, others: list[_Report]) -> Iterator[bool]:
    span, centre = across(best[1]) or 1, sum(best[1])
    for _, points in others:
        apart = (sum(points) - centre) / 4 / span
        is_near = abs(apart.real) < 0.4 and abs(apart.imag) < 0.2
        # A place of another size is kept: it may be the whole of a plate where this is a part.
        yield is_near and 0.6 < abs(across(points) / span) < 1.67
