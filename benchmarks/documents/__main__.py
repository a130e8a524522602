"""Sorting documents, reading lines, and the time beside RapidOCR."""

import tempfile
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from random import Random
from typing import Any

import click
import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein
from tqdm import trange

from benchmarks.figures import data_option, print_figures, unzipped
from benchmarks.harness.contenders import limit_threads
from bitlens import DocumentClassifier
from bitlens.edge.cli.console import print_error
from bitlens.edge.documents.classifier import DEFAULT_MODE, MODES, TASK
from bitlens.edge.documents.commands import NO_KIND, read_labels
from bitlens.edge.documents.rules import DEFAULT_RULES, keywords_of, load_rules
from bitlens.edge.documents.text import TextLine, TextReader
from bitlens.edge.files import list_files
from bitlens.edge.geometry import Corners
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import IMAGE_SUFFIXES, load_image
from bitlens.edge.tables import LABELS_FILE, read_table
from bitlens.edge.timing import summarise, timed

_TURNED = 0.3  # of the diagonal. A quarter turn of the corners' order is off by 0.7.
_model_option = click.option("--model", default="default")


@click.group(chain=True)
def main() -> None:
    """`generated` and `permits` need [train] and the typefaces; `speed` needs RapidOCR."""


def _photos(data: Path, name: str = "test") -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = unzipped(data / "photos" / f"{name}.zip", Path(scratch))
        return [load_image(path) for path in list_files(folder, IMAGE_SUFFIXES)]


@main.command()
@data_option
@_model_option
def real(data: Path, model: str) -> None:
    """Specimen documents and other pictures, in each mode."""
    for mode in MODES:
        classifier, counts = DocumentClassifier(model, mode=mode), Counter[str]()
        for path, kind in read_labels(data / "documents/test", classifier.kinds, print_error):
            kinds = [document.kind for document in classifier.read(path)]
            if kind == NO_KIND:
                counts.update(others=1, others_accepted=int(bool(kinds)))
            else:
                counts.update(documents=1, documents_right=int(kinds == [kind]))
        print_figures(f"real/{mode}", dict(sorted(counts.items())))


class _SharedReader(TextReader):
    """Modes that read the same area share the work."""

    read_so_far: dict[Any, Iterator[TextLine]]

    def lines(self, image: np.ndarray, pixels: int) -> Iterator[TextLine]:
        key = pixels, image.shape, zlib.crc32(np.ascontiguousarray(image[::8]).data)
        self.read_so_far[key], copy = tee(self.read_so_far.get(key, super().lines(image, pixels)))
        return copy


def _f_half(outcomes: list[tuple[bool, bool, bool]]) -> float:
    """From whether each picture should be reported, whether it was, and whether rightly."""
    wanted, reported, right = np.sum(outcomes, axis=0)
    return 100 * 1.25 * right / max(1, 0.25 * wanted + reported)


@main.command()
@data_option
@_model_option
@click.option("--count", default=2000)
@click.option("--mode", "modes", type=click.Choice(MODES), multiple=True, default=MODES)
@click.option("--photos", default="test", help="train, to tune on.")
def generated(data: Path, model: str, count: int, modes: tuple[str, ...], photos: str) -> None:
    """F0.5 on scenes with unseen typefaces and backgrounds.

    A mixed picture has two kinds or more, and is right only if all are.
    """
    from bitlens.quant.synthesis.typefaces import UNSEEN, Typefaces
    from bitlens.quant.tasks.documents.scenes import labelled_scene

    typefaces, backgrounds = Typefaces(UNSEEN), _photos(data, photos)
    classifiers = {mode: DocumentClassifier(model, mode=mode) for mode in modes}
    shared = _SharedReader(Model(model, TASK), "onnx", 1, keywords_of(load_rules(DEFAULT_RULES)))
    for classifier in classifiers.values():
        classifier.reader = shared
    outcomes = {mode: defaultdict[str, list[Any]](list) for mode in modes}
    fits = []
    for index in trange(count, disable=None, leave=False):
        image, truth = labelled_scene(Random(f"{photos}/{index}"), typefaces, backgrounds)
        shared.read_so_far = {}
        for mode, classifier in classifiers.items():
            found = {document.kind: document.corners for document in classifier.read(image)}
            right = found.keys() & truth.keys()
            for kind in classifier.kinds:
                outcomes[mode][kind].append((kind in truth, kind in found, kind in right))
            is_mixed, is_same = len(truth) > 1, found.keys() == truth.keys()
            outcomes[mode]["mixed"].append((is_mixed, len(found) > 1, is_mixed and is_same))
            if mode == DEFAULT_MODE:
                fits += [max(_fit(found[kind], x) for x in truth[kind]) for kind in right]
    for mode, kinds in outcomes.items():
        scores = {kind: _f_half(each) for kind, each in kinds.items()}
        print_figures(f"generated/{mode}", {"pictures": count} | scores)
    if fits:
        overlaps, errors = np.array(fits).T
        figures = {"documents": len(fits), "mean_iou": overlaps.mean()}
        figures |= {"iou_over_0.9": np.mean(overlaps > 0.9), "median_error": np.median(errors)}
        print_figures("corners", figures | {"upright": np.mean(errors < _TURNED)})


def _fit(corners: Corners, truth: np.ndarray) -> tuple[float, float]:
    """Intersection over union, and the corners' mean error as a share of the diagonal."""
    quad = np.array(corners, np.float32)
    shared = cv2.intersectConvexConvex(cv2.convexHull(quad), truth)[0]
    error = np.linalg.norm(quad - truth, axis=1).mean() / np.linalg.norm(truth[0] - truth[2])
    return shared / (cv2.contourArea(quad) + cv2.contourArea(truth) - shared), float(error)


@main.command()
@data_option
@_model_option
@click.option("--count", default=1000)
@click.option("--photos", default="test", help="train, with training's kinds, to tune on.")
def permits(data: Path, model: str, count: int, photos: str) -> None:
    """Permits, certificates and cards of unseen kinds, of which none should be accepted."""
    from benchmarks.documents.unseen_permits import UNSEEN_PERMITS
    from bitlens.quant.synthesis.typefaces import UNSEEN, Typefaces
    from bitlens.quant.tasks.documents.permits import KNOWN_PERMITS, draw_permit
    from bitlens.quant.tasks.documents.scenes import upload_of

    typefaces, backgrounds = Typefaces(UNSEEN), _photos(data, photos)
    kinds, classifier = (
        UNSEEN_PERMITS if photos == "test" else KNOWN_PERMITS,
        DocumentClassifier(model),
    )
    accepted = []
    for index in trange(count, disable=None, leave=False):
        rng, permit = Random(f"permits/{photos}/{index}"), kinds[index % len(kinds)]
        image = upload_of(rng, draw_permit(rng, typefaces, [permit]).image, backgrounds)
        if found := classifier.read(image):
            accepted.append(f"{permit.title}: {found[0].caption}")
    figures = {"pictures": count, "kinds": len(kinds), "accepted": len(accepted)}
    print_figures("permits", figures | {"which": accepted})


@main.command()
@data_option
@_model_option
def lines(data: Path, model: str) -> None:
    """Character accuracy: one less the edit distance for each character, after NFKC."""
    reader, errors, total = TextReader(Model(model, TASK), "onnx", 1), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        table = next(unzipped(data / "documents/text_lines.zip", Path(scratch)).rglob(LABELS_FILE))
        for _, row in read_table(table.read_bytes(), str(table), {"file", "text"}):
            grey = cv2.cvtColor(load_image(table.parent / row["file"]), cv2.COLOR_BGR2GRAY)
            truth, read = (
                "".join(unicodedata.normalize("NFKC", text).split())
                for text in (row["text"], reader.spell(grey)[0])
            )
            errors, total = errors + Levenshtein.distance(truth, read), total + len(truth)
    print_figures("lines", {"characters": total, "accuracy": 1 - errors / total})


@main.command()
@data_option
@_model_option
def speed(data: Path, model: str) -> None:
    """The specimen documents beside RapidOCR reading each page, and everyday photos."""
    limit_threads(1)
    from rapidocr import RapidOCR

    classifier, lite = (DocumentClassifier(model, x) for x in ("onnx", "tflite"))
    labelled = read_labels(data / "documents/test", classifier.kinds, print_error)
    pages = [load_image(path) for path, kind in labelled if kind != NO_KIND]
    ours: dict[str, Any] = {"bitlens": classifier.read, "bitlens, tflite": lite.read}
    figures, photos = {}, _photos(data)
    for name, read in (ours | {"RapidOCR": RapidOCR()}).items():
        read(pages[0])
        figures[name] = summarise([timed(read, page)[1] for page in pages])
    for name, read in ours.items():
        figures[f"{name}, no document"] = summarise([timed(read, x)[1] for x in photos])
    sizes = {name: classifier.model.byte_count(name) for name in ("onnx", "tflite")}
    print_figures("speed", figures | {"bytes": sizes})


if __name__ == "__main__":
    main()
