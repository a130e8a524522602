import numpy as np
import pytest

from bitlens import Plate, PlateReader
from bitlens.edge.geometry import as_corners, box_quad
from bitlens.edge.plates.tracking.course import Course, Movement, Place
from bitlens.edge.plates.tracking.glimpse import Glimpse
from bitlens.edge.plates.tracking.tracker import Tracker
from bitlens.edge.plates.tracking.votes import Quorum, Votes
from bitlens.edge.sources import frames

A, B = "京A12345", "京A12346"


@pytest.mark.parametrize(
    ("reads", "agreed"),
    [
        ([(A, 0.99, 100)] * 3, A),
        ([(A, 0.85, 100)] * 9, None),
        ([(A, 0.99, 79)] * 9, None),
        ([("京A12340", 0.99, 100), ("京A12305", 0.99, 100), ("京A12045", 0.99, 100)] * 2, None),
        ([(B, 0.95, 100)] * 3 + [(A, 0.95, 100)] * 4, None),
        ([(A, 0.99, 100)] * 8 + [(B, 0.5, 100)], None),
        ([(B, 0.95, 100)] * 3 + [(A, 0.95, 130)] * 10, A),
        ([(B, 0.95, 100)] * 3 + [(A, 0.99, 100)] * 99, None),
        ([("京AD1234", 0.95, 100)] * 3 + [("京AD12345", 0.95, 100)] * 10, "京AD12345"),
    ],
    ids=[
        "sure", "unsure", "too small", "no blend", "disputed", "newest differs",
        "a nearer read wins", "a cover changes nothing", "the whole wins over a part",
    ],
)  # fmt: skip
def test_voting(reads, agreed):
    votes = Votes(Quorum(3, 0.9, 80))
    for index, (text, confidence, width) in enumerate(reads):
        votes.add(Glimpse(Plate(text, confidence, "blue", ()), 0, 0, width, index))
    assert getattr(votes.agreed, "text", None) == agreed


@pytest.mark.parametrize(
    ("legs", "movement", "faces_away"),
    [
        ([(0, 1.5)], Movement.APPROACHING, False),
        ([(0, 0.6)], Movement.RECEDING, True),
        ([(0, 0.6), (0, 1)], Movement.STOPPED, True),
        ([(0, 1.5), (0, 0.5), (0, 1)], Movement.STOPPED, False),
        ([(0, 1), (0, 0.5)], Movement.RECEDING, False),
        ([(400, 1)], Movement.CROSSING, False),
        ([(400, 1), (0, 0.88), (0, 1)], Movement.STOPPED, False),
    ],
)
def test_movement(legs, movement, faces_away):
    """Each leg takes two seconds, and has its sideways travel and its growth."""
    course = Course(place := Place(0, 0, 0, 100))
    for sideways, growth in legs:
        for _ in range(20):
            place = Place(place.time + 0.1, place.x + sideways / 20, 0, place.width * growth**0.05)
            course.move_to(place)
    assert (course.movement, course.faces_away) == (movement, faces_away)


def test_a_misread_joins_its_plate_but_not_across_a_camera_outage():
    tracker, rng = Tracker(10, Quorum()), np.random.default_rng(0)

    def show(text, now):
        plate = Plate(text, 0.99, "blue", as_corners(box_quad(10, 10, 110, 40)))
        tracker.update([plate], rng.integers(0, 255, (50, 120, 3), np.uint8), now)

    for index, text in enumerate([A, A, A, B, A]):
        show(text, index / 10)
    assert [track.plate.text for track in tracker.tracks] == [A]
    tracker.interrupt()
    show(B, 3)
    assert [track.plate.text for track in tracker.expire(11)] == [A]
    assert [track.plate.text for track in tracker.tracks] == [B]


@pytest.mark.parametrize(
    ("video", "cars"),
    [
        ("garage_approach.avi", ["京QM86H8"]),
        ("walks/walk-1.mp4", ["粤RZT296", "粤AA90188", "粤A3H03U"]),
        ("walks/walk-2.mp4", ["粤LD10328", "粤MP7043", "粤M2D333"]),
    ],
)
def test_each_car_of_a_real_video_is_one_settled_track(data, video, cars):
    reader, tracker = PlateReader(), Tracker(60, Quorum())
    for frame in frames(data / "plates/test" / video):
        if frame.index % 2 == 0:
            tracker.update(reader.read(frame.image), frame.image, frame.position)
    tracks = sorted(tracker.tracks, key=lambda track: track.first_seen)
    assert [track.plate.text for track in tracks if track.votes.is_settled] == cars


def test_a_rest_dates_from_the_first_read_at_that_place():
    course = Course(Place(0, 0, 0, 140))
    for time, width in enumerate([140, 120, 105, 99, 100, 99, 98]):
        course.move_to(Place(time, 0, 0, width))
    assert course.resting_since == 3
