"""Loads labelled pictures into memory, at the sizes that the two networks train on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

import cv2
import numpy as np
from tqdm import tqdm

from bitlens.edge.errors import InputError, Report
from bitlens.edge.geometry import image_quad, quad_size, resample
from bitlens.edge.images import load_image
from bitlens.edge.plates.labels import Label, LabelledImage
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.strip import cut_strip

_VALIDATION_SHARE = 0.05
_PATCH_PLATE_WIDTH = 176
_SCENE_PLATE_WIDTH = 84
_SCENE_PIXELS = 200_000
_MOST_SCENES = 8000  # about 3.5 GB

# Finds the corners of a plate with this text in a picture, or None.
Locate = Callable[[np.ndarray, str], np.ndarray | None]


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


@dataclass
class Split:
    scenes: list[Picture] = field(default_factory=list)  # whole photos, small, in colour
    patches: list[Picture] = field(default_factory=list)  # a plate and its surroundings, in grey
    crops: list[Picture] = field(default_factory=list)  # the plate fills it, maybe askew; colour


def is_validation(text: str) -> bool:
    """Splits by text, so that one car never stands on both sides."""
    return hashlib.sha256(text.encode()).digest()[-1] < 256 * _VALIDATION_SHARE


def load_splits(
    images: list[LabelledImage], region: Region, locate: Locate, report: Report
) -> tuple[Split, Split]:
    """The training and validation pictures. What cannot be used is reported and left out."""
    training, validation = Split(), Split()
    # Shuffled, so that the scenes that fit in memory are a fair sample.
    for labelled in tqdm(Random(0).sample(images, len(images)), "loading", unit=" pictures"):
        try:
            image = load_image(labelled.path)
        except InputError as error:
            report(error)
            continue
        split = validation if any(is_validation(x.text) for x in labelled.labels) else training
        is_crop = _is_crop(image, labelled.labels)
        plates = []
        for label in labelled.labels:
            try:
                plates.append(_real_plate(image, label, region, None if is_crop else locate))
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


def _is_crop(image: np.ndarray, labels: list[Label]) -> bool:
    height, width = image.shape[:2]
    unplaced = len(labels) == 1 and labels[0].corners is None
    return unplaced and (height < 200 or width > 1.9 * height)


def _real_plate(
    image: np.ndarray, label: Label, region: Region, locate: Locate | None
) -> RealPlate:
    quad = label.corners
    if quad is None:
        quad = locate(image, label.text) if locate else image_quad(image)
    if quad is None:
        raise ValueError(f"{label.text} was not found in the picture: give its corners")
    width, height = quad_size(quad)
    centre_x, centre_y = quad.mean(axis=0)
    if not (0 < centre_x < image.shape[1] and 0 < centre_y < image.shape[0]):
        raise ValueError("the corners lie outside the picture")
    if width < 16 or height < 4:
        raise ValueError(f"the plate is only {width:.0f}×{height:.0f} pixels")
    folding = _folding(image, quad, label, region)
    return RealPlate(label.text, quad, folding, label.colour)


def _folding(image: np.ndarray, quad: np.ndarray, label: Label, region: Region) -> str:
    """Labels do not say how many rows a plate has. A slanted one-row plate is as squat as a
    two-row one, so it takes a squat shape and the darker ink of the two-row styles together."""
    styles = [s for s in region.styles_of(label.text) if label.colour in (None, s.colour)]
    styles = styles or region.styles_of(label.text)
    foldings = list(dict.fromkeys(style.layout.folding for style in styles))
    width, height = quad_size(quad)
    if len(foldings) == 1 or width > 2.3 * height:
        return foldings[0]
    strip = cut_strip(image, quad, region.foldings[foldings[0]], 32, 64)[6:26, 8:56]
    return foldings[1] if np.median(strip) > strip.mean() + 4 else foldings[0]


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
    margin = np.array([0.14 * width, 0.55 * height])
    left, top = np.maximum(plate.quad.min(axis=0) - margin, 0).astype(int)
    right, bottom = (plate.quad.max(axis=0) + margin).astype(int)
    grey = cv2.cvtColor(image[top:bottom, left:right], cv2.COLOR_BGR2GRAY)
    moved = replace(plate, quad=plate.quad - np.array([left, top], np.float32))
    return _shrunk(grey, [moved], _PATCH_PLATE_WIDTH / width)
