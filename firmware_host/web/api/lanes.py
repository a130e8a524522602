"""The API for what is happening now: status, live pictures, opening, and reading an upload."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool

from bitlens.edge.pipelines import as_record
from bitlens.edge.sources.cameras import public_name
from bitlens.firmware_host.lanes.lane import Lane
from bitlens.firmware_host.lanes.watcher import draw_lane
from bitlens.firmware_host.language.problems import Problem
from bitlens.firmware_host.records.events import OPENED
from bitlens.firmware_host.records.retention import to_jpeg
from bitlens.firmware_host.service import Gate
from bitlens.firmware_host.web.api.common import TheGate, lane_name
from bitlens.firmware_host.web.credentials import Admin, Staff
from bitlens.firmware_host.web.uploads import parse_upload

router = APIRouter(prefix="/api")


def _lane(gate: Gate, name: str) -> Lane:
    if name not in gate.lanes:
        raise Problem("no_such_lane")
    return gate.lanes[name]


def _describe(gate: Gate, lane: Lane) -> dict[str, Any]:
    config, waiting = lane.config, lane.waiting()
    relay = gate.relays.get(config.relay or "")
    return {
        "id": lane.name,
        "name": lane_name(gate, lane.name),
        "source": public_name(config.source),
        "direction": config.direction,
        "policy": config.rule,
        "frames": lane.frames,
        "lag_ms": round(gate.watchers[lane.name].lag * 1000, 1),
        "relay": relay and {"active": relay.is_active, "pulses": relay.pulses},
        "waiting": waiting and waiting.message(gate.config.site.id, gate.clock),
    }


def _lanes_by_part(gate: Gate) -> dict[str, list[str]]:
    """The names of the lanes that a fault of each camera, relay or loop affects."""
    names: dict[str, list[str]] = {}
    for key, lane in gate.config.lanes.items():
        loop = lane.loop and lane.loop.line
        for kind, part in (("camera", key), ("relay", lane.relay), ("loop", loop)):
            if part is not None:
                names.setdefault(f"{kind}:{part}", []).append(lane_name(gate, key))
    return names


@router.get("/status")
def status(user: Staff, gate: TheGate) -> dict[str, Any]:
    """The site, its faults, and each lane with the car that waits there, if any."""
    return {
        "site": gate.config.site.name or gate.config.site.id,
        "user": user._asdict(),
        "time": gate.clock.iso(gate.clock.now()),
        "occupancy": gate.occupancy(),
        "faults": gate.faults.current(),
        "fault_lanes": _lanes_by_part(gate),
        "lanes": [_describe(gate, lane) for lane in gate.lanes.values()],
    }


@router.get("/lanes/{name}/picture", response_class=Response)
def picture(name: str, _: Staff, gate: TheGate) -> Response:
    """The newest frame as JPEG, with the zone and the reads drawn on it."""
    lane = _lane(gate, name)
    if lane.image is None:
        raise Problem("no_picture")
    return Response(
        to_jpeg(draw_lane(lane.image, lane.config, lane.plates)), media_type="image/jpeg"
    )


@router.post("/lanes/{name}/open")
def open_lane(
    name: str,
    request: Request,
    user: Staff,
    gate: TheGate,
    idempotency_key: Annotated[str | None, Header(max_length=100)] = None,
) -> dict[str, Any]:
    """Pulse the lane's relay. `repeated` says that an earlier request's pulse served this."""
    config = _lane(gate, name).config
    if config.relay is None:
        raise Problem("lane_has_no_relay")
    decision, is_repeat = request.app.state.openings[name].open(user.name, idempotency_key)
    if decision.decision != OPENED:
        raise Problem("did_not_open", lane=lane_name(gate, name))
    return decision.message(gate.config.site.id, gate.clock) | {"repeated": is_repeat}


@router.post("/clock/confirm", status_code=204)
def confirm_clock(user: Admin, gate: TheGate) -> None:
    """Vouch for the machine's time, on a site with no time server."""
    gate.clock.confirm()
    gate.recorder.note(user.name, "confirm_clock")


@router.post("/read")
async def read(request: Request, _: Staff, gate: TheGate) -> dict[str, Any]:
    """Read the plates in the image that is the body, or in its form. It never opens anything."""
    body, kind = await request.body(), request.headers.get("content-type", "")
    one_at_a_time: asyncio.Lock = request.app.state.reading  # a decoded photo can take 400 MB
    async with one_at_a_time:
        plates = await run_in_threadpool(lambda: gate.reader.read(parse_upload(kind, body).picture))
    return {"plates": [*map(as_record, plates)]}
