"""The count of cars inside follows from the records and the adjustments."""

from contextlib import closing

import pytest

from bitlens.firmware_host.records.events import Decision, new_id
from bitlens.firmware_host.records.store import Store

A, B, MISREAD = "京A11111", "京A22222", "京A11117"


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def passes(store, plate, direction="entry", decision="opened", visit=None):
    made = Decision(visit or new_id(), 1.0, direction, direction, plate, decision, "listed")
    store.add_decision(made, "", [])
    return made.visit


def test_a_late_read_gives_an_opening_its_plate_and_leaves_it_an_opening(store):
    visit = passes(store, "")
    store.add_decision(Decision(visit, 9.0, "entry", "entry", A, "recorded", "read_late"), "", [])
    (event,) = store.events(decision="opened")
    assert (event["plate"], event["reason"], event["time"]) == (A, "listed", 1.0)
    assert [x["reason"] for x in store.decisions(visit)] == ["listed", "read_late"]
    assert store.occupancy() == 1


def test_a_corrected_misread_is_no_longer_a_second_car(store):
    passes(store, A)
    misread = passes(store, MISREAD)
    assert store.occupancy() == 2
    store.correct(misread, A)
    assert store.occupancy() == 1
    store.correct(misread, B)
    assert store.occupancy() == 2


@pytest.mark.parametrize(("direction", "cars"), [("entry", 6), ("exit", 4)])
def test_an_opening_with_no_plate_counts_once_it_is_given_one(store, direction, cars):
    store.set_occupancy(5)
    unread = passes(store, "", direction)
    assert store.occupancy() == 5
    store.correct(unread, A)
    assert store.occupancy() == cars


def test_a_count_by_hand_stands_for_all_that_went_before_it(store):
    unread, waiting = passes(store, ""), passes(store, B, decision="refused")
    store.set_occupancy(10)
    store.correct(unread, A)
    assert store.occupancy() == 10
    passes(store, B, visit=waiting)
    assert store.occupancy() == 11


def test_the_count_outlives_its_events_and_still_follows_corrections(store):
    old = [passes(store, A), passes(store, B)]
    unread = passes(store, "", "exit")
    store.rows("DELETE FROM events WHERE id IN (?, ?)", *old)
    assert (store.occupancy(), store.stays()) == (2, [])
    store.correct(unread, A)
    assert store.occupancy() == 1


def test_a_stay_with_no_exit_is_kept_and_can_be_closed_by_hand(store):
    first, second, _ = passes(store, A), passes(store, A), passes(store, B)
    assert [(x["plate"], x["inside"]) for x in store.stays()] == [(B, 1), (A, 1), (A, 0)]
    assert [store.close_stay(x, 9.0) for x in (first, second, second)] == [False, True, False]
    assert ([x["plate"] for x in store.stays(inside=True)], store.occupancy()) == ([B], 1)
    assert [x["left"] for x in store.stays(before=store.stays()[0]["number"])] == [9.0, None]
