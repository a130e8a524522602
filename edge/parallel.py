"""Sharing a stream of work among threads."""

import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> Iterator[Result]:
    """Like `map`, on this many threads in all, and only a few jobs ahead.

    The caller's thread fetches the jobs, which for a video is half the work. It does a job itself
    whenever the others have enough waiting.
    """
    if threads == 1:
        yield from map(work, jobs)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads - 1) as pool:
        for job in jobs:
            if sum(not future.done() for future in pending) < 2 * threads:
                pending.append(pool.submit(work, job))
            else:
                pending.append(Future())
                pending[-1].set_result(work(job))
            while pending and (pending[0].done() or len(pending) > 5 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def interleaved(
    streams: Sequence[Generator[Result, None, None]],
    threads: int,
    stops: Iterable[Callable[[], None]],
) -> Generator[Result, None, None]:
    """The streams' results as they come, from this many streams at once, taken in order.

    `stops` must make the streams end, for when the caller leaves early or one of them fails.
    """
    if threads <= 1:
        for stream in streams:
            yield from stream
        return
    waiting, is_over = deque(streams), threading.Event()
    results: queue.Queue[Future[Result] | None] = queue.Queue(threads)

    def work() -> None:
        try:
            while not is_over.is_set() and (stream := _next_of(waiting)):
                with closing(stream):
                    for result in stream:
                        (done := Future[Result]()).set_result(result)
                        results.put(done)
        except Exception as error:
            (failed := Future[Result]()).set_exception(error)
            results.put(failed)
        finally:
            results.put(None)

    # Daemons, so that a program which drops the generator can still end.
    workers = [threading.Thread(target=work, daemon=True) for _ in range(threads)]
    for worker in workers:
        worker.start()
    try:
        while threads:
            if outcome := results.get():
                yield outcome.result()
            else:
                threads -= 1
    finally:
        is_over.set()
        for stop in stops:
            stop()
        while threads and not sys.is_finalizing():
            threads -= results.get() is None


def _next_of(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
