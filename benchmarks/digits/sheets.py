"""Generated photos of a sheet of crowded numbers on a desk. Training shares no code with this."""

from dataclasses import dataclass

import cv2
import numpy as np

from bitlens.edge.geometry import box_quad
from bitlens.edge.sources.images import load_image

_PAGE, _PHOTO = (1100, 780), (1280, 960)
_LARGE = 112  # the side at which a digit gets its pen


@dataclass(frozen=True)
class Written:
    text: str
    centres: np.ndarray  # of its digits, in the photo


def _penned(cell: np.ndarray, pen: float | None) -> np.ndarray:
    """Cropped coverage. With a `pen`, only the middle of each stroke is kept."""
    large = cv2.resize(cell, (_LARGE, _LARGE), interpolation=cv2.INTER_CUBIC)
    solid = (large > 0.4 * large.max()).view(np.uint8)
    if pen:
        depth = cv2.GaussianBlur(cv2.distanceTransform(solid, cv2.DIST_L2, 5), (0, 0), 1.5)
        crest = cv2.dilate(depth, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
        solid &= cv2.dilate((depth > crest - pen).view(np.uint8), np.ones((2, 2), np.uint8))
    x, y, width, height = cv2.boundingRect(solid)
    return solid[y : y + height, x : x + width].astype(np.float32)


def _shaped(
    rng: np.random.Generator, ink: np.ndarray, label: int, tall: float, habit: float
) -> np.ndarray:
    """At an uneven size. With a `habit`, tails are long and a 0 is small."""
    tall *= rng.uniform(0.88, 1.12) * (1 - 0.35 * habit * rng.random() * (label == 0))
    wide = max(2, round(ink.shape[1] * tall / max(ink.shape)))
    ink = cv2.resize(
        ink, (wide, max(4, round(len(ink) * tall / max(ink.shape)))), interpolation=cv2.INTER_AREA
    )
    if label in (7, 9):
        head, tail = np.vsplit(ink, [round(0.6 * len(ink))])
        ink = np.vstack(
            [head, cv2.resize(tail, (wide, round(len(tail) * (1 + 1.2 * habit * rng.random()))))]
        )
    return ink


def _page(
    rng: np.random.Generator, cells: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, list[Written]]:
    ink, numbers = np.zeros(_PAGE[::-1], np.float32), []
    tall, gap, habit = rng.uniform(32, 58), rng.uniform(0.04, 0.22), rng.choice((0, 1))
    pen = rng.choice((0, 1.5, 1.5, 2.5))
    top = rng.uniform(25, 150)
    for _ in range(rng.integers(3, 7)):
        left, slope = rng.uniform(20, 160), rng.normal(0, 0.015)
        for count in rng.integers(4, 12, rng.integers(1, 3)).tolist():
            if left + count * tall * 1.3 > _PAGE[0] or top + 3 * tall > _PAGE[1]:
                break
            chosen, centres = rng.integers(len(cells), size=count), []
            for index in chosen:
                digit = _shaped(rng, _penned(cells[index], pen), labels[index], tall, habit)
                y = max(
                    0,
                    round(
                        top
                        + slope * left
                        + max(0, tall - len(digit)) / 2
                        + rng.normal(0, 0.04) * tall
                    ),
                )
                area = ink[y : y + len(digit), round(left) : round(left) + digit.shape[1]]
                np.maximum(area, digit, out=area)
                centres.append((left + digit.shape[1] / 2, y + len(digit) / 2))
                left += (
                    digit.shape[1]
                    + tall * gap * rng.uniform(0, 2)
                    + tall * 0.12 * (labels[index] == 1)
                )
            numbers.append(
                Written("".join(map(str, labels[chosen])), np.array(centres, np.float32))
            )
            left += tall * rng.uniform(2, 4)
        top += tall * rng.uniform(1.8, 2.6)
    ink *= rng.uniform(0.55, 0.9)
    if rng.random() < 0.25:
        for y in np.arange(rng.uniform(0, tall), _PAGE[1] - 2, tall * rng.uniform(1.2, 2)).astype(
            int
        ):
            np.maximum(ink[y : y + 2], 0.2, out=ink[y : y + 2])
    return (rng.uniform(195, 245) * (1 - ink)).astype(np.uint8), numbers


def _desk(rng: np.random.Generator) -> np.ndarray:
    """Wood or leather, with some things lying on it."""
    rows, columns = rng.choice([(240, 12), (12, 320), (320, 420)])
    grain = rng.normal(rng.uniform(25, 170), rng.uniform(3, 22), (rows, columns))
    desk = cv2.resize(grain.clip(0, 255).astype(np.uint8), _PHOTO, interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(0, 5)):
        start, end = rng.integers(0, _PHOTO, (2, 2)).tolist()
        cv2.line(desk, start, end, int(rng.integers(256)), int(rng.choice((3, 14, 150))))
    return desk


def sheet_on_desk(
    rng: np.random.Generator, cells: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, list[Written]]:
    """At any of four rotations, with tilt, perspective, a shadow, blur, noise and JPEG."""
    page, numbers = _page(rng, cells, labels)
    corners = box_quad(0, 0, *_PAGE)
    quarters = rng.integers(4)
    turn = np.radians(90 * quarters + rng.uniform(-15, 15))
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    seen = (corners - corners.mean(axis=0) + rng.uniform(-45, 45, (4, 2))) @ rotation
    seen *= rng.uniform(0.75, 1) * (np.divide(_PHOTO, 2) / np.abs(seen).max(axis=0)).min()
    matrix = cv2.getPerspectiveTransform(corners, (seen + np.divide(_PHOTO, 2)).astype(np.float32))
    photo = cv2.warpPerspective(page, matrix, _PHOTO, _desk(rng), borderMode=cv2.BORDER_TRANSPARENT)
    light = cv2.resize(rng.integers(150, 256, (3, 4), np.uint8), (160, 120))
    if rng.random() < 0.5:  # the phone's or the hand's shadow
        shadow = (rng.uniform(0, 160), rng.uniform(40, 140)), (120, 60), rng.uniform(0, 180)
        light = cv2.blur(cv2.ellipse(light, shadow, int(rng.integers(100, 150)), -1), (5, 5))
    photo = cv2.multiply(photo, cv2.resize(light, _PHOTO), scale=1 / 255)
    noise = rng.integers(-5, 6, photo.shape, np.int8)
    photo = cv2.add(cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.4, 0.9)), noise, dtype=cv2.CV_8U)
    encoded = cv2.imencode(".jpg", photo, (cv2.IMWRITE_JPEG_QUALITY, 80))[1].tobytes()
    moved = [Written(x.text, cv2.perspectiveTransform(x.centres[None], matrix)[0]) for x in numbers]
    return load_image(encoded), moved
