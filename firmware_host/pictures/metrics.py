"""The picture service's figures for Prometheus."""

import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class CountRequests:
    """Other paths than these share one label, so that a stranger cannot add series."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry, paths: Collection[str]) -> None:
        self._app, self._paths = app, paths
        self._requests = Counter(
            "bitlens_requests", "Requests answered", ["path", "status"], registry=registry
        )
        self._seconds = Histogram(
            "bitlens_request_seconds", "Time to a good answer", ["path"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["path"] if scope["path"] in self._paths else "other"
                self._requests.labels(path, message["status"]).inc()
                if message["status"] == 200:
                    self._seconds.labels(path).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, count_and_send)
