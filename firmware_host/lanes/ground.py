"""Where things stand in a lane. A plate's known size gives the scale around it."""

from functools import lru_cache

import cv2
import numpy as np

from bitlens.edge.plates.region import Region
from bitlens.edge.plates.tracking.tracker import Track
from bitlens.firmware_host.config import LaneConfig
from bitlens.firmware_host.lanes.scene import Box

# In metres from a plate's centre.
_VEHICLE_REACH, _LOWEST_GROUND, _USUAL_GROUND = 1.15, 0.66, 0.44
_BUMPER_REACH, _BUMPER_HEIGHT = 0.65, 0.3
_SECOND_PLATE_SIDEWAYS, _SECOND_PLATE_UPWARDS = 0.9, 1.3
_VEHICLE_WIDTH, _VEHICLE_HEIGHT = 1.75, 1.4
_BODY_MARGIN = 0.15  # of its width
_SAME_DISTANCE = 0.8  # as a ratio of scales


class Ground:
    def __init__(self, config: LaneConfig, region: Region) -> None:
        self._config, self._zone = config, np.array(config.zone, np.float32)
        self._metres_wide = lru_cache(64)(region.metres_wide)
        self.height = self.width = 1  # of the picture

    def scale(self, track: Track) -> float:
        """Pixels to a metre, which is greater for the nearer plate whatever its kind."""
        return track.course.place.width / self._metres_wide(track.votes.text, track.votes.kind)

    def is_near(self, track: Track) -> bool:
        return track.course.place.width >= self._config.min_plate_width

    def is_in_zone(self, track: Track) -> bool:
        return self._zone_holds(track.course.place.x, track.course.place.y)

    def is_beside_lane(self, track: Track) -> bool:
        return self._is_beside(track.course.place.x, track.course.place.y, self.scale(track))

    def is_body_in_lane(self, body: Box) -> bool:
        scale = body.width / _VEHICLE_WIDTH
        if self.is_cut_off(body):
            scale = max(scale, (body.bottom - body.top) / _VEHICLE_HEIGHT)
        # Where its plate would be, whether or not its wheels were made out.
        rows = (body.bottom - _USUAL_GROUND * scale, body.bottom - 1)
        return any(
            self._zone_holds(body.middle, y) and not self._is_beside(body.middle, y, scale)
            for y in rows
        )

    def is_cut_off(self, box: Box) -> bool:
        """Whether only a part of its width shows."""
        return box.left <= 0 or box.right >= self.width - 1

    def is_at_edge(self, track: Track) -> bool:
        _, x, y, width = track.course.place
        return min(x, y, self.width - x, self.height - y) < width or not self.is_in_zone(track)

    def vehicle_box(self, track: Track) -> Box:
        """All that the plate's own vehicle may cover."""
        (_, x, y, _), scale = track.course.place, self.scale(track)
        reach = _VEHICLE_REACH * scale
        return Box(x - reach, 0, x + reach, y + _LOWEST_GROUND * scale)

    def body_box(self, body: Box) -> Box:
        """The same for a body, of which only the parts with edges were seen."""
        margin = _BODY_MARGIN * body.width
        return Box(body.left - margin, 0, body.right + margin, body.bottom + margin)

    def bumper_box(self, track: Track) -> Box:
        """What it is sure to cover."""
        (_, x, y, _), scale = track.course.place, self.scale(track)
        reach, height = _BUMPER_REACH * scale, _BUMPER_HEIGHT * scale
        return Box(x - reach, y - height, x + reach, y + height)

    def is_ahead_of(self, body: Box, track: Track) -> bool:
        """The nearer vehicle meets the road lower in the picture."""
        return body.bottom > track.course.place.y + _USUAL_GROUND * self.scale(track)

    def could_bear(self, body: Box, track: Track) -> bool:
        """A nearer vehicle than the plate's own would be both lower in the picture and wider."""
        own = self.vehicle_box(track)
        return body.bottom <= own.bottom or own.left <= body.left < body.right <= own.right

    def are_on_one_vehicle(self, first: Track, second: Track) -> bool:
        """No other vehicle's plate can show within a vehicle's outline."""
        if first.votes.text == second.votes.text and first.votes.kind == second.votes.kind:
            return True
        farther, nearer = sorted(map(self.scale, (first, second)))
        a, b = first.course.place, second.course.place
        return (
            (self.is_near(first) or self.is_near(second))
            and farther > _SAME_DISTANCE * nearer
            and abs(a.x - b.x) < _SECOND_PLATE_SIDEWAYS * nearer
            and abs(a.y - b.y) < _SECOND_PLATE_UPWARDS * nearer
        )

    def _zone_holds(self, x: float, y: float) -> bool:
        return cv2.pointPolygonTest(self._zone, (x / self.width, y / self.height), False) >= 0

    def _is_beside(self, x: float, y: float, scale: float) -> bool:
        """A zone that has been given sides of its own says where the lane is."""
        has_no_sides = all(self._zone_holds(side * self.width, y) for side in (0.01, 0.99))
        return has_no_sides and abs(x - self.width / 2) > scale * self._config.lane_width / 2
