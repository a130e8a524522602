"""The default pipeline: find plates in a small frame, and spell them from the full one."""

import math
from dataclasses import replace

import numpy as np

from bitlens.edge.geometry import (
    Pyramid,
    box_quad,
    could_be_crop,
    crop_around,
    overlap,
    quad_size,
)
from bitlens.edge.plates.default.close_view import across
from bitlens.edge.plates.default.finder import Finder
from bitlens.edge.plates.default.proportions import likely_foldings
from bitlens.edge.plates.default.settings import Settings
from bitlens.edge.plates.default.speller import HOPELESS, Speller, Spelling
from bitlens.edge.plates.finder_map import Candidate
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SAME_PLACE, SURE, Sighting
from bitlens.edge.runtime.model import Model

LONG_SHOTS = 3
# In a draft, a plate this wide reads as well as in the whole picture. Down to the second width, a
# read is kept if its first view is all but certain.
_AMPLE_WIDTH, _LEAST_DRAFT_WIDTH = 128, 48
_LEAST_DRAFT_CHANCE, _LEAST_GLANCE_CHANCE = 0.5, 0.96
_PLATE_LIKE = 0.75  # a close look's score. In drafts of training photos, true plates had over 0.85.
_SURROUNDINGS = 0.8  # in plate widths: as far as a close look may see
# Of a place, once a plate is found. In a crowd, the scan's may be less.
LEAST_FURTHER_SCORE = 0.45


class FindAndSpell:
    def __init__(self, model: Model, region: Region, engine: str, threads: int) -> None:
        self._region, self.settings = region, model.settings(Settings)
        self.finder = Finder(model.engine("finder", engine, threads), region, self.settings)
        reader, size = model.engine("reader", engine, threads), model.network("reader").input
        self.speller = Speller(reader, region, self.settings, size)

    def read(self, image: np.ndarray) -> list[Sighting]:
        return self.read_frame(Pyramid(image))

    def read_frame(self, frame: Pyramid) -> list[Sighting]:
        plates: list[Sighting] = []
        long_shots, doubts = LONG_SHOTS, self.finder.doubts
        for rough in self.finder.scan(frame):
            # Doubtful places are mostly false, so only a few may come to nothing.
            if long_shots == 0 or (len(plates) == 1 and rough.score < LEAST_FURTHER_SCORE):
                break
            if _is_read(rough, plates):
                continue
            candidate, found = self._examine(frame, rough, plates)
            plates += found
            if doubts(rough) and (candidate is None or doubts(candidate)):
                long_shots -= 1
        if could_be_crop(frame.image) and all(plate.confidence < SURE for plate in plates):
            corners = [complex(x, y) for x, y in box_quad(0, 0, *frame.size).tolist()]
            whole = Candidate(corners, 0.0, self._foldings_for(frame.image), None)
            plates += self._sightings(whole, self._spell(frame, whole))
        return plates

    def _examine(
        self, frame: Pyramid, rough: Candidate, plates: list[Sighting]
    ) -> tuple[Candidate | None, list[Sighting]]:
        """What a close look makes of a place, and its read.

        A draft is sharpened, and the place examined again, unless it plainly holds no plate or one
        that reads well.
        """
        is_first_choice = not (plates or self.finder.doubts(rough))
        candidate = self.finder.look_closely(frame, rough)
        if not candidate and is_first_choice and rough.is_well_formed:
            candidate = replace(rough, score=0.0)  # the two looks disagree: let it be read
        is_weak = plates and candidate and candidate.score < LEAST_FURTHER_SCORE
        # A close look at a bumper moves to the plate on it, which may have been read.
        if not candidate or is_weak or _is_read(candidate, plates):
            return candidate, []
        width = abs(across(candidate.points)) * frame.scale or 1
        is_sketchy = frame.depth > 0 and width < _AMPLE_WIDTH
        read = self._spell(frame, candidate, bool(plates), at_a_glance=is_sketchy)
        chance = read.chance if read else 0
        enough = _LEAST_GLANCE_CHANCE if is_sketchy else _LEAST_DRAFT_CHANCE
        if frame.depth == 0 or (width >= _LEAST_DRAFT_WIDTH and chance >= enough):
            return candidate, self._sightings(candidate, read)
        if chance < HOPELESS and candidate.score < _PLATE_LIKE and not is_first_choice:
            return candidate, []
        frame.sharpen(frame.scale * max(_AMPLE_WIDTH / width, 2) if is_sketchy else 1)
        return self._examine(frame, rough, plates)

    def read_at(self, image: np.ndarray, places: list[np.ndarray]) -> list[Sighting]:
        """The plates at or near these quads."""
        plates: list[Sighting] = []
        for place in places:
            area, quad = crop_around(image, place, _SURROUNDINGS * quad_size(place)[0])
            rough = Candidate([complex(x, y) for x, y in quad.tolist()], 1.0, {}, None)
            if area.size and (seen := self.finder.look_closely(Pyramid(area), rough)):
                shift = complex(*(place - quad)[0].tolist())
                seen = replace(seen, points=[point + shift for point in seen.points])
                plates += self._sightings(seen, self.speller.spell(image, seen))
        return plates

    def _foldings_for(self, crop: np.ndarray) -> dict[str, float]:
        """Those whose plates have the nearest proportions come first."""
        aspect = crop.shape[1] / crop.shape[0]
        layouts = [style.layout for style in self._region.styles]
        layouts.sort(key=lambda layout: abs(math.log(layout.aspect / aspect)))
        return dict.fromkeys((layout.folding for layout in layouts), 0.0)

    def _spell(
        self, frame: Pyramid, place: Candidate, is_further: bool = False, at_a_glance: bool = False
    ) -> Spelling | None:
        if frame.depth:
            place = replace(place, points=[point * frame.scale for point in place.points])
        return self.speller.spell(frame.image, place, is_further, at_a_glance)

    def _sightings(self, candidate: Candidate, read: Spelling | None) -> list[Sighting]:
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
