"""Drawing results on pictures, with a bundled font that has plates' and keywords' Chinese."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONT_FILE = Path(__file__).parent / "fonts" / "NotoSansCJKsc-Bold-subset.otf"
GREEN, RED = (70, 230, 70), (90, 90, 255)
_SMALLEST_WIDTH = 320  # a tight crop is enlarged to this, or its caption would not fit


@lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT_FILE, size)


def annotate(
    image: np.ndarray,
    results: Iterable[tuple[str, np.ndarray]],
    expected: Iterable[tuple[str, np.ndarray]] = (),
) -> np.ndarray:
    """A copy of a BGR image with an outline and a caption for each (caption, corners).

    Results are green and captioned above. What was expected instead is red and captioned below.
    """
    scale = max(1.0, _SMALLEST_WIDTH / max(image.shape[:2]))
    size = max(20, round(max(image.shape[:2]) / 40))
    margin = 2 * size if image.shape[0] * scale < _SMALLEST_WIDTH * 0.6 else 0
    enlarged = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    picture = Image.fromarray(
        cv2.copyMakeBorder(enlarged, margin, margin, 0, 0, cv2.BORDER_CONSTANT)
    )
    pen = ImageDraw.Draw(picture)
    for marks, colour, below in ((expected, RED, True), (results, GREEN, False)):
        for caption, corners in marks:
            quad = np.asarray(corners) * scale + (0, margin)
            pen.line([*map(tuple, quad), tuple(quad[0])], colour, max(2, size // 10), "curve")
            width, height = pen.textlength(caption, _font(size)) + 8, size * 1.4
            top = quad[:, 1].max() if below else quad[:, 1].min() - height
            left = max(0, min(quad[:, 0].min(), picture.width - width))
            top = max(0, min(top, picture.height - height))
            pen.rectangle((left, top, left + width, top + height), fill=(0, 0, 0))
            pen.text((left + 4, top + height / 2), caption, colour, _font(size), anchor="lm")
    return np.array(picture)
