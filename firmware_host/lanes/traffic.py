"""Which vehicles are in a lane, and which of them is in front. It decides nothing.

A vehicle is known by its plates while they show, and otherwise by its look. It holds its place
only while one of the two says that it is still there.
"""

import math
from itertools import combinations

import numpy as np

from bitlens.edge.plates.reader import Plate
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.tracking.course import Course, Movement
from bitlens.edge.plates.tracking.tracker import BREAK_SECONDS, Track, Tracker
from bitlens.edge.plates.tracking.votes import Quorum
from bitlens.firmware_host.config import LaneConfig
from bitlens.firmware_host.lanes.ground import Ground
from bitlens.firmware_host.lanes.scene import Box, Scene
from bitlens.firmware_host.lanes.standing import StandingAtStart
from bitlens.firmware_host.lanes.visit import Visit

OUTAGE_SECONDS = 120.0  # after so long without pictures, nothing that was seen still holds
_STILL_SECONDS = 0.5  # for which a look must match, to show more than a vehicle going by
_STOPPED_SECONDS = 0.8
_HEAD_START_SECONDS = 0.5  # a vehicle may have stopped this long before a look shows it
_FURNITURE_SECONDS = 600.0  # then something with no plate is taken for a part of the lane
_TOO_CLOSE = 0.7  # a body's share of the picture's width
_NARROWEST_VEHICLE, _GIVEN_UP = 2.5, 0.8  # in least plate widths
_AT_REST = (Movement.STOPPED, Movement.UNKNOWN)
_PARTLY_ALIKE = 0.3
_SIDE_BY_SIDE, _WITHDRAWN, _SAME_BODY = 0.9, 0.8, 0.85  # ratios of widths


class Traffic:
    def __init__(self, config: LaneConfig, region: Region) -> None:
        quorum = Quorum(config.agreeing_reads, config.min_confidence, config.min_plate_width)
        self._tracker = Tracker(config.rearm_seconds, quorum)
        self._scene = Scene(_NARROWEST_VEHICLE * config.min_plate_width)
        self._has_barrier = config.rule != "record"
        self._finds_bodies = config.find_vehicles and self._has_barrier
        self._given_up_width = _GIVEN_UP * config.min_plate_width
        self._standing = StandingAtStart()
        self.ground = Ground(config, region)
        self.now = 0.0  # seconds of watching, in which a short outage counts as one break
        self._watched_since = 0.0
        self.visits: list[Visit] = []

    def update(self, image: np.ndarray, plates: list[Plate] | None, gap: float) -> list[Visit]:
        """Take in a frame that came `gap` seconds after the last; with None, it showed nothing
        new. Returns the visits that have ended."""
        if gap > BREAK_SECONDS:
            self._interrupt(gap)
        self.now += min(gap, 1.1 * BREAK_SECONDS) if math.isfinite(gap) else 0
        if gap > BREAK_SECONDS:
            self._watched_since = self.now
        self.ground.height, self.ground.width = image.shape[:2]
        self._standing.update(image, self.now)
        if plates is None:
            self._tracker.hold(self.now)
        else:
            self._tracker.update(plates, image, self.now)
            self._follow_plates(image)
            if self._finds_bodies:
                self._follow_bodies(image)
        for visit in self.visits:
            self._confirm(visit)
        self.visits = [*map(self._follow_through, self.visits)]
        return self._end_visits()

    def front(self) -> Visit | None:
        plated = self.queue()
        lead = plated[0].lead if plated else None
        for visit in self.visits:
            is_unread = visit.look and not visit.tracks and self._is_there(visit)
            if (
                is_unread
                and visit.look
                and (not lead or self.ground.is_ahead_of(visit.look.box, lead))
            ):
                return visit
        return plated[0] if plated else None

    def queue(self) -> list[Visit]:
        """The vehicles with plates that are in the lane, nearest first."""
        scales = {
            x: self.ground.scale(x.lead) for x in self.visits if x.lead and self._is_in_lane(x)
        }
        return sorted(scales, key=lambda visit: -scales[visit])

    def is_abreast(self, visit: Visit) -> bool:
        """Whether another vehicle that has not been let in is about as near."""
        scale = self.ground.scale
        return any(
            other is not visit
            and not other.is_cleared
            and other.lead
            and visit.lead
            and scale(other.lead) > _SIDE_BY_SIDE * scale(visit.lead)
            and other.seen_at >= visit.lead.first_seen
            for other in self.queue()
        )

    def _is_there(self, visit: Visit) -> bool:
        return visit.is_look_matched or visit.is_present(self.now)

    def _is_in_lane(self, visit: Visit) -> bool:
        """One that went beyond the zone without being let in keeps its place."""
        lead, ground = visit.lead, self.ground
        if lead is None or not self._is_there(visit) or ground.is_beside_lane(lead):
            return False
        if lead.votes.count < 2 and self._standing_at(lead):  # a stray read of that vehicle
            return False
        if lead.course.has_retreated and lead.course.place.width < self._given_up_width:
            return False
        is_located = visit.is_plate_visible or visit.is_look_matched
        if visit.is_cleared and not is_located and visit.still_since == math.inf:  # it drove on
            return False
        is_beyond = visit.has_entered and not (visit.is_cleared or lead.course.has_retreated)
        return is_beyond or any(map(ground.is_in_zone, visit.tracks))

    def _standing_at(self, track: Track) -> list[Visit]:
        """The vehicles that stand where this plate is, and are known only by their looks."""
        place = track.course.place
        return [
            x
            for x in self.visits
            if x.is_look_matched and not x.is_plate_visible and x.still_since < self.now
            if x.look and x.look.box.holds(place.x, place.y) and track not in x.tracks
        ]

    def _could_have_come_unread(self) -> bool:
        """A plate that now shows and recedes may then be a front one, on a car that reverses."""
        return self.now - self._watched_since < _STILL_SECONDS or any(
            x.still_since < self.now and x.look.box.width < _TOO_CLOSE * self.ground.width
            for x in self.visits
            if x.look and not (x.tracks or x.is_cleared)
        )

    def _confirm(self, visit: Visit) -> None:
        """Someone who walks past spoils one look, so its standing runs on into the next."""
        look = visit.look if visit.is_look_matched else None
        if not visit.is_present(self.now):
            visit.still_since = math.inf
        if look and self.now - look.time >= _STILL_SECONDS:
            visit.seen_at = self.now
            if self.now - look.time > visit.rest_seconds:
                visit.rest_look, visit.rest_seconds = look, self.now - look.time
            head_start = _HEAD_START_SECONDS if visit.is_look_of_body else 0
            visit.still_since = min(visit.still_since, look.time - head_start)
        elif visit.is_plate_visible:
            visit.seen_at, visit.still_since = self.now, math.inf
            visit.rest_look, visit.rest_seconds = None, 0.0

    def _interrupt(self, gap: float) -> None:
        """Another car may now stand where the last one stood, and look much like it."""
        self._tracker.interrupt()
        for visit in self.visits:
            visit.is_plate_visible = visit.is_look_matched = False
            if visit.tracks or visit.is_cleared or gap > OUTAGE_SECONDS:
                visit.look = visit.rest_look = None
        if gap > OUTAGE_SECONDS:
            self._tracker.forget(self._tracker.tracks)

    def _follow_plates(self, image: np.ndarray) -> None:
        visible = self._tracker.visible
        owners = {track: visit for visit in self.visits for track in visit.tracks}
        for track in visible:
            if track not in owners:
                standing = self._standing.includes(track, image)
                owners[track] = Visit(self.now, [track], was_standing=standing)
                owners[track].may_be_backing = self._has_barrier and self._could_have_come_unread()
                self.visits.append(owners[track])
        for first, second in combinations(visible, 2):
            if self.ground.are_on_one_vehicle(first, second):
                owners |= self._join(owners[first], owners[second])
        for visit in self.visits:
            visit.is_plate_visible = any(track in visible for track in visit.tracks)
            if visit.is_plate_visible and visit.lead:
                self._follow_course(visit, visit.lead)

    def _join(self, first: Visit, second: Visit) -> dict[Track, Visit]:
        """Make one visit of two, unless each has an event already. Returns its plates."""
        kept, other = (second, first) if second.last else (first, second)
        if kept is other or other.last:
            return {}
        kept.tracks += other.tracks
        kept.was_standing |= other.was_standing
        kept.may_be_backing |= other.may_be_backing
        self.visits.remove(other)
        return dict.fromkeys(kept.tracks, kept)

    def _follow_course(self, visit: Visit, lead: Track) -> None:
        course = lead.course
        visit.has_entered |= self.ground.is_in_zone(lead) and not self.ground.is_beside_lane(lead)
        if course.has_advanced or course.has_retreated:
            visit.was_standing = False
            self._standing.release(lead)
        # A plate that is partly hidden looks narrower, and so farther off.
        if visit.is_cleared and lead.latest.plate.text == lead.votes.text:
            width = max(track.course.place.width for track in visit.tracks)
            visit.nearest = max(visit.nearest, width)
            visit.has_withdrawn |= width < _WITHDRAWN * visit.nearest or course.faces_away

    def _follow_bodies(self, image: np.ndarray) -> None:
        scene = self._scene
        scene.update(image, self.now, is_empty=not any(map(self._is_there, self.visits)))
        for visit in self.visits:
            self._check_look(visit)
        for visit in [x for x in self.visits if x.is_plate_visible]:
            self._find_its_look(visit)
        located = [x for x in self.visits if x.is_plate_visible or x.is_look_matched]
        for visit in [x for x in self.visits if not (x.tracks or x.last or x.is_look_matched)]:
            places = [track.course.place for track in self._tracker.visible]
            if visit.look and any(visit.look.box.holds(x, y) for _, x, y, _ in places):
                visit.still_since = math.inf  # it has probably moved off, showing its plate
        bodies = scene.bodies(self._boxes(located))
        if body := next(filter(self.ground.is_body_in_lane, bodies), None):
            self._account_for(body)
        scene.learn([*map(self.ground.body_box, bodies), *self._boxes(located)])

    def _boxes(self, visits: list[Visit]) -> list[Box]:
        boxes = [self.ground.body_box(x.look.box) for x in visits if x.look and x.is_look_of_body]
        return boxes + [self.ground.vehicle_box(x.lead) for x in visits if x.lead]

    def _check_look(self, visit: Visit) -> None:
        look, lead = visit.look, visit.lead
        if look and not lead and self.now - look.time > _FURNITURE_SECONDS:
            self._scene.absorb(look.box)
            look = visit.look = None
        visit.is_look_matched = bool(look and self._is_there(visit) and self._scene.shows(look))
        if not (lead and visit.is_plate_visible):
            if look and visit.rest_look and visit.is_present(self.now):
                if self._scene.shows(visit.rest_look, is_proven=True):
                    visit.look, visit.is_look_matched = visit.rest_look, True
                elif visit.rest_seconds > BREAK_SECONDS:  # people may hide both of its ends
                    visit.is_look_matched |= self._scene.likeness(visit.rest_look) > _PARTLY_ALIKE
            return
        if visit.is_look_of_body or not visit.is_look_matched:
            is_real = lead.votes.count > 1  # one stray read must not hold the lane
            visit.look = self._scene.look_at(self.ground.bumper_box(lead)) if is_real else None
            visit.is_look_matched, visit.is_look_of_body = visit.look is not None, False

    def _find_its_look(self, visit: Visit) -> None:
        """A plate that shows up on a standing vehicle belongs to that vehicle's visit."""
        lead = visit.lead
        if lead is None or lead.votes.count < 2 or lead.course.movement not in _AT_REST:
            return
        for other in self._standing_at(lead):
            if other.look and self.ground.could_bear(other.look.box, lead):
                if not self._join(other, visit) and not other.tracks:
                    self.visits.remove(other)
                other.is_plate_visible = True
                return

    def _account_for(self, body: Box) -> None:
        """It is a vehicle that has just been lost from sight, or else one that shows no plate."""
        if (look := self._scene.look_at(body)) is None:
            return
        lost = [x for x in self.visits if x.look and not (x.is_plate_visible or x.is_look_matched)]
        visit = next((x for x in lost if self._has_become(x, body)), None)
        for other in lost:
            if other is not visit and other.is_look_of_body:
                other.look = None  # it has gone, and must not be found again in its follower
        if visit is None:
            self.visits.append(visit := Visit(-math.inf))
        if visit.rest_seconds < _STOPPED_SECONDS:  # it is only moving slowly
            visit.still_since = math.inf
        visit.look, visit.is_look_matched, visit.is_look_of_body = look, True, True

    def _has_become(self, visit: Visit, body: Box) -> bool:
        """A vehicle that comes on grows, so a smaller or farther body is the one behind it."""
        if visit.look is None or not visit.is_present(self.now):
            return False
        old = visit.look.box
        lowest = min(old.bottom, self.ground.height)
        is_as_wide = body.width > _SAME_BODY * old.width or self.ground.is_cut_off(body)
        has_grown = is_as_wide and body.bottom > lowest - 0.02 * self.ground.height
        has_nothing_to_lose = not (visit.tracks or visit.last)
        looks = filter(None, (visit.look, visit.rest_look))
        likeness = max(self._scene.likeness(look, may_have_moved=True) for look in looks)
        is_it = has_grown or has_nothing_to_lose or likeness > _PARTLY_ALIKE
        return is_it and body.left < old.right and old.left < body.right

    def _follow_through(self, visit: Visit) -> Visit:
        """A vehicle that has gone through and then comes back out is on a new visit."""
        if not (visit.is_cleared and (lead := visit.lead)):
            return visit
        if visit.has_passed:
            return Visit(self.now, visit.tracks, has_entered=True) if visit.faces_away else visit
        if not visit.is_present(self.now) and self.ground.is_at_edge(lead):
            visit.has_passed = True
            for track in visit.tracks:
                track.course = Course(track.course.place)
        return visit

    def _end_visits(self) -> list[Visit]:
        for visit in self.visits:
            is_back = visit.lead and visit.lead.course.movement is Movement.APPROACHING
            if visit.has_withdrawn and is_back and self._has_barrier:
                self._tracker.forget(visit.tracks)  # it is asking again, which is a new visit
        there = [*filter(self._is_there, self.visits)]
        self._tracker.expire(self.now, [track for visit in there for track in visit.tracks])
        followed, ended = set(self._tracker.tracks), []
        for visit in self.visits:
            if tracks := [track for track in visit.tracks if track in followed]:
                visit.tracks = tracks
            elif visit.tracks or visit not in there:
                ended.append(visit)
        self.visits = [visit for visit in self.visits if visit not in ended]
        return ended
