"""How a plate moves. Its width stands for its nearness, so no calibration is needed."""

import math
import statistics
from collections import deque
from enum import Enum
from typing import NamedTuple

_WINDOW_SECONDS = 0.6
_TURN = 1.08  # the change of width that shows an approach or a retreat
_FAR_RETREAT = 0.8
_LEAST_GROWTH = 0.025  # within the window
_REST_GROWTH, _REST_TRAVEL = 0.04, 0.2  # the second in plate widths
_STOP_SECONDS, _STOP_SECONDS_AFTER_CROSSING = 0.8, 1.5  # cross traffic may pause too
# Plate widths of sideways travel for each unit of log growth. At 6 m, an approach 30° off the
# camera's axis gives 8, and traffic at 75° gives 50.
_CROSSING, _LEAST_CROSSING = 20, 0.4


class Movement(Enum):
    UNKNOWN = "unknown"
    APPROACHING = "approaching"
    STOPPED = "stopped"
    RECEDING = "receding"
    CROSSING = "crossing"


class Place(NamedTuple):
    time: float
    x: float
    y: float
    width: float


class Course:
    def __init__(self, place: Place) -> None:
        self.place = self._rest = place  # the newest, with a smoothed width; where it came to rest
        self.movement = Movement.UNKNOWN
        self.heading = Movement.UNKNOWN  # approaching or receding, since it last turned
        self._first_movement = Movement.UNKNOWN
        self._places: deque[Place] = deque(maxlen=120)
        self._widths: deque[float] = deque(maxlen=3)
        self._reads: deque[Place] = deque(maxlen=120)
        self._first_width = self.peak_width = 0.0
        self._widest, self._narrowest = 0.0, math.inf  # since it last turned
        self._came_across = self._has_stopped = False

    @property
    def resting_since(self) -> float:
        return self._rest.time

    @property
    def has_advanced(self) -> bool:
        """Whether it has come clearly nearer than where it was first seen."""
        return self.peak_width > _TURN * self._first_width

    @property
    def has_retreated(self) -> bool:
        """Whether it is much farther off than it has been."""
        return self.place.width < _FAR_RETREAT * self.peak_width

    @property
    def is_coming(self) -> bool:
        """Whether it heads this way, even if it was seen too briefly for `heading` to say so."""
        if self.heading is not Movement.UNKNOWN or self._came_across or not self._reads:
            return self.heading is Movement.APPROACHING
        return _change(self._reads[0], self._reads[-1])[0] > _REST_GROWTH

    @property
    def faces_away(self) -> bool:
        """Whether it has only ever gone away, as a rear plate does, and has not just backed off."""
        if self.heading is not Movement.RECEDING or self.has_advanced:
            return False
        return self._first_movement is Movement.RECEDING or (
            self.has_retreated and not self._has_stopped
        )

    def move_to(self, place: Place) -> None:
        self._reads.append(place)
        self._widths.append(place.width)
        self.place = place._replace(width=statistics.median(self._widths))
        self.stay(place.time)

    def stay(self, now: float) -> None:
        self.place = self.place._replace(time=now)
        self._places.append(self.place)
        while len(self._places) > 2 and now - self._places[1].time >= _WINDOW_SECONDS:
            self._places.popleft()
        self._follow_width()
        if _has_moved(self._rest, self.place) or len(self._places) == 1:
            self._rest = self.place._replace(time=self._arrived_at())
        self.movement = self._movement()
        self._has_stopped |= self.movement is Movement.STOPPED and not self.faces_away
        if self._first_movement is Movement.UNKNOWN:
            self._first_movement = self.movement

    def forget_recent(self) -> None:
        """After a break. Which way it was heading still holds."""
        self._places.clear()
        self._widths.clear()
        self._reads.clear()
        self.movement = Movement.UNKNOWN

    def _arrived_at(self) -> float:
        """When reads first put it where it is now. The smoothed width only shows that later."""
        time = self.place.time
        for read in reversed(self._reads):
            if _has_moved(read, self.place):
                break
            time = read.time
        return time

    def _follow_width(self) -> None:
        if len(self._widths) < 3 and self.place.time - self._places[0].time < 0.2:
            return  # one or two widths are too noisy to start from
        width = self.place.width
        self._first_width = self._first_width or width
        self.peak_width = max(self.peak_width, width)
        self._widest, self._narrowest = max(self._widest, width), min(self._narrowest, width)
        if width > self._narrowest * _TURN and self.heading is not Movement.APPROACHING:
            self.heading, self._widest = Movement.APPROACHING, width
        elif width * _TURN < self._widest and self.heading is not Movement.RECEDING:
            self.heading, self._narrowest = Movement.RECEDING, width

    def _movement(self) -> Movement:
        first, last = self._places[0], self.place
        growth, sideways = _change(first, last)[0], abs(last.x - first.x) / last.width
        wait = _STOP_SECONDS_AFTER_CROSSING if self._came_across else _STOP_SECONDS
        if last.time - self._rest.time >= wait:
            return Movement.STOPPED
        if sideways > max(_LEAST_CROSSING, _CROSSING * abs(growth)):
            self._came_across = True
            return Movement.CROSSING
        way = Movement.APPROACHING if growth > 0 else Movement.RECEDING
        if abs(growth) > _LEAST_GROWTH and way is self.heading:
            self._came_across = False
            return way
        return Movement.UNKNOWN


def _has_moved(then: Place, now: Place) -> bool:
    growth, travel = _change(then, now)
    return abs(growth) > _REST_GROWTH or travel > _REST_TRAVEL


def _change(then: Place, now: Place) -> tuple[float, float]:
    """The log of its growth, and its travel in plate widths."""
    return math.log(now.width / then.width), math.hypot(now.x - then.x, now.y - then.y) / now.width
