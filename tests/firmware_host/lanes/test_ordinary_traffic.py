"""What drivers and guards really do, with default settings and the real reader."""

from dataclasses import replace
from random import Random

import cv2
import numpy as np
import pytest
from lane_steps import AT_ARM, BUMPER, CAR, OTHER, READER, arrive, bumper_of, outcomes, plate_of
from truth_reader import TruthReader

from benchmarks.gate.traffic.empty_lane import disturb
from benchmarks.gate.traffic.trial import Trial
from benchmarks.gate.traffic.vehicles import PlateCut, make_body
from bitlens.edge.geometry import image_quad
from bitlens.firmware_host.access.entries import Entry
from bitlens.firmware_host.setup.demo import LISTED, STRANGER
from bitlens.firmware_host.setup.generated_footage import Car, ahead
from helpers import REGION, renderer, texts

ADMITTED = (LISTED, "opened", "listed")


def altered(car, change):
    """The car, with `change` done to its plate's pixels."""
    picture = car.picture.copy()
    change(picture[479:541, 391:569, :3])
    return Car(picture, car.plate)


def without_plate(car):
    return altered(car, lambda plate: np.copyto(plate, car.picture[500, 350, :3]))


def with_rendered_plate(kind):
    style = next(x for x in REGION.styles if x.kind == kind and x.layout.folding == "one_row")
    picture = renderer().draw(Random(0), style, LISTED)[:, :, :3]
    picture = cv2.resize(picture, (170, 54), interpolation=cv2.INTER_AREA)
    return make_body(Random(0), PlateCut(LISTED, picture, image_quad(picture))).car


def assert_each_snapshot_shows_its_plate(site):
    for decision in site.decisions:
        assert texts(READER.read(site.snapshots[decision.id])) == [decision.plate]


@pytest.mark.parametrize("seconds", [1, 8])
def test_a_stranger_that_rolled_through_does_not_hold_up_the_next_car(site, seconds):
    site.move(OTHER, 8, -2.6, 2.5)
    site.hold(seconds)
    arrive(site, wait=0.3)
    assert outcomes(site) == [(STRANGER, "refused", "not_listed"), ADMITTED]
    assert site.lane.waiting() is None
    site.hold(1, (CAR, AT_ARM))
    assert site.lane.open_by_hand("guard").plate == LISTED
    assert_each_snapshot_shows_its_plate(site)


def test_after_a_key_switch_cars_may_stop_further_back(site):
    arrive(site, OTHER, wait=2)
    site.move(OTHER, 0.3, -2.6, 1)
    arrive(site, stop=1.2)
    assert site.opened == [LISTED]


def test_a_refused_car_that_backs_off_keeps_its_alert_and_opens_once_it_is_allowed(site):
    arrive(site, OTHER)
    site.move(OTHER, 0.3, 1.8, 1.5)
    site.hold(2, (OTHER, ahead(1.8)))
    assert site.lane.waiting().plate == STRANGER
    site.lists.add(Entry(STRANGER))
    site.hold(0.3, (OTHER, ahead(1.8)))
    assert (site.opened, len({x.visit for x in site.decisions})) == ([STRANGER], 1)


def test_a_car_that_turns_in_from_the_side_and_backs_a_little_is_let_in(site):
    for sideways in np.linspace(2.2, 0, 22).tolist():
        site.show(site.road.frame([(CAR, ahead(0.3, sideways))]))
    site.move(CAR, 0.3, 0.7, 1)
    site.hold(2, (CAR, ahead(0.7)))
    assert outcomes(site) == [ADMITTED]


def test_a_car_that_backs_out_and_returns_gets_a_new_pulse(site):
    arrive(site)
    site.move(CAR, 0.3, 8, 2)
    site.hold(1)
    arrive(site)
    assert outcomes(site) == [ADMITTED] * 2


def test_a_car_that_is_still_there_after_its_pulse_calls_the_guard(site):
    arrive(site, wait=5)
    assert site.lane.waiting() is None
    site.hold(3, (CAR, AT_ARM))
    assert (site.lane.waiting().reason, outcomes(site)) == ("still_waiting", [ADMITTED])
    assert site.lane.open_by_hand("guard").visit == site.decisions[0].visit
    assert site.lane.waiting() is None


@pytest.mark.parametrize(
    "plateless",
    [
        without_plate(OTHER),
        bumper_of(without_plate(CAR)),
        pytest.param(
            bumper_of(without_plate(OTHER)),
            marks=pytest.mark.xfail(strict=True, reason="a plain grey patch passes for sunlight"),
        ),
    ],
    ids=["a silver car", "a red bumper", "a silver bumper"],
)
def test_a_listed_car_waits_behind_one_with_no_plate_and_then_has_its_turn(site, plateless):
    front, behind = (plateless, ahead(0.3, -0.6)), (BUMPER, ahead(2.2, 0.9))
    site.move(plateless, 8, 0.3, 2, -0.6)
    site.move(BUMPER, 10, 2.2, 2, 0.9, [front])
    site.hold(3, front, behind)
    assert LISTED in texts(site.lane.plates)
    assert outcomes(site) == [("", "refused", "no_plate")]
    assert site.lane.open_by_hand("guard").visit == site.decisions[0].visit
    site.move(plateless, 0.3, -2.6, 1.5, -0.6, [behind])
    site.hold(2, behind)
    assert site.opened == ["", LISTED]


def test_a_listed_car_two_metres_to_the_side_opens_only_when_it_pulls_in(site):
    site.move(CAR, 8, 2.2, 2, 2)
    site.hold(4, (CAR, ahead(2.2, 2)))
    assert outcomes(site) == [(LISTED, "refused", "beside_lane")]
    for share in np.linspace(1, 0, 30).tolist():
        site.show(site.road.frame([(CAR, ahead(0.3 + 1.9 * share, 2 * share))]))
    assert site.opened == [LISTED]


@pytest.mark.parametrize("read_as", [None, "沪C37N9D", "沪C37N9", "京B55555"])
def test_a_banned_car_stays_refused_while_its_plate_is_partly_hidden(make_site, read_as):
    """None leaves the hidden plate to the real reader. The others are what a worse one gives."""

    class Fooled:
        region, text = READER.region, None

        def read(self, image):
            return [replace(x, text=self.text or x.text) for x in READER.read(image)]

    site = make_site(reader=(reader := Fooled()), direction="exit")
    site.lists.add(Entry(STRANGER, "deny"))
    arrive(site, OTHER, wait=2)
    reader.text = read_as
    hidden = OTHER if read_as else altered(OTHER, lambda plate: plate[:, -30:].fill(60))
    for step in range(45):
        picture = site.road.frame([(hidden, AT_ARM)])
        picture[-40:, 10 * step : 10 * step + 60] = 0  # someone's foot, so that every frame is read
        site.show(picture)
    reader.text = None
    site.hold(2, (OTHER, AT_ARM))
    assert (outcomes(site), site.relay.pulses) == ([(STRANGER, "refused", "denied")], 0)


@pytest.mark.parametrize("columns", [slice(95, 122), slice(None)], ids=["one character", "all"])
def test_a_smeared_plate_calls_the_guard_within_three_seconds(site, columns):
    smeared = altered(CAR, lambda x: np.copyto(x[:, columns], cv2.blur(x[:, columns], (41, 41))))
    arrive(site, smeared, wait=3.2)
    assert site.lane.waiting().reason in ("no_plate", "unsure_read")
    site.hold(2, (CAR, AT_ARM))  # the driver has wiped it
    assert (site.opened, len({x.visit for x in site.decisions})) == ([LISTED], 1)


@pytest.mark.parametrize(
    ("settings", "direction"),
    [
        ({"policy": "record"}, "entry"),
        ({"direction": "exit"}, "exit"),
        ({}, "exit"),
        ({"direction": "exit", "rear_direction": "entry"}, "entry"),
    ],
)
def test_a_rear_plate_is_recorded_and_opens_nothing(make_site, settings, direction):
    site = make_site(**settings)
    site.move(OTHER, -2, 10, 3)
    site.pause(12)
    assert [(x.plate, x.decision, x.direction) for x in site.decisions] == [
        (STRANGER, "recorded", direction)
    ]
    assert site.relay.pulses == 0
    assert_each_snapshot_shows_its_plate(site)


@pytest.mark.parametrize("second", [(CAR, LISTED), (OTHER, STRANGER)], ids=["same", "another"])
def test_a_vehicle_with_two_listed_plates_gets_one_opening(site, second):
    site.allow_only([LISTED, STRANGER])
    car = make_body(Random(0), plate_of(CAR, LISTED), plate_of(*second)).car
    arrive(site, car, wait=2)
    assert len(site.lane.plates) == 2
    site.move(car, 0.3, -2.6, 1.5)
    site.pause(12)
    assert ([x.decision for x in site.decisions], site.relay.pulses) == (["opened"], 1)


def test_a_yellow_plate_with_a_listed_blue_plates_number_calls_the_guard(site):
    for kind in ("blue", "yellow"):
        car = with_rendered_plate(kind)
        site.move(car, 8, 0.3, 2)
        site.hold(1, (car, AT_ARM))
        site.move(car, 0.3, -2.6 if kind == "blue" else 0.3, 1)
    assert outcomes(site) == [ADMITTED, (LISTED, "refused", "wrong_kind")]
    assert [entry.kind for entry in site.lists.entries_of(LISTED)] == ["blue"]


def test_open_during_a_camera_outage_is_for_the_waiting_car_and_not_for_the_next(site):
    arrive(site, OTHER, wait=2)
    site.now += 20
    opened = site.lane.open_by_hand("guard")
    assert (opened.plate, opened.visit) == (STRANGER, site.decisions[0].visit)
    assert site.lane.waiting() is None
    assert_each_snapshot_shows_its_plate(site)
    site.now += 20
    site.hold(4, (without_plate(OTHER), AT_ARM))
    assert site.lane.waiting().reason == "no_plate"
    unread = site.lane.open_by_hand("guard")
    assert (unread.plate, unread.visit) == ("", site.decisions[-2].visit)


def test_after_a_long_outage_open_is_for_nobody_in_particular(site):
    arrive(site, OTHER)
    site.now += 600
    assert site.lane.waiting() is None
    opened = site.lane.open_by_hand("guard")
    assert (opened.plate, site.snapshots[opened.id]) == ("", None)


def test_a_listed_car_that_goes_by_before_it_can_be_judged_is_recorded(make_site):
    site = make_site(loop=lambda: False)
    site.move(CAR, 8, -2.6, 2.5)
    site.hold(2)
    assert (outcomes(site), site.relay.pulses) == ([(LISTED, "recorded", "passed_unopened")], 0)


def test_a_vehicle_that_stood_there_from_the_start_leaves_no_ghost(make_site):
    site = make_site(warm_up=0)
    site.hold(2, (plateless := without_plate(OTHER), AT_ARM))
    site.move(plateless, 0.3, -2.6, 1)
    site.hold(6)
    arrive(site)
    assert outcomes(site) == [ADMITTED]


def test_people_shadows_headlights_and_the_arm_call_nobody(make_site):
    site = make_site(reader=TruthReader(Random(0)), warm_up=0, size=(480, 270), min_plate_width=40)
    tally = disturb(site, 90, Random(0))
    assert (tally.pop("alerts"), len(tally)) == (0, 4)


def test_a_crowd_that_lingers_calls_nobody(make_site):
    site = make_site(reader=TruthReader(Random(0)), warm_up=0, size=(480, 270), min_plate_width=40)
    trial = Trial(site, Random(0))
    for _ in range(32):
        trial.send_pedestrian()
        trial.wait(0.5)
    assert trial.breaches == []


@pytest.mark.parametrize(("inside", "outage"), [(8, 0), (1, 100)], ids=["at once", "after a gap"])
def test_a_car_that_leaves_soon_after_it_came_in_is_recorded_both_ways(site, inside, outage):
    arrive(site)
    site.move(CAR, 0.3, -2.6, 1)
    site.now += outage
    site.hold(inside)
    site.move(CAR, -2.6, 10, 3)
    site.pause(12)
    assert [x.direction for x in site.decisions] == ["entry", "exit"]
