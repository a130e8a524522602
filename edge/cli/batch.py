"""Runs a pipeline over a command line's sources, and prints and draws what it finds."""

import os
import re
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from tqdm import tqdm

from bitlens.edge.cli.console import Problems, print_json, printable
from bitlens.edge.errors import UNREADABLE, BitlensError, memory_for
from bitlens.edge.geometry import image_quad
from bitlens.edge.parallel import in_order
from bitlens.edge.pipelines import as_record
from bitlens.edge.sources.cameras import camera_opener, public_name
from bitlens.edge.sources.folders import PassedOver
from bitlens.edge.sources.images import ImageLike, load_image, on_page, open_pages, save_image
from bitlens.edge.sources.pages import page_name
from bitlens.edge.sources.reading import Frame, Source, expand, frames, is_video, page_frame
from bitlens.edge.tasks import TASKS

# Gives more pictures to save beside each drawn one, by name.
Explain = Callable[[np.ndarray], dict[str, np.ndarray]]
_Job = tuple[Source, Frame | BitlensError | None]


class _Outcome(NamedTuple):
    source: str
    frame: Frame | None  # None for a file of one picture
    image: np.ndarray | None  # a still's is decoded only to be drawn
    results: Sequence[Any]


class PictureFolder:
    """Saves drawn pictures under names that clash neither with their sources nor each other."""

    def __init__(self, folder: Path, tag: str) -> None:
        self._folder, self._tag = folder, tag
        self._stems: dict[str, str] = {}
        self._taken: set[str] = set()

    def save(
        self,
        source: str,
        picture: np.ndarray,
        frame: int | None = None,
        tag: str | None = None,
        page: int | None = None,
    ) -> Path:
        number = f".page{page:04}" if page else "" if frame is None else f".{frame:06}"
        path = self._folder / f"{self.stem_of(source)}{number}.{tag or self._tag}.jpg"
        save_image(path, picture)
        return path

    def stem_of(self, source: str) -> str:
        if source not in self._stems:
            stem = wanted = re.sub(r"[^\w.-]+", "_", Path(source).stem)[-60:].lstrip(".") or "image"
            copies = 1
            while stem.lower() in self._taken:
                copies += 1
                stem = f"{wanted}~{copies}"
            self._stems[source] = stem
            self._taken.add(stem.lower())
        return self._stems[source]


def marks_of(image: np.ndarray, results: Sequence[Any]) -> list[tuple[str, Any]]:
    """Captions with their corners. Results that have no place share the whole picture's."""
    if results and not hasattr(results[0], "corners"):
        return [(", ".join(result.caption for result in results), image_quad(image))]
    return [(result.caption, result.corners) for result in results]


def run_batch(
    task: str,
    sources: Sequence[str],
    as_json: bool,
    draw: Path | None,
    most_results: int | None = None,
    explainer: Callable[[Any], Explain] | None = None,
    combined: tuple[str, Callable[[Sequence[Any]], Sequence[Any]]] | None = None,
    **options: Any,
) -> None:
    """Open a task's pipeline with these `options`, run it over the sources, and exit.

    `combined` names other results to report, and makes them from the pipeline's own.
    """
    name, combine = combined or (task, list)
    workers = _share_threads(sources, options)
    pipeline = TASKS[task].pipeline.load()(**options)

    def read(image: ImageLike) -> Sequence[Any]:
        return combine(pipeline.read(image))[:most_results]

    explain = explainer(pipeline) if explainer else None
    _Batch(name, read, as_json, draw, explain).run(sources, workers)


def _share_threads(sources: Sequence[str], options: dict[str, Any]) -> int:
    """How many frames to read at once. Whole frames share out far better than one frame's layers,
    so the pipeline's own `threads` option becomes 1 wherever there are many."""
    if any(map(camera_opener, sources)):
        return 1  # a frame that waits its turn is a late one
    if len(sources) == 1 and not (is_video(sources[0]) or os.path.isdir(sources[0])):
        return 1
    workers, options["threads"] = options["threads"], 1
    return workers


def _frames_of(source: Any) -> Generator[Frame | BitlensError | None, None, None]:
    """None for a file of one picture, which the workers decode. A bad page spoils no others."""
    if camera_opener(source) or is_video(source):
        yield from frames(source)
        return
    with open_pages(source) as pages:
        if not pages.is_numbered and os.path.isfile(source):  # a pipe can be read only once
            yield None
            return
        for index in range(len(pages)):
            try:
                yield page_frame(str(source), pages, index)
            except UNREADABLE as error:
                yield error


class _Batch:
    """`read` gives dataclass results that have a `caption`, and `corners` if they have a place."""

    def __init__(
        self,
        name: str,
        read: Callable[[ImageLike], Sequence[Any]],
        as_json: bool,
        draw: Path | None,
        explain: Explain | None,
    ) -> None:
        self._explain = explain
        self._name, self._read, self._as_json = name, read, as_json
        self._pictures = PictureFolder(draw, name) if draw else None
        self._problems, self._passed_over = Problems(), PassedOver()

    def run(self, sources: Sequence[str], workers: int) -> None:
        """Results come in the sources' order. Exits with status 1 if any could not be read."""
        # On a terminal the results are the progress, and a bar would only tangle with them.
        quiet = True if sys.stdout.isatty() else None
        with (
            tqdm(unit=" frames", delay=2, disable=quiet, leave=False) as progress,
            closing(self._jobs(sources)) as jobs,
        ):
            for source, outcome in in_order(self._outcome, jobs, workers):
                if isinstance(outcome, BitlensError):
                    self._report(source, outcome)
                else:
                    self._handle(*outcome)
                    progress.update()
        self._passed_over.tell(lambda count: click.echo(printable(count), err=True))
        self._problems.exit()

    def _jobs(self, sources: Sequence[str]) -> Generator[_Job, None, None]:
        for source in sources:
            try:
                items = expand(source, self._passed_over)
            except UNREADABLE as error:
                yield source, error
                continue
            for item in items:
                try:
                    with closing(_frames_of(item)) as stream:
                        yield from ((item, frame) for frame in stream)
                except UNREADABLE as error:
                    yield item, error

    def _outcome(self, job: _Job) -> tuple[Source, _Outcome | BitlensError]:
        source, frame = job
        if isinstance(frame, BitlensError):
            return source, frame
        try:
            if frame:
                with memory_for(page_name(frame.source, frame.page)):
                    results = on_page([*self._read(frame.image)], frame.page)
                return source, _Outcome(frame.source, frame, frame.image, results)
            name = str(source)  # a pipeline may not need all of a file decoded
            with memory_for(name):
                image = load_image(name) if self._pictures else None
                return source, _Outcome(name, None, image, self._read(name))
        except UNREADABLE as error:
            return source, error

    def _handle(
        self, source: str, frame: Frame | None, image: np.ndarray | None, results: Sequence[Any]
    ) -> None:
        index, page = (frame.index, frame.page) if frame else (0, None)
        moment = index if frame and not frame.is_still else None
        if self._as_json:
            place = {"source": source, "frame": index} | ({"page": page} if page else {})
            print_json(place | {self._name: [*map(as_record, results)]})
        else:
            name = page_name(source, page) + ("" if moment is None else f", frame {moment}")
            for result in results:
                click.echo(printable(f"{name}: {result.caption}"))
            if moment is None and not results:
                click.echo(printable(f"{name}: no {self._name}"))
        if self._pictures and image is not None and (results or moment is None):
            from bitlens.edge.drawing import annotate

            self._pictures.save(
                source, annotate(image, marks_of(image, results)), moment, page=page
            )
            for tag, stage in (self._explain(image) if self._explain else {}).items():
                self._pictures.save(source, stage, moment, tag, page)

    def _report(self, source: Source, error: BitlensError) -> None:
        if self._as_json:
            print_json({"source": public_name(source), "error": str(error)})
        self._problems.report(error)
