"""Loads labelled pictures into memory, at the sizes that the two networks train on."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from bitlens.edge.errors import InputError, Report
from bitlens.edge.geometry import crop_around, image_quad, quad_size, resample
from bitlens.edge.plates.default.strip import cut_strip
from bitlens.edge.plates.labels import Label, LabelledImage
from bitlens.edge.plates.region import Region
from bitlens.edge.sources.images import load_image
from bitlens.quant.tasks.plates.rendering.renderer import reshaped

_HELD_OUT_PICTURES, _LEAST_SHARE, _GREATEST_SHARE = 100, 0.05, 0.15
_FEW_PLATES = 3000
_PATCH_PLATE_WIDTH = 176
_SCENE_PLATE_WIDTH = 84
_SCENE_PIXELS = 200_000
_MOST_SCENES = 8000  # about 3.5 GB

# Finds the corners of a plate with this text, which may be the picture's only one, or None.
Locate = Callable[[np.ndarray, str, bool], np.ndarray | None]


@dataclass(frozen=True, eq=False)
class RealPlate:
    text: str
    quad: np.ndarray
    folding: str
    colour: str | None  # None where the label does not say


@dataclass(frozen=True, eq=False)
class Picture:
    image: np.ndarray
    plates: tuple[RealPlate, ...]

    def beside_plates(self) -> tuple[np.ndarray, np.ndarray]:
        """The parts above and below all of its plates. Either may be empty."""
        heights = np.concatenate([plate.quad[:, 1] for plate in self.plates])
        return self.image[: max(0, int(heights.min()) - 4)], self.image[int(heights.max()) + 4 :]


@dataclass
class Split:
    scenes: list[Picture] = field(default_factory=list)  # whole photos, small, in colour
    patches: list[Picture] = field(default_factory=list)  # a plate and its surroundings, in grey
    crops: list[Picture] = field(default_factory=list)  # the plate fills it, maybe askew; colour
    # Of another region's plates, which have no text and must be covered with a rendered one.
    host_scenes: list[Picture] = field(default_factory=list)
    host_patches: list[Picture] = field(default_factory=list)

    @property
    def is_small(self) -> bool:
        """Whether it has plates, and so few that they could be learnt by heart."""
        return 0 < len(self.patches) + len(self.crops) < _FEW_PLATES


def is_held_out(labelled: LabelledImage, pictures: int) -> bool:
    """Splits by text, so that no held-out car is trained on. A small set gives a larger share."""
    share = min(max(_HELD_OUT_PICTURES / pictures, _LEAST_SHARE), _GREATEST_SHARE)
    lots = [hashlib.sha256(label.text.encode()).digest()[-1] for label in labelled.labels]
    return min(lots) < 256 * share


def load_splits(
    images: list[LabelledImage], region: Region, locate: Locate, report: Report
) -> tuple[Split, Split]:
    """The training and validation pictures. What cannot be used is reported and left out."""
    training, validation = Split(), Split()
    for labelled, image in _loaded(images, report):
        split = validation if is_held_out(labelled, len(images)) else training
        is_crop = _is_crop(image, labelled.labels)
        plates = []
        for label in labelled.labels:
            try:
                quad = image_quad(image) if is_crop else label.corners
                if quad is None:
                    quad = locate(image, label.text, len(labelled.labels) == 1)
                plates.append(_real_plate(image, quad, label, region))
            except ValueError as error:
                report(InputError(f"{label.origin}: {error}"))
        if plates and is_crop:
            split.crops.append(_shrunk(image, plates, _PATCH_PLATE_WIDTH / image.shape[1]))
        elif plates:
            split.patches += [_patch(image, plate) for plate in plates]
            # A plate that was left out would be learnt as background.
            if len(plates) == len(labelled.labels) and len(split.scenes) < _MOST_SCENES:
                split.scenes.append(_scene(image, plates))
    return training, validation


def add_hosts(
    splits: tuple[Split, Split], images: list[LabelledImage], widening: float, report: Report
) -> None:
    """Add the photos that show one plate, with corners, as places to hang rendered plates.

    Those are `widening` times as wide for their height.
    """
    usable = [x for x in images if len(x.labels) == 1 and x.labels[0].corners is not None]
    if not usable:
        raise InputError("no host photo has exactly one plate, with corners")
    for labelled, image in _loaded(usable[:: len(usable) // _MOST_SCENES + 1], report):
        (label,) = labelled.labels
        try:
            plate = RealPlate("", reshaped(_checked(image, label.corners), widening), "", None)
        except ValueError as error:
            report(InputError(f"{label.origin}: {error}"))
            continue
        split = splits[is_held_out(labelled, len(images))]
        split.host_scenes.append(_scene(image, [plate]))
        split.host_patches.append(_patch(image, plate))


def _loaded(
    images: list[LabelledImage], report: Report
) -> Iterator[tuple[LabelledImage, np.ndarray]]:
    # Shuffled, so that the scenes that fit in memory are a fair sample.
    for labelled in tqdm(Random(0).sample(images, len(images)), "loading", unit=" pictures"):
        try:
            yield labelled, load_image(labelled.path)
        except InputError as error:
            report(error)


def _is_crop(image: np.ndarray, labels: list[Label]) -> bool:
    height, width = image.shape[:2]
    unplaced = len(labels) == 1 and labels[0].corners is None
    return unplaced and (height < 200 or width > 1.9 * height)


def _real_plate(
    image: np.ndarray, quad: np.ndarray | None, label: Label, region: Region
) -> RealPlate:
    if quad is None:
        raise ValueError(f"{label.text} was not found in the picture: give its corners")
    folding = _folding(image, _checked(image, quad), label, region)
    return RealPlate(label.text, quad, folding, label.colour)


def _checked(image: np.ndarray, quad: Any) -> np.ndarray:
    width, height = quad_size(quad)
    centre_x, centre_y = quad.mean(axis=0)
    if not (0 < centre_x < image.shape[1] and 0 < centre_y < image.shape[0]):
        raise ValueError("the corners lie outside the picture")
    if width < 16 or height < 4:
        raise ValueError(f"the plate is only {width:.0f}×{height:.0f} pixels")
    return quad


def _folding(image: np.ndarray, quad: np.ndarray, label: Label, region: Region) -> str:
    """Labels do not say how many rows a plate has. A slanted one-row plate is as squat as a
    two-row one, so it takes a squat shape and the darker ink of most two-row styles together."""
    styles = [s for s in region.styles_of(label.text) if label.colour in (None, s.colour)]
    usual, *layouts = (style.layout for style in styles or region.styles_of(label.text))
    others = [layout for layout in layouts if layout.folding != usual.folding]
    width, height = quad_size(quad)
    if not others or width > 2.3 * height:
        return usual.folding
    strip = cut_strip(image, quad, region.foldings[usual.folding], 32, 64)[6:26, 8:56]
    if np.median(strip) <= strip.mean() + 4:
        return usual.folding
    return min(others, key=lambda layout: abs(layout.aspect - width / height)).folding


def _fitting(image: np.ndarray, pixels: int) -> float:
    return float(pixels / (image.shape[0] * image.shape[1])) ** 0.5


def _shrunk(image: np.ndarray, plates: list[RealPlate], scale: float) -> Picture:
    height, width = image.shape[:2]
    size = [max(1, round(side * min(scale, 1))) for side in (width, height)]
    ratio = np.array([size[0] / width, size[1] / height], np.float32)
    return Picture(resample(image, *size), tuple(replace(p, quad=p.quad * ratio) for p in plates))


def _scene(image: np.ndarray, plates: list[RealPlate]) -> Picture:
    widths = [quad_size(plate.quad)[0] for plate in plates]
    # Small plates in a large frame must keep enough pixels to be found.
    scale = max(
        min(_SCENE_PLATE_WIDTH / max(widths), _fitting(image, _SCENE_PIXELS)), 30 / max(widths)
    )
    return _shrunk(image, plates, scale)


def _patch(image: np.ndarray, plate: RealPlate) -> Picture:
    width, height = quad_size(plate.quad)
    area, quad = crop_around(image, plate.quad, np.array([0.14 * width, 0.55 * height]))
    grey, moved = cv2.cvtColor(area, cv2.COLOR_BGR2GRAY), replace(plate, quad=quad)
    return _shrunk(grey, [moved], _PATCH_PLATE_WIDTH / width)
