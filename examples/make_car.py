"""Draws the bundled example, car.jpg, with the plate renderer. Needs the [train] extra."""

from pathlib import Path
from random import Random

import cv2
import numpy as np

from bitlens.edge.images import save_image
from bitlens.edge.model import Model
from bitlens.edge.plates.region import Region
from bitlens.quant.plates.glyphs import Glyphs
from bitlens.quant.plates.renderer import PlateRenderer, paste

TEXT = "京A8K25Q"
SKY, ROAD, BODY, GLASS = (235, 215, 190), (100, 100, 100), (45, 40, 165), (85, 65, 45)
DARK, LAMP = (32, 30, 30), (215, 240, 245)
SHAPES = [
    (ROAD, [(0, 300), (960, 300), (960, 720), (0, 720)]),
    (DARK, [(225, 520), (315, 520), (315, 635), (225, 635)]),
    (DARK, [(645, 520), (735, 520), (735, 635), (645, 635)]),
    (BODY, [(320, 150), (640, 150), (720, 310), (765, 370),
            (755, 580), (205, 580), (195, 370), (240, 310)]),
    (GLASS, [(335, 172), (625, 172), (685, 305), (275, 305)]),
    (LAMP, [(220, 375), (335, 390), (335, 435), (220, 425)]),
    (LAMP, [(625, 390), (740, 375), (740, 425), (625, 435)]),
    (DARK, [(360, 385), (600, 385), (585, 450), (375, 450)]),
]  # fmt: skip


def main() -> None:
    picture = np.full((720, 960, 3), SKY, np.uint8)
    for colour, outline in SHAPES:
        cv2.fillPoly(picture, [np.array(outline, np.int32)], colour, cv2.LINE_AA)
    region = Region.of(Model())
    plate = PlateRenderer(region, Glyphs(region.alphabet)).draw(Random(5), region.styles[0], TEXT)
    paste(picture, plate, np.array([(395, 482), (566, 485), (565, 539), (394, 536)], np.float32))
    save_image(Path(__file__).with_name("car.jpg").resolve(), picture)


if __name__ == "__main__":
    main()
