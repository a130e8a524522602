"""The default pipeline: find plates in a small frame, and spell them from the full one."""

import math
from dataclasses import replace

import numpy as np

from bitlens.edge.geometry import (
    Pyramid,
    could_be_crop,
    crop_around,
    image_quad,
    overlap,
    quad_size,
)
from bitlens.edge.plates.default.finder import Finder
from bitlens.edge.plates.default.proportions import likely_foldings
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.default.speller import Speller
from bitlens.edge.plates.finder_map import Candidate
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SAME_PLACE, SURE, Sighting
from bitlens.edge.runtime.model import Model

_LONG_SHOTS = 3
_SURROUNDINGS = 0.8  # in plate widths: as far as a close look may see
# Of a place, once a plate is found. In a crowd, the scan's may be less.
_LEAST_FURTHER_SCORE = 0.45


class FindAndSpell:
    def __init__(self, model: Model, region: Region, engine: str, threads: int) -> None:
        self._region, self.settings = region, model.settings(Settings)
        self.finder = Finder(model.engine("finder", engine, threads), region, self.settings)
        reader, size = model.engine("reader", engine, threads), model.network("reader").input
        self.speller = Speller(reader, region, self.settings, size)

    def read(self, image: np.ndarray) -> list[Sighting]:
        plates: list[Sighting] = []
        frame, long_shots, doubts = Pyramid(image), _LONG_SHOTS, self.finder.doubts
        for rough in self.finder.scan(frame):
            # Doubtful places are mostly false, so only a few may come to nothing.
            if long_shots == 0 or (len(plates) == 1 and rough.score < _LEAST_FURTHER_SCORE):
                break
            if _is_read(rough, plates):
                continue
            candidate = self.finder.look_closely(frame, rough)
            if not (candidate or plates or doubts(rough)) and rough.is_well_formed:
                candidate = replace(rough, score=0.0)  # the two looks disagree: let it be read
            is_weak = plates and candidate and candidate.score < _LEAST_FURTHER_SCORE
            # A close look at a bumper moves to the plate on it, which may have been read.
            if candidate and not (is_weak or _is_read(candidate, plates)):
                plates += self._read_candidate(image, candidate, is_further=bool(plates))
            if doubts(rough) and (candidate is None or doubts(candidate)):
                long_shots -= 1
        if could_be_crop(image) and all(plate.confidence < SURE for plate in plates):
            corners = [complex(x, y) for x, y in image_quad(image).tolist()]
            whole = Candidate(corners, 0.0, self._foldings_for(image), None)
            plates += self._read_candidate(image, whole)
        return plates

    def read_at(self, image: np.ndarray, places: list[np.ndarray]) -> list[Sighting]:
        """The plates at or near these quads."""
        plates: list[Sighting] = []
        for place in places:
            area, quad = crop_around(image, place, _SURROUNDINGS * quad_size(place)[0])
            rough = Candidate([complex(x, y) for x, y in quad.tolist()], 1.0, {}, None)
            if area.size and (seen := self.finder.look_closely(Pyramid(area), rough)):
                shift = complex(*(place - quad)[0].tolist())
                points = [point + shift for point in seen.points]
                plates += self._read_candidate(image, replace(seen, points=points))
        return plates

    def _foldings_for(self, crop: np.ndarray) -> dict[str, float]:
        """Those whose plates have the nearest proportions come first."""
        aspect = crop.shape[1] / crop.shape[0]
        layouts = [style.layout for style in self._region.styles]
        layouts.sort(key=lambda layout: abs(math.log(layout.aspect / aspect)))
        return dict.fromkeys((layout.folding for layout in layouts), 0.0)

    def _read_candidate(
        self, image: np.ndarray, candidate: Candidate, is_further: bool = False
    ) -> list[Sighting]:
        read = self.speller.spell(image, candidate, is_further)
        least = self.settings.least_confidence
        if self.finder.doubts(candidate):
            least = self.settings.least_doubtful_confidence
        if read is None or read.chance < least:
            return []
        folding, *rivals = likely_foldings(self._region, candidate, read.folding)
        return [
            Sighting(read.text, read.chance, folding, candidate.colour, candidate.quad, (*rivals,))
        ]


def _is_read(place: Candidate, plates: list[Sighting]) -> bool:
    return any(x.confidence > SURE and overlap(x.quad, place.quad) > SAME_PLACE for x in plates)
