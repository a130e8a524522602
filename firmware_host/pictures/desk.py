"""The bounded queue in front of the pipelines."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from bitlens.edge.errors import UNREADABLE, MissingExtraError, OutOfMemoryError
from bitlens.edge.sources.images import on_page, open_pages
from bitlens.edge.sources.pages import TooManyPagesError
from bitlens.firmware_host.pictures.refusal import Refusal
from bitlens.firmware_host.web.uploads import LARGEST_UPLOAD, Upload, parse_upload

_LARGE_PIXELS = 16_000_000  # such pictures are decoded one at a time
_STATUSES = {TooManyPagesError: 413, MissingExtraError: 415, OutOfMemoryError: 503}
_BUSY = "the service is busy: try again in a second"


@dataclass(frozen=True)
class Limits:
    threads: int
    queue: int  # requests that wait or are being read
    upload_bytes: int = LARGEST_UPLOAD
    held_bytes: int = 3 * LARGEST_UPLOAD  # of all the uploads together
    upload_seconds: float = 30
    pixels: int = 64_000_000
    pages: int = 500
    all_pixels: int = 5_000_000_000  # of an upload's pages together. 500 of A4 fit.


@dataclass(frozen=True)
class Reading:
    upload: Upload
    results: Sequence[Any]
    milliseconds: float


class Desk:
    """Its counts are changed only on the event loop's thread."""

    def __init__(self, pipelines: dict[str, Any], limits: Limits) -> None:
        self.pipelines, self.limits = pipelines, limits
        self.waiting = self.served = self._held_bytes = 0
        self._workers = ThreadPoolExecutor(limits.threads, "reader")
        self._large_picture = threading.Lock()

    async def answer(
        self, request: Request, task: str, describe: Callable[[Reading], dict[str, Any]]
    ) -> JSONResponse:
        """Reads the request's picture, or raises a `Refusal`."""
        chunks: list[bytes] = []
        try:
            self._check_room(int(request.headers.get("content-length", 0)), 0)
            await asyncio.wait_for(self._receive(request, chunks), self.limits.upload_seconds)
            self._check_room(0, 0)
            self.waiting += 1
            try:
                kind = request.headers.get("content-type", "")
                outcome = await asyncio.get_running_loop().run_in_executor(
                    self._workers, self._outcome, task, kind, chunks, describe
                )
            finally:
                self.waiting -= 1
        except (asyncio.TimeoutError, ClientDisconnect):
            seconds = self.limits.upload_seconds
            raise Refusal(408, f"the upload did not arrive within {seconds:g} seconds") from None
        finally:
            self._held_bytes -= sum(map(len, chunks))
            chunks.clear()  # an exception's traceback would keep them
        if isinstance(outcome, tuple):
            raise Refusal(*outcome)
        self.served += 1
        return outcome

    def _check_room(self, size: int, held: int) -> None:
        """For an upload of this size, of which this much has been taken in."""
        limits = self.limits
        if size > limits.upload_bytes:
            raise Refusal(413, f"the body is over the limit of {limits.upload_bytes:,} bytes")
        if self.waiting >= limits.queue or self._held_bytes + size - held > limits.held_bytes:
            raise Refusal(429, _BUSY)

    async def _receive(self, request: Request, chunks: list[bytes]) -> None:
        size = 0
        async for chunk in request.stream():
            self._check_room(size + len(chunk), size)
            chunks.append(chunk)
            size += len(chunk)
            self._held_bytes += len(chunk)

    def _outcome(
        self, task: str, kind: str, chunks: list[bytes], describe: Callable[[Reading], Any]
    ) -> JSONResponse | tuple[int, str]:
        """A failure is only its status and cause. Its traceback would keep the picture."""
        started = time.perf_counter()
        try:
            upload = parse_upload(kind, b"".join(chunks))
            results = self._read(task, upload.picture)
            elapsed = time.perf_counter() - started
            return JSONResponse(describe(Reading(upload, results, elapsed * 1e3)))
        except Refusal as refusal:
            return refusal.status, str(refusal)
        except UNREADABLE as error:
            return _STATUSES.get(type(error), 400), str(error)

    def _read(self, task: str, content: bytes) -> list[Any]:
        limits, results = self.limits, []
        with open_pages(content, limits.pages) as pages:
            areas = [math.prod(size) for size in pages.sizes]
            if max(areas) > limits.pixels:
                raise Refusal(413, f"the picture is over the limit of {limits.pixels:,} pixels")
            if sum(areas) > limits.all_pixels:
                raise Refusal(413, f"the pages are over the limit of {limits.all_pixels:,} pixels")
            for index, area in enumerate(areas):
                with self._large_picture if area > _LARGE_PIXELS else nullcontext():
                    found = self.pipelines[task].read(pages.picture(index))
                results += on_page(found, pages.number(index))
        return results
