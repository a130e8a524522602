"""Running a web application on a thread, for the gate and for the picture service."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from bitlens.edge.errors import BitlensError, one_line

_MOST_CONNECTIONS = 1000  # after which the answer is 503


@contextmanager
def running(
    app: ASGIApp, host: str, port: int, certificate: Path | None, key: Path | None
) -> Iterator[tuple[threading.Thread, int]]:
    """Gives the thread and the port. That is open, or the reason is raised, before this yields."""
    settings = uvicorn.Config(
        app,
        http="h11",  # which, unlike httptools, limits the size of the headers
        ssl_certfile=certificate,
        ssl_keyfile=key,
        limit_concurrency=_MOST_CONNECTIONS,
        log_config=None,
        log_level="warning",
        proxy_headers=False,  # or anyone could choose the address that they are judged by
        server_header=False,
        lifespan="off",
        timeout_graceful_shutdown=2,
    )
    try:
        settings.load()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BitlensError(f"cannot serve {host}, port {port}: {one_line(error)}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, server = listener.getsockname()[1], uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        yield thread, port
    finally:
        server.should_exit = True
        thread.join(5)
        listener.close()
