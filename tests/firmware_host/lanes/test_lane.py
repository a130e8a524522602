"""A lane's rules, with the real reader on staged footage."""

import time

import pytest
from lane_steps import AT_ARM, BUMPER, CAR, OTHER, OTHER_BUMPER, READER, arrive, outcomes

from benchmarks.gate.simulated_lane import SimulatedLane, neighbours
from bitlens.edge.sources import frames
from bitlens.firmware_host.access.entries import Entry
from bitlens.firmware_host.setup.demo import LISTED, STRANGER
from bitlens.firmware_host.setup.generated_footage import ahead


def test_a_listed_car_is_let_in_while_it_is_still_approaching(site):
    site.move(CAR, 8, 0.3, 2)
    assert outcomes(site) == [(LISTED, "opened", "listed")]
    assert site.relay.pulses == 1


def test_a_car_that_waits_or_is_briefly_hidden_is_one_visit_until_it_has_been_away(site):
    arrive(site, wait=12)
    site.pause(4)
    site.hold(2, (CAR, AT_ARM))
    assert site.relay.pulses == 1
    site.pause(11)
    arrive(site)
    assert site.opened == [LISTED] * 2
    assert len({x.visit for x in site.decisions}) == 2


def test_a_stranger_is_refused_once_and_shown_to_the_guard_until_it_goes(site):
    site.allow_only(neighbours(READER, STRANGER))
    arrive(site, OTHER, wait=6)
    assert outcomes(site) == [(STRANGER, "refused", "not_listed")]
    assert site.lane.waiting().plate == STRANGER
    site.move(OTHER, 0.3, -1.2, 1)
    site.hold(4, (OTHER, ahead(-1.2)))  # too close for its plate to show
    assert site.lane.waiting().plate == STRANGER
    site.move(OTHER, -1.2, 8, 2)
    assert site.lane.waiting() is None


def test_a_list_edit_lets_a_waiting_car_in_within_its_visit(site):
    arrive(site, OTHER, wait=3)
    site.lists.add(Entry(STRANGER))
    site.hold(0.2, (OTHER, AT_ARM))
    assert [x.decision for x in site.decisions] == ["refused", "opened"]
    assert len({x.visit for x in site.decisions}) == 1


def test_a_failed_pulse_is_recorded_and_given_again_when_the_relay_is_back(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(site.driver, "activate", lambda seconds: open("/no/such/relay"))  # noqa: SIM115
        arrive(site, wait=3)
        assert site.lane.waiting().decision == "failed"
    site.hold(1, (CAR, AT_ARM))
    assert outcomes(site) == [(LISTED, "failed", "relay_failed"), (LISTED, "opened", "listed")]


def test_an_unclear_plate_calls_the_guard_and_a_better_read_lets_it_in(make_site):
    site = make_site(min_plate_width=130)
    site.move(CAR, 8, 1.5, 2)
    site.hold(5, (CAR, ahead(1.5)))
    site.move(CAR, 1.5, -0.3, 2)
    assert outcomes(site) == [(LISTED, "refused", "too_small"), (LISTED, "opened", "listed")]


@pytest.mark.parametrize("metres", [-0.6, -1.1], ids=["plate in view", "plate below the picture"])
def test_a_listed_car_behind_a_stranger_waits_until_the_guard_has_let_that_in(site, metres):
    front, behind = (OTHER, ahead(metres, -0.9)), (BUMPER, ahead(1.6, 0.9))
    site.move(OTHER, 8, metres, 2, -0.9)
    site.move(BUMPER, 10, 1.6, 2, 0.9, [front])
    site.hold(11, behind, front)
    assert site.opened == []
    assert site.lane.open_by_hand("guard").plate == STRANGER
    site.move(OTHER, metres, -2.6, 1, -0.9, [behind])
    site.move(BUMPER, 1.6, 0.3, 2, 0.9)
    assert site.opened == [STRANGER, LISTED]


def test_a_car_that_overshoots_the_loop_and_backs_onto_it_is_let_in(make_site):
    occupied = []
    site = make_site(loop=lambda: bool(occupied))
    site.move(CAR, 8, -0.3, 2)
    site.move(CAR, -0.3, 0.3, 1)
    occupied.append(True)
    site.hold(2, (CAR, AT_ARM))
    assert site.opened == [LISTED]


def test_a_car_on_the_loop_without_a_plate_calls_the_guard(make_site):
    site = make_site(warm_up=10, loop=lambda: True)
    assert outcomes(site) == [("", "refused", "no_plate")]
    assert site.lane.open_by_hand("guard").visit == site.decisions[0].visit
    assert site.lane.waiting() is None


def test_a_standing_car_that_becomes_readable_late_still_needs_motion(tmp_path):
    class Dazzled:
        region = READER.region

        def read(self, image):
            return READER.read(image) if site.lane.frames > 75 else []

    site = SimulatedLane(tmp_path, Dazzled())
    site.allow_only([LISTED])
    site.hold(15, (CAR, AT_ARM))
    site.pause(12)
    site.hold(5, (CAR, AT_ARM))
    assert {reason for _, _, reason in outcomes(site)} == {"standing_at_start"}


def test_two_cars_abreast_open_nothing_and_call_the_guard(site):
    for step in range(90):
        metres = max(0.3, 8 - step / 3)
        site.show(
            site.road.frame([(BUMPER, ahead(metres, 0.6)), (OTHER_BUMPER, ahead(metres, -0.6))])
        )
    assert site.opened == []
    assert site.lane.waiting().reason == "not_in_front"


@pytest.mark.parametrize("seconds", [2, 8])
def test_a_departing_rear_plate_does_not_open_even_if_it_stops(site, seconds):
    site.move(CAR, -1.6, 1, seconds)
    site.hold(5, (CAR, ahead(1)))
    assert site.lane.waiting().reason == "facing_away"
    site.pause(2)
    site.hold(3, (CAR, ahead(1)))
    assert (outcomes(site), site.relay.pulses) == ([(LISTED, "recorded", "rear_plate")], 0)


@pytest.mark.parametrize("seconds", [2, 10])
def test_cross_traffic_does_not_open(site, seconds):
    site.cross(CAR, 0.5, seconds)
    assert site.decisions == []


def test_a_car_outside_the_zone_does_not_open(make_site):
    site = make_site(zone=[(0, 0), (0.3, 0), (0.3, 1), (0, 1)])
    arrive(site, wait=5)
    assert site.decisions == []


def test_the_loop_must_be_occupied(make_site):
    occupied = []
    site = make_site(loop=lambda: bool(occupied))
    arrive(site)
    assert site.opened == []
    occupied.append(True)
    site.hold(0.2, (CAR, AT_ARM))
    assert site.opened == [LISTED]


@pytest.mark.parametrize("release", ["motion", "loop", "guard"])
def test_a_car_standing_at_the_start_needs_motion_the_loop_or_the_guard(make_site, release):
    occupied = []
    site = make_site(warm_up=0, loop=(lambda: bool(occupied)) if release == "loop" else None)
    site.hold(8, (CAR, ahead(1)))
    assert site.relay.pulses == 0
    assert site.lane.waiting().plate == LISTED
    occupied.append(True)
    if release == "guard":
        assert site.lane.open_by_hand("night-shift").actor == "night-shift"
    site.move(CAR, 1, 1 if release == "loop" else 0, 1.5)
    assert site.opened == [LISTED]
    assert len({x.visit for x in site.decisions}) == 1


def test_a_frozen_picture_counts_once(site):
    frozen = site.road.frame([(CAR, AT_ARM)])
    for _ in range(90):
        site.show(frozen)
    assert outcomes(site) == [(LISTED, "refused", "unsure_read")]


def test_late_frames_never_open(make_site):
    site = make_site(warm_up=0)
    site.now = time.monotonic() - 100
    arrive(site)
    assert outcomes(site) == [(LISTED, "failed", "late")]
    assert site.relay.pulses == 0


def test_votes_from_before_an_outage_do_not_open_for_the_next_car(site):
    site.allow_only(["沪A00000"])
    arrive(site)
    site.allow_only([LISTED])
    site.now += 60
    site.hold(3, (OTHER, AT_ARM))
    assert site.opened == []
    assert site.lane.waiting().plate == STRANGER


@pytest.mark.parametrize(
    ("settings", "expected", "pulses"),
    [
        ({"direction": "exit"}, ("opened", "any_plate"), 1),
        ({"direction": "exit", "policy": "listed"}, ("refused", "not_listed"), 0),
        ({"policy": "record"}, ("recorded", "record_only"), 0),
    ],
)
def test_policies(make_site, settings, expected, pulses):
    arrive(site := make_site(**settings), OTHER)
    assert (outcomes(site), site.relay.pulses) == ([(STRANGER, *expected)], pulses)


def test_a_still_scene_is_hardly_read(site):
    before = site.lane.reads
    site.hold(20)
    assert site.lane.reads - before <= 5


def test_only_a_plate_that_is_being_judged_is_read_in_every_frame(make_site):
    site = make_site(loop=lambda: False)

    def reads_in_30_frames(start, end):
        before = site.lane.reads
        site.move(CAR, start, end, 2)
        return site.lane.reads - before

    assert reads_in_30_frames(9, 4) <= 10
    site.move(CAR, 4, 2, 1)
    assert reads_in_30_frames(2, 0) >= 25


@pytest.mark.parametrize("listed", [True, False])
def test_the_real_garage_video(make_site, data, listed):
    site = make_site(warm_up=0)
    site.allow_only(["京QM86H8"] if listed else neighbours(READER, "京QM86H8"))
    for frame in frames(data / "plates/test/garage_approach.avi"):
        site.show(frame.image, fps=30)
    expected = ("opened", "listed") if listed else ("refused", "not_listed")
    assert (outcomes(site), site.relay.pulses) == ([("京QM86H8", *expected)], int(listed))


def test_a_real_car_whose_plate_cannot_be_read_is_seen_and_its_lane_is_quiet_after(tmp_path, data):
    class Blind:
        region, read = READER.region, staticmethod(lambda image: [])

    site = SimulatedLane(tmp_path, Blind())
    pictures = [frame.image for frame in frames(data / "plates/test/garage_approach.avi")][::2]
    for picture in [*pictures[:128], *[pictures[128]] * 60]:
        site.show(picture)
    assert site.lane.waiting().reason == "no_plate"
    for picture in [*pictures[128:], *pictures[-15:] * 6]:
        site.show(picture)
    assert (site.lane.waiting(), len(site.decisions)) == (None, 1)
