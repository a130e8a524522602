"""A request that is not served, and why."""

from starlette.responses import JSONResponse

from bitlens.edge.errors import BitlensError

_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
}


class Refusal(BitlensError):
    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status

    def response(self) -> JSONResponse:
        """`success` and `error` are what CodeProject.AI's clients look for."""
        content = {"detail": str(self), "success": False, "error": str(self)}
        return JSONResponse(content, self.status, _HEADERS.get(self.status))
