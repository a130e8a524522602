"""Who may use the service."""

import base64
import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from bitlens.firmware_host.pictures.refusal import Refusal
from bitlens.firmware_host.web.browsers import is_from_another_site

Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network
_PRIVATE = ("/v1", "/info", "/metrics")  # the rest is the pages, and /health


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Refuses a request before its body is read. Clients in `trusted` need not send the token."""

    def __init__(self, app: ASGIApp, token: str | None, trusted: Sequence[Subnet]) -> None:
        self._app, self._token, self._trusted = app, token, trusted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._objection(scope) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        if is_from_another_site(headers):
            return Refusal(403, "requests from other sites' pages are refused")
        if self._token is None:  # another site may point its own name at this machine
            if is_loopback(_host_name(headers)):
                return None
            return Refusal(403, "without a --token, the address must be localhost or 127.0.0.1")
        if not scope["path"].startswith(_PRIVATE):
            return None
        client = ipaddress.ip_address(scope["client"][0])
        if any(client in subnet for subnet in self._trusted) or hmac.compare_digest(
            _offered_token(headers), self._token.encode()
        ):
            return None
        return Refusal(401, "send the token, as Authorization: Bearer TOKEN")


def _host_name(headers: Headers) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{headers.get('host', 'localhost')}").hostname or ""
    return ""


def _offered_token(headers: Headers) -> bytes:
    """As a bearer, as Plate Recognizer's `Token`, or as the password in an address."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() in ("bearer", "token") else b""
