"""What the routes that take a picture share."""

import math
from typing import Any

from fastapi import Request

from bitlens.edge.plates.reader import Plate
from bitlens.firmware_host.pictures.desk import Desk

_FILE = {"type": "string", "format": "binary"}
# For the OpenAPI page. FastAPI's own forms would be read before the queue could refuse them.
TAKES_A_PICTURE: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {"upload": _FILE},
                    "required": ["upload"],
                }
            },
            "application/octet-stream": {"schema": _FILE},
        },
    },
    "security": [{"token": []}, {}],
    "responses": {
        "400": {"description": "Not a picture that can be read. `detail` says why."},
        "401": {"description": "The token is missing or wrong."},
        "413": {"description": "Too many bytes, pixels or pages."},
        "415": {"description": "A PDF, and the [pdf] extra is not installed."},
        "429": {"description": "The queue is full. Try again in a second."},
    },
}


def desk_of(request: Request) -> Desk:
    return request.app.state.desk


def page_of(plate: Plate) -> dict[str, Any]:
    return {"page": plate.page} if plate.page else {}


def box_of(plate: Plate) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, in whole pixels."""
    xs, ys = zip(*plate.corners, strict=True)
    left, top = (max(0, math.floor(min(each))) for each in (xs, ys))
    return left, top, math.ceil(max(xs)), math.ceil(max(ys))
