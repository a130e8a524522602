"""Holding a plate file to `PlateReader`."""

from collections.abc import Iterator
from random import Random

import cv2
import numpy as np

from bitlens.edge.errors import ExportError
from bitlens.edge.geometry import as_corners, overlap
from bitlens.edge.plates import grammar
from bitlens.edge.plates.reader import Plate, PlateReader
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SAME_PLACE, SURE
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.single.plates.grammar import Grammar
from bitlens.export.bundles.single.running import Run, session_of
from bitlens.export.bundles.single.texts import as_texts
from bitlens.export.bundles.single.tracing import Tensor, traced

_STEPS, _TOLERANCE = 32, 0.02


def plates_in(outputs: dict[str, np.ndarray]) -> list[Plate]:
    columns = (
        as_texts(outputs["text"]),
        outputs["confidence"].tolist(),
        as_texts(outputs["kind"]),
        [*map(as_corners, outputs["corners"])],
    )
    return [Plate(*row) for row in zip(*columns, strict=True)]


def check_plates(model: Model, run: Run, picture: np.ndarray) -> int:
    """The count of sure reads that were compared.

    The two resize a little differently, so an unsure read may differ, but a sure one may not.
    """
    reader, compared = PlateReader(model.folder), 0
    check_search(reader.region)
    for image in _variants(picture):
        expected, actual = reader.read(image), plates_in(run(image))
        for plates, others in ((expected, actual), (actual, expected)):
            for plate in plates:
                if plate.confidence >= SURE and not any(_are_alike(plate, x) for x in others):
                    raise ExportError(
                        f"the file reads {[x.caption for x in actual]}, "
                        f"where the model reads {[x.caption for x in expected]}"
                    )
        compared += sum(plate.confidence >= SURE for plate in expected)
    return compared


def _variants(picture: np.ndarray) -> Iterator[np.ndarray]:
    yield picture
    yield cv2.resize(picture, None, fx=2.3, fy=2.3)
    yield picture // 4
    yield np.full((33, 100, 3), 128, np.uint8)


def _are_alike(first: Plate, second: Plate) -> bool:
    share = overlap(np.array(first.corners), np.array(second.corners))
    return first.text == second.text and share > SAME_PLACE


def check_search(region: Region) -> None:
    """Both searches must agree on a blurred plate of each style, whatever the model can read."""
    tables, python, rng = Grammar(region), grammar.Grammar(region), Random(0)

    def search(chances: Tensor) -> dict[str, Tensor]:
        return dict(zip(("texts", "totals"), tables.search(chances, _STEPS), strict=True))

    session = session_of(traced(search, {}, "chances", np.float32))
    for style in region.styles:
        chances = np.zeros((_STEPS, len(region.alphabet) + 1), np.float32)
        for place, symbols in enumerate(style.pattern, 1):
            for chance in (0.9, 0.07):
                shape = region.shapes_of(rng.choice(symbols))
                chances[2 * place, region.alphabet.index(shape) + 1] += chance
        chances[:, grammar.BLANK] = 1 - chances.sum(axis=1)
        texts, totals = session.run(None, {"chances": chances})
        text = "".join(tables.symbols[x] for x in texts[0] if x)
        expected = python.search(chances)
        if (
            max(abs(totals[0] - x) for x in (expected.get(text, 0), max(expected.values())))
            > _TOLERANCE
        ):
            raise ExportError(f"the file's search gives {text}, and the model's {[*expected]}")
