"""Counting right answers for `bitlens eval`, and listing and drawing the wrong ones."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np
from tqdm import tqdm

from bitlens.edge.cli.batch import PictureFolder, marks_of
from bitlens.edge.cli.console import Problems, print_json, printable
from bitlens.edge.errors import UNREADABLE, InputError
from bitlens.edge.geometry import image_quad
from bitlens.edge.sources.images import ImageLike
from bitlens.edge.sources.reading import frames_of_still

Label = TypeVar("Label")
_LABELLED_BY_PLACE = ("codes",)  # in Pascal VOC, which has no field for a page


class Evaluation:
    """`noun` is what is counted, in the plural."""

    def __init__(self, noun: str, as_json: bool, draw: Path | None) -> None:
        self._noun, self._as_json, self.problems = noun, as_json, Problems()
        self._pictures = PictureFolder(draw, "failure") if draw else None
        self._count = 0
        self._failures: list[dict[str, Any]] = []

    def pictures(
        self,
        labelled: Sequence[tuple[Path, Label]],
        unreadable: Callable[[Path, Label], object],
    ) -> Iterator[tuple[Path, Label, Any]]:
        """Each file that opens, as an `ImageLike`: its pixels, or its path if it has pages.

        The others are reported, and passed to `unreadable`.
        """
        for path, label in tqdm(labelled, unit=" pictures", delay=2, disable=None, leave=False):
            try:
                for frame in frames_of_still(path):  # so that a damaged page shows now
                    image = path if frame.index else frame.image
                    if frame.index and self._noun in _LABELLED_BY_PLACE:
                        raise InputError(f"{path}: has several pages, but boxes for only one")
            except UNREADABLE as error:
                self.problems.report(error)
                unreadable(path, label)
            else:
                yield path, label, image

    def add(
        self,
        source: object,
        expected: str,
        read: str | None = None,
        image: ImageLike | None = None,
        results: Sequence[Any] = (),
        place: np.ndarray | None = None,
    ) -> None:
        """Count one answer. `place` is where it was expected, if not in the whole image."""
        self._count += 1
        if read == expected:
            return
        self._failures.append({"source": str(source), "expected": expected, "read": read})
        if self._pictures and image is not None:
            from bitlens.edge.drawing import annotate

            for frame in frames_of_still(image):
                shown = [x for x in results if x.page == frame.page]
                wanted = [(expected, image_quad(frame.image) if place is None else place)]
                marked = annotate(frame.image, marks_of(frame.image, shown), wanted)
                self._pictures.save(str(source), marked, page=frame.page)

    def finish(self, figures: dict[str, Any] | None = None, remark: str = "") -> None:
        """Print the outcome, and exit. `figures` go into the JSON, and `remark` after the text."""
        right = self._count - len(self._failures)
        accuracy = right / max(1, self._count)
        if self._as_json:
            totals = {self._noun: self._count, "right": right, "accuracy": accuracy}
            print_json(totals | (figures or {}) | {"failures": self._failures})
        else:
            for source, expected, read in map(dict.values, self._failures):
                click.echo(printable(f"{source}: expected {expected}, read {read or 'nothing'}"))
            click.echo(f"{right} of {self._count} {self._noun} right ({accuracy:.1%}){remark}")
        self.problems.exit()
