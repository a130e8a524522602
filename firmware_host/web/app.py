"""The web application, and the server that runs it beside the gate."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from bitlens.edge.version import VERSION
from bitlens.firmware_host.access.sessions import Sessions
from bitlens.firmware_host.language.catalogue import texts
from bitlens.firmware_host.service import Gate
from bitlens.firmware_host.web.api import accounts, lanes, list_files, lists, record_files, records
from bitlens.firmware_host.web.api.common import TheGate
from bitlens.firmware_host.web.browsers import AddSecurityHeaders
from bitlens.firmware_host.web.credentials import Staff
from bitlens.firmware_host.web.errors import explain_errors
from bitlens.firmware_host.web.metrics import GateCollector
from bitlens.firmware_host.web.middleware import RefuseUnsafeRequests
from bitlens.firmware_host.web.openings import Openings
from bitlens.firmware_host.web.server import running

router = APIRouter()


@router.get("/health")
def health(gate: TheGate) -> JSONResponse:
    """Needs no credential, and so says nothing but `ok` or `fault`."""
    is_well = gate.is_working() and not gate.faults.current()
    return JSONResponse({"status": "ok" if is_well else "fault"}, 200 if is_well else 503)


@router.get("/metrics", response_class=Response)
def metrics(_: Staff, gate: TheGate) -> Response:
    content = prometheus_client.generate_latest(GateCollector(gate))
    return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@router.get("/texts.json", include_in_schema=False)
def page_texts() -> dict[str, Any]:
    """Part of the page, which needs them before anyone has logged in."""
    return {"words": texts("words"), "problems": texts("problems")}


@router.get("/api/openapi.json", include_in_schema=False)
def specification(request: Request, _: Staff) -> dict[str, Any]:
    return request.app.openapi()


def make_app(gate: Gate) -> FastAPI:
    app = FastAPI(title="bitlens gate", version=VERSION, openapi_url=None)
    app.state.gate, app.state.sessions = gate, Sessions(gate.config.site.data)
    app.state.reading, app.state.importing = asyncio.Lock(), asyncio.Lock()
    app.state.openings = {x: Openings(partial(gate.open_lane, x)) for x in gate.config.lanes}
    app.include_router(router)
    for subject in (accounts, lanes, record_files, records, list_files, lists):
        app.include_router(subject.router)
    explain_errors(app)
    app.add_middleware(RefuseUnsafeRequests)
    app.add_middleware(AddSecurityHeaders)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


@contextmanager
def serving(gate: Gate) -> Iterator[threading.Thread]:
    """Serves on a thread. The port is open, or the reason is raised, before this yields."""
    web = gate.config.web
    with running(make_app(gate), web.host, web.port, web.certificate, web.key) as (thread, _):
        yield thread
