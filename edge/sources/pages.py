"""The pictures in one file: the pages of a scan, the frames of an animation, or just one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from bitlens.edge.errors import InputError
from bitlens.edge.sources.decoding import Jpeg

MAX_PAGES = 5000  # ten reams through a scanner, or three minutes of animation

Picture = np.ndarray | Jpeg


class TooManyPagesError(InputError):
    def __init__(self, name: str, limit: int) -> None:
        super().__init__(f"{name}: over the limit of {limit:,} pages or frames")


class Pages(ABC):
    name: str
    sizes: list[tuple[int, int]]  # width and height, known before anything is decoded
    is_numbered = False
    cover = 0  # the index of the one that stands for the file

    @abstractmethod
    def picture(self, index: int) -> Picture:
        """Raises `InputError` for a damaged page. The others may still be good."""

    def number(self, index: int) -> int | None:
        return index + 1 if self.is_numbered else None

    def name_of(self, index: int) -> str:
        return page_name(self.name, self.number(index))

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[tuple[int | None, Picture]]:
        """Each picture after its number."""
        return ((self.number(index), self.picture(index)) for index in range(len(self)))


class OnePicture(Pages):
    def __init__(self, picture: Picture, name: str) -> None:
        self.name, self._picture = name, picture
        self.sizes = [picture.size if isinstance(picture, Jpeg) else picture.shape[1::-1]]

    def picture(self, index: int) -> Picture:
        return self._picture


def page_name(source: object, page: int | None) -> str:
    return f"{source}, page {page}" if page else str(source)
