"""What every request to the gate passes through."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from bitlens.firmware_host.access.importing.sheets import MAX_BYTES
from bitlens.firmware_host.language.problems import Problem
from bitlens.firmware_host.web.browsers import is_from_another_site
from bitlens.firmware_host.web.errors import error_response
from bitlens.firmware_host.web.uploads import LARGEST_UPLOAD

_UPLOAD_LIMITS = {"/api/read": LARGEST_UPLOAD, "/api/lists/import": MAX_BYTES}
_LARGEST_REQUEST = 16_000


class RefuseUnsafeRequests:
    """Refuses cross-site and oversized requests before their bodies are read."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        problem = _objection(scope) if scope["type"] == "http" else None
        await (error_response(problem) if problem else self._app)(scope, receive, send)


def _objection(scope: Scope) -> Problem | None:
    headers = Headers(scope=scope)
    if is_from_another_site(headers):
        return Problem("other_site")
    if "transfer-encoding" in headers:
        return Problem("needs_length")
    limit = _UPLOAD_LIMITS.get(scope["path"], _LARGEST_REQUEST)
    if int(headers.get("content-length", 0)) > limit:
        return Problem("body_too_large", limit=f"{limit:,}")
    return None
