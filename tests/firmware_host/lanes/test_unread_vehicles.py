"""What the lane makes of a picture in which it reads no plate."""

from itertools import islice, product
from random import Random

import cv2
import numpy as np
import pytest
from lane_steps import AT_ARM, CAR, READER, outcomes

from benchmarks.gate.traffic.nuisances import draw_arm, pedestrian
from benchmarks.gate.traffic.vehicles import PAINTS, make_body
from bitlens.firmware_host.lanes.scene import Scene
from bitlens.firmware_host.setup.demo import LISTED
from bitlens.firmware_host.setup.generated_footage import Road, ahead


class Dazzled:
    region, is_blind = READER.region, True

    def read(self, image):
        return [] if self.is_blind else READER.read(image)


def painted(paint):
    rng = Random()
    rng.choice = lambda _: paint
    return make_body(rng).car


def with_arm(picture):
    draw_arm(picture, 0)
    return picture


@pytest.mark.parametrize("reach", [(-1.2, 1.5), (1.6, 2.3)], ids=["at the arm", "further back"])
@pytest.mark.parametrize("paint", PAINTS, ids=["white", "black", "silver", "grey", "red", "blue"])
def test_a_car_of_any_colour_is_seen_wherever_the_arm_crosses_it(paint, reach, request):
    if paint == PAINTS[3] and reach[0] > 0:
        reason = "it has the road's own colour, and at 2 m the arm hides its grille and lamps"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    road, car, missed = Road(480, 270), painted(paint), []
    for place in product(np.arange(*reach, 0.2).tolist(), (-0.5, 0, 0.4)):
        scene = Scene(100)
        scene.update(with_arm(road.frame()), 0, is_empty=True)
        scene.update(with_arm(road.frame([(car, ahead(*place))])), 1, is_empty=False)
        missed += [] if scene.bodies([]) else [place]
    assert missed == []


@pytest.mark.parametrize(("degrees", "shift"), [(0, (0, 40)), (3, (-50, -25)), (-2, (30, 10))])
def test_a_knocked_camera_calls_nobody_and_still_sees_the_next_car(make_site, degrees, shift):
    site = make_site(warm_up=0, reader=Dazzled())
    knock = cv2.getRotationMatrix2D((480, 270), degrees, 1)
    knock[:, 2] += shift

    def film(seconds, matrix, *cars):
        picture = with_arm(site.road.frame(cars))
        picture = cv2.warpAffine(picture, matrix, (960, 540), borderMode=cv2.BORDER_REPLICATE)
        for _ in range(seconds * 5):
            site.show(picture, fps=5)

    film(4, np.eye(2, 3))
    film(8, knock)
    assert site.decisions == []
    film(4, knock, (CAR, AT_ARM))
    assert outcomes(site) == [("", "refused", "no_plate")]


def test_a_patch_of_sunlight_calls_nobody(make_site):
    site = make_site(reader=Dazzled())
    picture = site.road.frame()
    picture[300:430, 330:620] = cv2.convertScaleAbs(picture[300:430, 330:620], alpha=1.8)
    for _ in range(40):
        site.show(picture, fps=5)
    assert site.decisions == []


@pytest.mark.parametrize("seed", range(3))
def test_someone_who_lingers_in_front_of_a_car_does_not_end_its_alert(make_site, seed):
    site, car = make_site(reader=Dazzled()), painted(PAINTS[seed])
    site.move(car, 8, 0.3, 2)
    site.hold(3.2, (car, AT_ARM))
    for paint in islice(pedestrian(Random(seed), 5, -0.7, pause=3), 60):
        paint(picture := site.road.frame([(car, AT_ARM)]))
        site.show(picture, fps=5)
        assert site.lane.waiting().visit == site.decisions[0].visit


@pytest.mark.parametrize("cause", ["start", "outage", "dazzle"])
def test_a_car_that_is_first_read_as_it_backs_out_is_not_counted_as_leaving(make_site, cause):
    site = make_site(warm_up=0 if cause == "start" else 4, reader=(reader := Dazzled()))
    if cause == "dazzle":
        site.move(CAR, 8, 0.3, 2)
        site.hold(1.5, (CAR, AT_ARM))
        site.move(CAR, 0.3, 0.5, 0.3)
    site.now += 20 * (cause == "outage")
    reader.is_blind = False
    for metres in np.linspace(0.5, 9, 50).tolist():
        site.show(site.road.frame([(CAR, ahead(metres))]))
    site.pause(12)
    assert [(x.plate, x.decision, x.direction) for x in site.decisions] == [
        (LISTED, "refused", "entry")
    ]


def test_a_plate_that_is_read_after_the_guard_opened_joins_that_event(make_site):
    site = make_site(reader=(reader := Dazzled()))
    site.move(CAR, 8, 0.3, 2)
    site.hold(3.5, (CAR, AT_ARM))
    opened = site.lane.open_by_hand("guard")
    reader.is_blind = False
    site.hold(2, (CAR, AT_ARM))
    late = site.decisions[-1]
    assert (late.visit, late.plate, late.reason) == (opened.visit, LISTED, "read_late")
    assert site.relay.pulses == 1
