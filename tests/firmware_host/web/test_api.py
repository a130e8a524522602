import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.gate.loopback import free_port, wait_for
from benchmarks.gate.running_gate import RunningGate, lane
from bitlens.firmware_host.setup.demo import LISTED
from helpers import EXAMPLE, bitlens

PASSWORD, PAGE = "a long password", {"x-requested-with": "test"}


@pytest.fixture(scope="module")
def gate(tmp_path_factory, clips):
    lanes = {
        "entry": lane(clips["empty"], repeat_video=True),
        "dark": lane(f"rtsp://admin:camera-secret@127.0.0.1:{free_port()}/1"),
    }
    with RunningGate(tmp_path_factory.mktemp("gate"), lanes=lanes) as gate:
        gate.accounts.set_password("night", "guard", PASSWORD)
        yield gate


def visitor(gate, address="127.0.0.1"):
    return httpx.Client(
        base_url=gate.url, transport=httpx.HTTPTransport(local_address=address), timeout=30
    )


@pytest.fixture
def guard(gate):
    with visitor(gate) as client:
        client.post("/api/login", json={"name": "night", "password": PASSWORD}).raise_for_status()
        yield client


def pulses(gate):
    return gate.get("status")["lanes"][0]["relay"]["pulses"]


def test_everything_but_health_and_login_needs_a_credential(gate):
    paths = gate.get("openapi.json")["paths"] | {"/api/openapi.json": ["get"]}
    open_paths = {
        path
        for path, methods in paths.items()
        for method in methods
        for headers in ({}, {"authorization": "Bearer wrong"})
        if visitor(gate)
        .request(method, path.format(name="entry", event_id="1", entry_id=1), headers=headers)
        .status_code
        != 401
    }
    assert len(paths) > 15
    assert open_paths == {"/health", "/api/login"}
    assert list(visitor(gate).get("/health").json()) == ["status"]


def test_a_manual_opening_records_who_acted(gate, guard):
    assert guard.post("/api/lanes/entry/open", headers=PAGE).json()["decision"] == "opened"
    wait_for(
        lambda: any((x["actor"], x["action"]) == ("night", "open") for x in gate.get("actions"))
    )
    event = gate.get("events")[0]
    assert (event["actor"], event["reason"], event["time"][-6:]) == ("night", "manual", "+08:00")
    day = event["time"][:10]
    assert gate.get("events", since=day, until=day)[0] == gate.get("events")[0]
    assert gate.get("events", until="2020-01-01") == []
    assert (
        guard.patch(
            f"/api/events/{event['id']}", json={"plate": "京a·54321"}, headers=PAGE
        ).status_code
        == 204
    )
    assert [x["id"] for x in gate.get("events", plate="a543")] == [event["id"]]


def test_other_sites_cannot_open_the_gate(gate, guard):
    before = pulses(gate)
    for headers in ({}, PAGE | {"origin": "http://127.0.0.1:1"}, PAGE | {"origin": "null"}):
        assert guard.post("/api/lanes/entry/open", headers=headers).status_code == 403
    assert guard.get("/api/lanes/entry/open").status_code in (404, 405)
    assert pulses(gate) == before


def test_a_guard_gives_day_passes_but_cannot_edit_lists_or_overrule_a_ban(gate, guard):
    assert guard.post("/api/lists", json={"plate": "沪A00001"}, headers=PAGE).status_code == 403
    assert guard.get("/api/lists/export").status_code == 403
    given = guard.post("/api/passes", json={"plate": "沪A00001"}, headers=PAGE).json()
    assert (given["list"], given["end"]) == ("visitor", gate.get("status")["time"][:10])
    gate.api.post("/api/lists", json={"plate": "沪A00002", "list": "deny"})
    assert guard.post("/api/passes", json={"plate": "沪A00002"}, headers=PAGE).status_code == 409


def test_logins_are_rate_limited_by_address(gate):
    guesser, login = visitor(gate, "127.0.0.2"), {"name": "night", "password": "guess"}
    codes = [
        guesser.post(
            "/api/login", json=login, headers={"x-forwarded-for": f"127.0.1.{i}"}
        ).status_code
        for i in range(7)
    ]
    assert codes == [401] * 5 + [429] * 2
    right = login | {"password": PASSWORD}
    assert guesser.post("/api/login", json=right).status_code == 429
    cookie = visitor(gate).post("/api/login", json=right).headers["set-cookie"].lower()
    assert "httponly" in cookie
    assert "samesite=strict" in cookie


def test_a_password_reset_ends_sessions(gate):
    client = visitor(gate)
    password = bitlens("gate", "password", gate.config, "relief").stdout.strip()
    assert (
        client.post("/api/login", json={"name": "relief", "password": password}).json()["role"]
        == "guard"
    )
    assert password not in (gate.folder / "data/accounts.json").read_text()
    assert client.get("/api/status").status_code == 200
    bitlens("gate", "password", gate.config, "relief")
    assert client.get("/api/status").status_code == 401


def test_list_editing_and_a_failed_import(gate):
    key = gate.api.post("/api/lists", json={"plate": "粤b 11111", "end": "2030/1/2"}).json()["id"]
    gate.api.put(
        f"/api/lists/{key}", json={"plate": "粤B22222", "owner": "=1+1"}
    ).raise_for_status()
    assert [x["plate"] for x in gate.get("lists", search="粤b")["entries"]] == ["粤B22222"]
    before = gate.api.get("/api/lists/export").content
    failed = gate.api.post(
        "/api/lists/import?replace=true", content="plate\n京A11111\nnonsense\n".encode()
    )
    assert (failed.status_code, "row 3" in failed.json()["detail"]) == (422, True)
    assert (
        gate.api.post("/api/lists", json={"plate": "粤B33333", "until": "2030-01-01"}).status_code
        == 422
    )
    assert gate.api.get("/api/lists/export").content == before
    assert gate.api.delete(f"/api/lists/{key}").status_code == 204
    assert gate.api.delete(f"/api/lists/{key}").status_code == 404


def test_an_upload_is_read_within_its_limit_and_opens_nothing(gate):
    gate.api.post("/api/lists", json={"plate": LISTED})
    before = pulses(gate)
    assert (
        gate.api.post("/api/read", content=EXAMPLE.read_bytes()).json()["plates"][0]["text"]
        == LISTED
    )
    form = gate.api.post("/api/read", files={"upload": EXAMPLE.read_bytes()})
    assert form.json()["plates"][0]["text"] == LISTED
    assert "not an image" in gate.api.post("/api/read", content=b"words").json()["detail"]
    assert gate.api.post("/api/read", content=bytes(50_000_001)).status_code == 413
    assert gate.api.post("/api/read", content=iter([b"no length"])).status_code == 411
    assert pulses(gate) == before


def test_a_missing_camera_is_a_fault_that_does_not_show_its_password(gate):
    wait_for(lambda: "camera:dark" in gate.get("status")["faults"])
    assert gate.api.get("/health").status_code == 503
    metrics = gate.api.get("/metrics").text
    samples = {
        (x.name, *x.labels.values()): x.value
        for family in text_string_to_metric_families(metrics)
        for x in family.samples
    }
    assert samples["bitlens_fault", "camera:dark"] == 1
    assert samples["bitlens_frames_total", "entry"] > 0
    assert "camera-secret" not in metrics + gate.api.get("/api/status").text + gate.log.read_text()
