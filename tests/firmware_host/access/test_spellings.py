import sqlite3
from contextlib import closing

import pytest

from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import Model
from bitlens.firmware_host.access.entries import Entry
from bitlens.firmware_host.access.importing.importer import Importer, Upload
from bitlens.firmware_host.access.lists import AccessLists
from bitlens.firmware_host.faults import Faults

EUROPE = Region.of(Model("europe"))


def load(lists, text):
    plan = Importer(Upload(text.encode(), name="cars.csv"), lists, EUROPE).apply()
    assert plan.is_ready
    return plan


def found(lists, spaced):
    return lists.entries_for(EUROPE, spaced.replace(" ", ""), spaced)


def owners(lists, spaced):
    return [entry.owner for entry in found(lists, spaced)]


def test_accents_and_gaps_tell_plates_apart(lists):
    load(lists, "plate,owner\nB-AB 123,1\nBA-B 123,2\nMU-A 123,3\nake 12,4\nKO-A 7,5")
    assert owners(lists, "B AB 123") == ["1"]
    assert owners(lists, "BA B 123") == ["2"]
    assert owners(lists, "MU A 123") == owners(lists, "MUA123") == ["3"]
    assert owners(lists, "MÜ A 123") == owners(lists, "ÅKE 12") == []
    assert owners(lists, "K0 A 7") == ["5"]
    assert lists.search("BAB123", "bab123", limit=9)[0] == 2


def test_a_list_from_the_first_release_still_opens_and_can_be_updated(tmp_path):
    with closing(sqlite3.connect(tmp_path / "lists.db")) as old, old:
        old.execute(
            """CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, plate, list, owner,
            start, "end", hours, note)"""
        )
        old.execute("INSERT INTO entries VALUES (1, 'MUA123', 'allow', 'Flat 1', '', '', '', '')")
        old.execute("PRAGMA user_version = 1")
    with closing(AccessLists(tmp_path, Faults())) as lists:
        assert owners(lists, "MÜ A 123") == owners(lists, "MU A 123") == ["Flat 1"]
        load(lists, "plate,end\nMÜ-A 123,2030-01-31")
        assert lists.all_entries() == [Entry("MÜ-A123", owner="Flat 1", end="2030-01-31")]
        assert owners(lists, "MU A 123") == []


def test_a_personalised_plate_is_imported_with_a_notice(lists):
    plan = load(lists, "plate,owner\n191-D-12345,1\nMR B0B,2\nHELLO,3\nAB123CD/EF456GH,4")
    assert [x.plate for x in lists.all_entries()] == [
        "191D12345", "MR-B0B", "HELLO", "AB123CD", "EF456GH"
    ]  # fmt: skip
    (notice,) = plan.notices
    assert "HELLO" in str(notice) and "191" not in str(notice)


@pytest.mark.parametrize("columns", ["plate", "plate,owner"])
def test_a_heading_is_not_taken_for_a_personalised_plate(lists, columns):
    load(lists, f"{columns}\nAllowed\nAB123CD\nBlocked\nEF456GH\nTotal")
    assert [x[:2] for x in lists.all_entries()] == [("AB123CD", "allow"), ("EF456GH", "deny")]
