"""Reads plates from a mobile bundle alone: python bundle_plates.py BUNDLE PICTURE...

It follows docs/litert.md, for frames of up to 1080p. Points are complex numbers, x + iy.
"""

import itertools
import json
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

FOLDER = Path(sys.argv[1])
BUNDLE = json.loads((FOLDER / "bundle.json").read_bytes())
SCAN, CONTRAST = BUNDLE["scan"], BUNDLE["contrast"]
SQUARE = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)])


@cache
def interpreter(file):
    loaded = Interpreter(model_content=(FOLDER / file).read_bytes())
    loaded.allocate_tensors()
    return loaded


def run(network, image):
    """On the first file that holds the picture, padded with black."""
    for entry in BUNDLE["networks"][network]:
        spare = np.subtract(entry["input"]["shape"][1:], image.shape)
        if spare.min() >= 0:
            padded, engine = np.pad(image, [(0, x) for x in spare]), interpreter(entry["file"])
            engine.set_tensor(
                engine.get_input_details()[0]["index"], (padded[None] ^ 128).view("i1")
            )
            engine.invoke()
            return engine.get_tensor(engine.get_output_details()[0]["index"])[0]
    raise ValueError(f"no {network} file holds {image.shape}")


def shrunk(image, scale):
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def find(image):
    """The finder's cells that fire, surest first, each with its corners."""
    dark_mean, most_gain = (BUNDLE["brightening"][x] for x in ("dark_mean", "most_gain"))
    if (mean := max(cv2.mean(image))) < dark_mean:
        image = cv2.convertScaleAbs(image, alpha=min(most_gain, (dark_mean / max(mean, 1)) ** 0.5))
    cells = run("finder", image)
    for row, column in sorted(
        np.argwhere(cells[..., 0] > BUNDLE["least_logit"]), key=lambda x: -cells[x[0], x[1], 0]
    ):
        cell, centre = cells[row, column], complex(column + 0.5, row + 0.5) * BUNDLE["stride"]
        yield cell, centre + (cell[1:9:2] + 1j * cell[2:9:2]) * BUNDLE["offset_unit"]


def scan(image):
    height, width = image.shape[:2]
    scale = (SCAN["pixels"] / (height * width)) ** 0.5
    scale = np.clip(scale, SCAN["smallest_scale"], SCAN["largest_scale"])
    sizes = [entry["input"]["shape"][1:3] for entry in BUNDLE["networks"]["finder"]]
    scale = min(scale, max(min(rows / height, columns / width) for rows, columns in sizes))
    while True:
        yield from ((cell[0], corners / scale) for cell, corners in find(shrunk(image, scale)))
        if scale * min(width, 5 * height) <= BUNDLE["last_scan_plate"]:
            return
        scale /= SCAN["step"]


def cut(image, corners, box, width, height):
    """A box, in fractions of a quadrilateral, as an upright picture."""
    to_image = cv2.getPerspectiveTransform(
        SQUARE, np.float32([corners.real, corners.imag]).T.copy()
    )
    source = cv2.perspectiveTransform(
        np.float32([box[:2] + SQUARE * np.subtract(box[2:], box[:2])]), to_image
    )[0]
    factor = int(np.clip(np.linalg.norm(source[1] - source[0]) / width + 0.5, 1, 4))
    size = width * factor, height * factor
    matrix = cv2.getPerspectiveTransform(source - 0.5, np.float32(SQUARE * size - 0.5))
    return shrunk(
        cv2.warpPerspective(image, matrix, size, borderMode=cv2.BORDER_REPLICATE), 1 / factor
    )


def look_closely(image, corners):
    step = (corners[1] - corners[0] + corners[2] - corners[3]) / 2 / BUNDLE["close_look_plate"]
    height, width = BUNDLE["close_look_size"]
    centre = complex(width, height) / 2
    view = corners.mean() + step * (SQUARE @ (width, 1j * height) - centre)
    seen = find(cut(image, view, [0, 0, 1, 1], width, height))
    found = [x for x in seen if abs(x[1].mean() - centre) < height / 2]
    if not found:
        return None, corners
    weights = [(1 + np.exp(-cell[0])) ** -2 for cell, _ in found]
    return found[0][0], view[0] + step * np.average([x for _, x in found], 0, weights)


def spell(image, corners, rows):
    """The likeliest valid text, with its chance: a CTC prefix search."""
    _, height, width, _ = BUNDLE["networks"]["reader"][0]["input"]["shape"]
    parts = [cut(image, corners, row["box"], round(width * row["share"]), height) for row in rows]
    strip = cv2.cvtColor(np.hstack(parts), cv2.COLOR_BGR2GRAY)
    gain = CONTRAST["deviation"] / max(strip.std(), CONTRAST["least_deviation"])
    strip = ((strip - strip.mean()) * gain + CONTRAST["mean"]).round().clip(0, 255)
    logits = run("reader", np.uint8(strip)[..., None]).reshape(-1, len(BUNDLE["alphabet"]) + 1)
    beams = {("", ""): 1.0}  # by the shapes so far, and the last step's shape
    for odds in np.exp(logits - logits.max(axis=1, keepdims=True)):
        grown = {}
        for ((shapes, last), chance), index in itertools.product(
            beams.items(), np.flatnonzero(odds > 0.002)
        ):
            shape = BUNDLE["alphabet"][index - 1] if index else ""
            key = (shapes if shape == last else shapes + shape, shape)
            grown[key] = grown.get(key, 0) + chance * odds[index] / odds.sum()
        beams = dict(sorted(grown.items(), key=lambda beam: -beam[1])[:16])
    texts = {}
    for (shapes, _), chance in beams.items():
        if text := next(
            filter(None, (as_text(shapes, x["pattern"]) for x in BUNDLE["styles"])), None
        ):
            texts[text] = texts.get(text, 0) + chance
    return max(((chance, text) for text, chance in texts.items()), default=(0, ""))


def as_text(shapes, pattern):
    places = [{BUNDLE["lookalikes"].get(x, x): x for x in reversed(place)} for place in pattern]
    if len(shapes) == len(places) and all(map(dict.__contains__, places, shapes)):
        return "".join(map(dict.get, places, shapes))
    return None


def read(image):
    plates = []

    def is_read(place):
        return any(abs(place.mean() - x.mean()) < abs(x[1] - x[0]) / 2 for _, _, x in plates)

    for _, rough in sorted(scan(image), key=lambda found: -found[0])[:20]:
        if is_read(rough):
            continue
        cell, corners = look_closely(image, look_closely(image, rough)[1])
        if cell is not None and not is_read(corners):  # a close look can move to a neighbour
            folding = BUNDLE["foldings"][cell[9 : 9 + len(BUNDLE["foldings"])].argmax()]
            chance, text = spell(image, corners, folding["rows"])
            is_doubtful = 1 / (1 + np.exp(-cell[0])) < BUNDLE["doubtful_score"]
            if chance >= BUNDLE["least_doubtful_confidence" if is_doubtful else "least_confidence"]:
                plates.append((text, chance, corners))
    return plates


for path in sys.argv[2:]:
    for text, chance, _ in read(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)):
        print(f"{path}: {text} {chance:.2f}")
