"""Every failure as JSON: `detail` in English, and the `code` and `params` that the page words."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from bitlens.edge.errors import MissingExtraError, one_line
from bitlens.firmware_host.config import describe_errors
from bitlens.firmware_host.database import StorageError
from bitlens.firmware_host.language.problems import Problem

_CODES = {
    401: "wrong_login not_logged_in",
    403: "admin_only needs_page_header other_site",
    404: "no_such_entry no_such_lane no_such_event no_such_account no_snapshot",
    409: "entry_changed lists_changed already_listed plate_is_banned time_in_doubt nothing_to_undo "
    "not_inside name_taken own_account lane_has_no_relay",
    411: "needs_length",
    413: "body_too_large",
    429: "too_many_attempts",
    500: "internal_error",
    503: "storage_failed no_picture did_not_open",
}
STATUSES = {code: status for status, codes in _CODES.items() for code in codes.split()}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "60"}}


def error_response(problem: Problem, /, **more: Any) -> JSONResponse:
    status = STATUSES.get(problem.code, 422)
    return JSONResponse(problem.described() | more, status, _HEADERS.get(status))


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, Problem):
        return error_response(error)
    if isinstance(error, RequestValidationError):  # its own answer would echo a password
        problem = Problem("bad_field", field=error.errors()[0]["loc"][-1])
        return error_response(problem, detail=describe_errors(error.errors()))
    if isinstance(error, HTTPException):
        content = Problem("unknown_address").described() | {"detail": error.detail}
        return JSONResponse(content, error.status_code, error.headers)
    if isinstance(error, StorageError | OSError):
        return error_response(Problem("storage_failed"), detail=one_line(error))
    if isinstance(error, ValueError | MissingExtraError):
        return error_response(Problem("bad_request", cause=error), detail=str(error))
    return error_response(Problem("internal_error"))


def explain_errors(app: FastAPI) -> None:
    for kind in (
        RequestValidationError,
        HTTPException,
        ValueError,
        MissingExtraError,
        StorageError,
        OSError,
        Exception,
    ):
        app.add_exception_handler(kind, _explain)
