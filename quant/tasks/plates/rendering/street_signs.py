"""Latin lettering that is no plate: on vans, road signs, shop fronts and paper.

Where any text may be a plate's, only its looks can tell these from one.
"""

from random import Random

import cv2
import numpy as np

from bitlens.quant.synthesis.backdrops import filled, random_colour
from bitlens.quant.tasks.plates.rendering.artwork import emblems, phrases, stamp


def _contrasting(rng: Random, ground: tuple[int, ...]) -> tuple[int, ...]:
    while abs(sum(colour := random_colour(rng)) - sum(ground)) < 220:
        pass
    return colour


def lettering(rng: Random, is_close: bool = False) -> np.ndarray:
    """A BGR sign, or BGRA letters with no ground. A close view shows little but the text."""
    lines = [rng.choice(phrases())[0] for _ in range(rng.choice((1, 1, 1, 2, 2, 3, 5)))]
    tall, margin = rng.randint(16, 26), rng.randint(2, 7 if is_close else 18)
    sizes = [(min(x.shape[1] * tall // len(x), 260), tall) for x in lines]
    has_picture = rng.random() < 0.25
    left = margin + has_picture * (tall + 8)
    width, pitch = left + max(sizes)[0] + margin, round(tall * rng.uniform(1.2, 1.7))
    ground = random_colour(rng)
    sign, ink = (
        filled(width, pitch * (len(lines) - 1) + tall + 2 * margin, ground),
        _contrasting(rng, ground),
    )
    if not is_close and rng.random() < 0.45:  # painted straight on whatever lies behind
        sign, ink = np.zeros_like(sign), (255, 255, 255)
        ground = rng.choice((random_colour(rng), (240, 240, 240), (20, 20, 20)))
        is_bare = True
    else:
        is_bare = False
        if rng.random() < 0.4:
            cv2.rectangle(sign, (1, 1), (width - 2, len(sign) - 2), ink, rng.randint(1, 2))
    for index, (line, size) in enumerate(zip(lines, sizes, strict=True)):
        stamp(
            sign, line, ((left + width - margin - size[0]) / 2, margin + index * pitch, *size), ink
        )
    if has_picture:
        stamp(sign, rng.choice(emblems()), (margin, margin, tall, tall), ink)
    return np.dstack([filled(*sign.shape[1::-1], ground), sign[:, :, 0]]) if is_bare else sign
