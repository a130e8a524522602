"""Answering as CodeProject.AI Server's ALPR module does."""

from typing import Any

from fastapi import APIRouter, Request, Response

from bitlens.edge.errors import InputError
from bitlens.edge.plates.reader import TASK, Plate
from bitlens.firmware_host.pictures.desk import Reading
from bitlens.firmware_host.pictures.routes import TAKES_A_PICTURE, box_of, desk_of, page_of

router = APIRouter(tags=["As CodeProject.AI"])
_SIDES = ("x_min", "y_min", "x_max", "y_max")
_MODULE = {"moduleId": "ALPR", "moduleName": "License Plate Reader", "command": "alpr", "code": 200}


@router.post("/v1/image/alpr", openapi_extra=TAKES_A_PICTURE)
@router.post("/v1/vision/alpr", openapi_extra=TAKES_A_PICTURE)
async def alpr(request: Request) -> Response:
    """Also takes `min_confidence`."""
    return await desk_of(request).answer(request, TASK, _describe)


@router.get("/v1/status/ping", include_in_schema=False)
@router.get("/v1/server/status/ping")
async def ping() -> dict[str, bool]:
    """By which a recorder sees that the server is there."""
    return {"success": True}


def _describe(reading: Reading) -> dict[str, Any]:
    try:
        least = float(reading.upload.fields.get("min_confidence") or 0)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError("min_confidence must be a number") from error
    found = [_prediction(plate) for plate in reading.results if plate.confidence >= least]
    labels = ", ".join(prediction["label"] for prediction in found)
    times = ("inferenceMs", "processMs", "analysisRoundTripMs")
    return {
        "success": True,
        "message": f"Found {labels}" if found else "No plates found",
        "count": len(found),
        "predictions": found,
        **dict.fromkeys(times, round(reading.milliseconds)),
        **_MODULE,
    }


def _prediction(plate: Plate) -> dict[str, Any]:
    read = {"confidence": plate.confidence, "label": f"Plate: {plate.text}", "plate": plate.text}
    return read | page_of(plate) | dict(zip(_SIDES, box_of(plate), strict=True))
