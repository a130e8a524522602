"""The picture service's web application."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bitlens.edge.errors import import_extra
from bitlens.edge.pipelines import as_record
from bitlens.edge.tasks import TASKS
from bitlens.edge.version import VERSION
from bitlens.firmware_host.pictures import codeproject, plate_recognizer
from bitlens.firmware_host.pictures.desk import Desk, Limits, Reading
from bitlens.firmware_host.pictures.guard import Guard, Subnet
from bitlens.firmware_host.pictures.metrics import CountRequests
from bitlens.firmware_host.pictures.refusal import Refusal
from bitlens.firmware_host.pictures.routes import TAKES_A_PICTURE, desk_of
from bitlens.firmware_host.web.browsers import AddSecurityHeaders

_STATIC = Path(__file__).with_name("static")
router = APIRouter(tags=["The service"])


@router.get("/health")
async def health() -> dict[str, str]:
    """Needs no token."""
    return {"status": "ok"}


@router.get("/v1")
async def offer(request: Request) -> dict[str, Any]:
    """The version, each pipeline's model, and the limits."""
    desk = desk_of(request)
    models = {task: pipeline.model.name for task, pipeline in desk.pipelines.items()}
    return {"version": VERSION, "pipelines": models, "limits": asdict(desk.limits)}


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    content = prometheus_client.generate_latest(request.app.state.registry)
    return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
async def drop_page() -> Response:
    return FileResponse(_STATIC / "index.html")


@router.get("/docs", include_in_schema=False)
async def openapi_page() -> Response:
    return FileResponse(_STATIC / "docs.html")


def _add_pipeline(app: FastAPI, task: str, is_open: bool) -> None:
    def describe(reading: Reading) -> dict[str, Any]:
        return {task: [*map(as_record, reading.results)]}

    async def read(request: Request) -> Response:
        if not is_open:
            raise Refusal(404, f"{task} has no model here: start bitlens serve with --model")
        return await desk_of(request).answer(request, task, describe)

    entry = TASKS[task]
    result = msgspec.json.schema(entry.pipeline.beside(entry.result).load())["$defs"][entry.result]
    schema = {"type": "object", "properties": {task: {"type": "array", "items": result}}}
    app.post(
        f"/v1/{task}",
        tags=["Pipelines"],
        summary=entry.pipeline.summary,
        responses={200: {"content": {"application/json": {"schema": schema}}}},
        openapi_extra=TAKES_A_PICTURE,
        include_in_schema=is_open,
    )(read)


async def _refuse(request: Request, refusal: Any) -> Response:
    return refusal.response()


def make_app(
    pipelines: dict[str, Any], limits: Limits, token: str | None, trusted: Sequence[Subnet] = ()
) -> ASGIApp:
    """`pipelines` holds the open pipeline of each task, and always one for plates."""
    app = FastAPI(title="bitlens", version=VERSION, docs_url=None, redoc_url=None)
    desk = app.state.desk = Desk(pipelines, limits)
    app.state.region_code = plate_recognizer.region_code(pipelines["plates"])
    for task in TASKS:
        _add_pipeline(app, task, task in pipelines)
    for routes in (plate_recognizer.router, codeproject.router, router):
        app.include_router(routes)
    app.add_exception_handler(Refusal, _refuse)
    specification = app.openapi()
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    specification.setdefault("components", {})["securitySchemes"] = schemes
    swagger = import_extra("fastapi_offline", "serve").__name__  # so the page asks no other host
    app.mount("/swagger", StaticFiles(packages=[(swagger, "static")]))
    app.mount("/static", StaticFiles(directory=_STATIC))

    registry = app.state.registry = prometheus_client.CollectorRegistry()
    prometheus_client.ProcessCollector(registry=registry)
    waiting = prometheus_client.Gauge("bitlens_queue", "Requests in the queue", registry=registry)
    waiting.set_function(lambda: desk.waiting)
    guarded = AddSecurityHeaders(Guard(app, token, trusted))
    return CountRequests(guarded, registry, {*specification["paths"]})
