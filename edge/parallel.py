"""Sharing a stream of work among threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
