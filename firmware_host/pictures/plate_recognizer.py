"""Answering as Plate Recognizer's Snapshot SDK does."""

import json
from datetime import datetime, timezone
from typing import Any

from fastapi import APIRouter, Request, Response

from bitlens.edge.errors import InputError
from bitlens.edge.pipelines import reads_latin_plates
from bitlens.edge.plates.reader import TASK, Plate
from bitlens.edge.version import VERSION
from bitlens.firmware_host.pictures.desk import Reading
from bitlens.firmware_host.pictures.routes import TAKES_A_PICTURE, box_of, desk_of, page_of

router = APIRouter(tags=["As Plate Recognizer"])
_MOST_CALLS = 2**31 - 1  # there is no quota, but clients subtract from one
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_NO_VEHICLE = {"score": 0.0, "type": "Unknown", "box": dict.fromkeys(_SIDES, 0)}
_NO_MAKE: dict[str, list] = {"model_make": [], "color": [], "orientation": []}


def region_code(reader: Any) -> str:
    return "unknown" if reads_latin_plates(reader.model) else "cn"


@router.post("/v1/plate-reader", include_in_schema=False)
@router.post("/v1/plate-reader/", openapi_extra=TAKES_A_PICTURE)
async def plate_reader(request: Request) -> Response:
    """Also takes `camera_id`, `timestamp`, `regions`, `mmc` and `config`."""
    desk, region = desk_of(request), request.app.state.region_code

    def describe(reading: Reading) -> dict[str, Any]:
        fields = reading.upload.fields
        least = _least_score(fields.get("config"))
        more = _NO_MAKE if str(fields.get("mmc")).lower() == "true" else {}
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {
            "processing_time": round(reading.milliseconds, 3),
            "results": [
                _result(x, region) | more for x in reading.results if x.confidence >= least
            ],
            "filename": reading.upload.name or "upload.jpg",
            "version": 1,
            "camera_id": _echoed(fields.get("camera_id")),
            "timestamp": _echoed(fields.get("timestamp")) or now,
            "usage": {"calls": desk.served + 1, "max_calls": _MOST_CALLS},
        }

    return await desk.answer(request, TASK, describe)


@router.get("/info/")
async def info(request: Request) -> dict[str, Any]:
    """The version, and the calls that have been served."""
    usage = {"calls": desk_of(request).served}
    return {"version": VERSION, "license_key": "", "total_calls": _MOST_CALLS, "usage": usage}


def _result(plate: Plate, region: str) -> dict[str, Any]:
    read = {"score": round(plate.confidence, 3), "plate": plate.text.lower()}
    return (
        read
        | page_of(plate)
        | {
            "box": dict(zip(_SIDES, box_of(plate), strict=True)),
            "region": {"code": region, "score": 0.0 if region == "unknown" else read["score"]},
            "candidates": [read],
            "dscore": read["score"],
            "vehicle": _NO_VEHICLE,
        }
    )


def _echoed(value: object) -> str | None:
    return str(value)[:200].encode(errors="replace").decode() if value else None


def _least_score(config: Any) -> float:
    """One confidence stands for both of its scores, so the higher threshold holds."""
    try:
        if isinstance(config, str) and len(config) > 10_000:
            raise ValueError
        settings = (json.loads(config or "{}") if isinstance(config, str) else config) or {}
        least = max(float(settings.get(name, 0)) for name in ("threshold_d", "threshold_o"))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError("config must be a JSON object, whose thresholds are numbers") from error
    if settings.get("detection_mode") == "vehicle":
        raise InputError("this service finds plates, not vehicles: leave detection_mode out")
    return least
