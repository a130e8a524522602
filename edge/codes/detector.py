"""Finding picture codes with the SSD."""

import itertools
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bitlens.edge.codes.anchors import LARGEST_CODE, MAPS, SCORE, SHAPE, anchor_boxes, decode_quad
from bitlens.edge.codes.finder import FinderSettings
from bitlens.edge.errors import ModelError
from bitlens.edge.geometry import Pyramid, bounding_box, box_overlaps, box_quad, quad_size, within
from bitlens.edge.runtime.metadata import Chance, Count, Positive
from bitlens.edge.runtime.model import Model
from bitlens.edge.scanning import Brightening, Scan, brightened, padded
from bitlens.edge.suppression import grouped

TASK, NETWORK = "codes", "detector"
LEAST_CLOSE_LOGIT = -4.0
_SURE_LOGIT = 1.5  # parts codes from broken borders, in scenes made from training photos
MOST_ANCHORS, MOST_PLACES = 1500, 60
MOST_BLENDED = 4
OFF_CENTRE, LEAST_SIDE = 0.15, 0.45  # shares of a close view, for the code that it was aimed at
CLOSE_WEIGHT = 2 / 3  # of a close look's logit, against the earlier one


class CodeSettings(Struct, frozen=True):
    maps: str  # the name of its anchors' layout
    scan: Scan = Scan(pixels=57_600, largest_scale=0.75)
    brightening: Brightening = brightened
    largest_code: Count = LARGEST_CODE
    least_logit: float = -1.0  # a doubtful place is worth a try: the checksum has the last word
    same_place: Chance = 0.4  # IoU
    close_look_side: Count = 128
    close_look_margin: Positive = 0.25  # a share of the code's side
    finder: FinderSettings = FinderSettings()


@dataclass(frozen=True, eq=False)
class Place:
    quad: np.ndarray  # clockwise, from any corner
    logit: float  # above 0, it is more likely a code than not

    @property
    def is_accepted(self) -> bool:
        """The detector's own verdict, after a close look."""
        return self.logit > _SURE_LOGIT


class Detector:
    def __init__(self, model: Model, engine: str, threads: int) -> None:
        self.settings = model.settings(CodeSettings)
        if (maps := MAPS.get(self.settings.maps)) is None:
            raise ModelError(f"{model.folder}: its maps are none of: {', '.join(MAPS)}")
        self._maps, self._engine = maps, model.engine(NETWORK, engine, threads)

    def scan(self, frame: Pyramid, largest_scale: float | None = None) -> list[Place]:
        """Places that may be codes, likeliest first."""
        settings = self.settings
        scan = replace(settings.scan, largest_scale=largest_scale or settings.scan.largest_scale)
        last_scale = settings.largest_code / max(frame.image.shape)
        return [
            Place(place.quad * np.float32(span), place.logit)
            for level, span in scan.levels(frame, last_scale)
            for place in self._places(level, settings.least_logit)
        ]

    def look_closely(self, frame: Pyramid, rough: Place) -> Place:
        """The place again, seen square and upright, where the network is at its best."""
        side, margin = self.settings.close_look_side, self.settings.close_look_margin
        around = within(rough.quad, box_quad(-margin, -margin, 1 + margin, 1 + margin))
        for place in self._places(frame.cut(around, side, side), LEAST_CLOSE_LOGIT):
            fractions = place.quad / np.float32(side)
            is_central = np.abs(fractions.mean(axis=0) - 0.5).max() < OFF_CENTRE
            if is_central and min(quad_size(fractions)) > LEAST_SIDE:
                return Place(within(around, fractions), _revised(rough, place.logit))
        return Place(rough.quad, _revised(rough, LEAST_CLOSE_LOGIT))

    def detect(self, frame: Pyramid) -> list[Place]:
        """The detector's own verdicts, without decoding."""
        places = [self.look_closely(frame, rough) for rough in self.scan(frame)]
        places.sort(key=lambda place: -place.logit)
        return [places[group[0]] for group in self._groups([place.quad for place in places])]

    def _places(self, image: np.ndarray, least_logit: float) -> list[Place]:
        image = padded(self.settings.brightening(image), self._maps[-1][0])
        rows, anchors = self._engine.run(image)[0], anchor_boxes(self._maps, *image.shape[1::-1])
        fired = np.flatnonzero(rows[:, SCORE] > least_logit)
        fired = fired[np.argsort(-rows[fired, SCORE])[:MOST_ANCHORS]]
        quads = [*map(decode_quad, rows[fired, SHAPE].tolist(), anchors[fired].tolist())]
        return [
            Place(
                _blended([quads[x] for x in group[:MOST_BLENDED]]),
                float(rows[fired[group[0]], SCORE]),
            )
            for group in self._groups(quads)
        ]

    def _groups(self, quads: list[np.ndarray]) -> list[list[int]]:
        """The index of each quad that is kept, followed by those of its duplicates."""
        boxes = np.array([*map(bounding_box, quads)])

        def duplicates_of(best: int, others: list[int]) -> list[bool]:
            return (box_overlaps(boxes[best], boxes[others]) > self.settings.same_place).tolist()

        return [*itertools.islice(grouped(range(len(quads)), duplicates_of), MOST_PLACES)]


def _revised(rough: Place, logit: float) -> float:
    return rough.logit + CLOSE_WEIGHT * (logit - rough.logit)


def _blended(quads: list[np.ndarray]) -> np.ndarray:
    """The mean of several guesses, which may each start from another corner."""
    starts = [int(np.square(quad - quads[0][0]).sum(axis=1).argmin()) for quad in quads]
    return np.mean([np.vstack([x[i:], x[:i]]) for x, i in zip(quads, starts, strict=True)], axis=0)
