"""One document's text, read only as far as it is asked for, and its place."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bitlens.edge.documents.outline import (
    find_outline,
    from_top_left,
    holds,
    outline_around,
    paper_around,
    widened,
)
from bitlens.edge.documents.picture import Suggestion
from bitlens.edge.documents.text import TextLine, TextReader, in_reading_order
from bitlens.edge.documents.untilting import untilted_views, view_of
from bitlens.edge.geometry import Corners, as_corners, image_quad

OtherReader = Callable[[np.ndarray], Iterable[str] | str]
_SURE_HEADING = 4  # characters
_SLACK = 0.05  # of a document's size, by which its outline may be off
_SURE_LINE, _PRINT_SLACK = 0.8, 0.02  # a confidence, and a share of the size as above


class Perusal:
    """Of the place where a kind was `seen`, or else of the whole picture."""

    def __init__(
        self,
        reader: TextReader,
        other_reader: OtherReader | None,
        pixels: int,
        image: np.ndarray,
        seen: Suggestion | None = None,
    ) -> None:
        self._reader, self._other_reader, self._pixels = reader, other_reader, pixels
        self._image, self._area = image, seen.area if seen else image
        self._origin = complex(*seen.origin) if seen else 0j
        self._outline = find_outline(image, seen.shares) if seen else None
        self._heading, self._read = 0j, list[TextLine]()

    def full_text(self) -> list[str]:
        """In reading order."""
        if self._other_reader:
            return [*self._others_lines(self._other_reader, self._area)]
        return [line.text for line in in_reading_order([*self._own_lines()])]

    def lines(self) -> Iterator[str]:
        """Without those of a paper that lies beside this one, which might speak against it."""
        if self._other_reader:
            yield from self._others_lines(self._other_reader, self._area)
            return
        for line in self._own_lines():
            self._read.append(line)
            if self._is_on_the_paper(self._origin + line.middle):
                self._heading += line.heading
                yield line.text

    def straightened(self) -> Iterator[Iterator[str]]:
        """The lines of each view: by the paper's corners, and then by its strokes."""
        if self._outline is not None:
            yield self._lines_of(*view_of(self._image, widened(self._outline, _SLACK / 2)))
        yield from (self._lines_of(*view) for view in untilted_views(self._area))

    def corners(self, seen: Suggestion | None, keywords_in: Callable[[str], set[str]]) -> Corners:
        """Where the picture network has not `seen` the document, its print tells where it is."""
        if (outline := self._outline) is None:
            outline = find_outline(self._image, seen.shares if seen else self._printed_part())
        elif seen and len(printed := self._own_print(keywords_in)):
            paper = widened(outline, _PRINT_SLACK)
            if not all(holds(paper, complex(*point)) for point in printed):
                outline = outline_around(self._image, seen.shares, printed)
        lines = self._own_lines()  # unless the words so far have shown which way is up
        while abs(self._heading) < _SURE_HEADING and (line := next(lines, None)):
            self._heading += line.heading * self._is_on_the_paper(self._origin + line.middle)
        return as_corners(from_top_left(outline, self._heading or 1))

    def _is_on_the_paper(self, point: complex) -> bool:
        return self._outline is None or holds(widened(self._outline, _SLACK), point)

    def _own_print(self, keywords_in: Callable[[str], set[str]]) -> np.ndarray:
        """Corners of the lines read: those on the paper, and those that alone have a keyword."""
        sure = [x for x in self._read if x.confidence >= _SURE_LINE and len(x.text) > 1]
        own = [x for x in sure if self._is_on_the_paper(self._origin + x.middle)]
        found = set[str]().union(*(keywords_in(x.text) for x in own))
        # Without any keyword, the outline is no guide to which lines are the document's.
        own += [x for x in sure if not found or keywords_in(x.text) - found]
        points = np.reshape([x.quad(0) for line in own for x in line.row], (-1, 2))
        return np.add(points, (self._origin.real, self._origin.imag))

    def _printed_part(self) -> np.ndarray:
        quads = [x.quad(0) for line in self._own_lines() if len(line.text) > 1 for x in line.row]
        return paper_around(self._image, np.concatenate(quads or [image_quad(self._image)]))

    def _own_lines(self) -> Iterator[TextLine]:
        return self._reader.lines(self._area, self._pixels)

    def _lines_of(self, view: np.ndarray, back: np.ndarray) -> Iterator[str]:
        if self._other_reader:
            yield from self._others_lines(self._other_reader, view)
            return
        for line in self._reader.lines(view, self._pixels):
            self._heading += complex(*back @ (line.heading.real, line.heading.imag))
            yield line.text

    @staticmethod
    def _others_lines(reader: OtherReader, view: np.ndarray) -> Iterable[str]:
        text = reader(np.ascontiguousarray(view))
        return text.splitlines() if isinstance(text, str) else text
