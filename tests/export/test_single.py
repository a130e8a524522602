"""The single file, run on a bare onnxruntime as an app runs it."""

from dataclasses import replace
from functools import cache
from random import Random

import cv2
import numpy as np
import onnx
import pytest
import torch
from msgspec import to_builtins

from bitlens import ImageClassifier, PlateReader
from bitlens.edge.classify.classifier import ClassifierSettings
from bitlens.edge.errors import ExportError
from bitlens.edge.geometry import crop_around
from bitlens.edge.plates import grammar
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SURE
from bitlens.edge.runtime.engines import softmax
from bitlens.edge.runtime.metadata import Metadata
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import load_image
from bitlens.export.bundles.single import pictures, writing
from bitlens.export.bundles.single.plates.checking import plates_in
from bitlens.export.bundles.single.plates.grammar import Grammar
from bitlens.export.bundles.single.running import runner, session_of
from bitlens.export.bundles.single.texts import as_texts
from bitlens.export.bundles.single.tracing import traced
from bitlens.export.bundles.single.writing import single_file
from bitlens.export.folder import write_model
from bitlens.quant.conversion.lowering import lower
from bitlens.quant.layers import ConvBlock, Head, as_input
from bitlens.quant.quantizers import Bits
from helpers import BLUE, EXAMPLE, EXAMPLE_TEXT, REGION, add_car, bitlens, scene, street, texts


@cache
def plate_file():
    return single_file(Model())[0]


@cache
def run_plates():
    return runner(plate_file())


@pytest.fixture(scope="module")
def read():
    run = run_plates()
    return lambda image: plates_in(run(image))


@pytest.fixture(scope="module")
def python():
    return PlateReader()


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def test_the_file_is_small_and_has_only_standard_operators():
    model = onnx.load_model_from_string(plate_file())
    onnx.checker.check_model(model)
    assert {node.domain for node in nodes_of(model.graph)} == {""}
    assert [x.name for x in model.graph.output] == ["text", "confidence", "corners", "kind"]
    assert len(plate_file()) < 550_000


@pytest.mark.parametrize("kind", sorted({style.kind for style in REGION.styles}))
def test_each_kind_reads_as_in_python(kind, read, python):
    style, rng = next(x for x in REGION.styles if x.kind == kind), Random(kind)
    image = scene("".join(map(rng.choice, style.pattern)), style=style, width=200, degrees=4)
    (ours,), (theirs,) = read(image), python.read(image)
    assert (ours.text, ours.kind) == (theirs.text, theirs.kind)
    np.testing.assert_allclose(ours.corners, theirs.corners, atol=8)


def test_several_plates_come_surest_first_and_once_each(read):
    image, cars = street(1920, 1080), {"京A12345": 100, "沪B6789X": 170, "粤C24680": 520}
    for (text, width), x in zip(cars.items(), (200, 620, 1400), strict=True):
        add_car(image, text, (x, 300 + x // 4), width)
    plates = read(image)
    assert sorted(texts(plates)) == sorted(cars)
    assert [x.confidence for x in plates] == sorted((x.confidence for x in plates), reverse=True)


def test_dark_large_and_cropped_pictures_are_read(read):
    image = load_image(EXAMPLE)
    crop = crop_around(image, np.float32(read(image)[0].corners))[0]
    for changed in (image // 5, cv2.resize(image, None, fx=4.2, fy=4.2), crop):
        assert texts(read(changed)) == [EXAMPLE_TEXT]


def test_a_plate_that_the_edge_cuts_is_not_sure(read):
    image = street()
    quad = add_car(image, "京A12345", (320, 260), 200, BLUE)
    assert read(image)[0].confidence >= SURE
    assert all(x.confidence < SURE for x in read(image[:, : int(quad[1, 0]) - 22]))


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 1), (2, 5), (20, 31), (480, 640)])
def test_pictures_of_any_size_with_nothing_in_them_give_empty_outputs(size):
    for image in (np.zeros((*size, 3)), np.random.default_rng(0).integers(0, 256, (*size, 3))):
        outputs = run_plates()(image.astype(np.uint8))
        assert (outputs["corners"].shape, outputs["confidence"].shape) == ((0, 4, 2), (0,))


def test_real_photos_read_as_in_python(read, python, data):
    compared = 0
    for labelled in read_labels(data / "plates/test/ccpd_green", REGION, print)[:40]:
        image = load_image(labelled.path)
        both = read(image), python.read(image)
        sure = {x.text for plates in both for x in plates if x.confidence >= SURE}
        assert all(sure <= {*texts(plates)} for plates in both)
        compared += len(sure)
    assert compared > 30


@pytest.mark.parametrize("model", ["plates", "europe"])
def test_the_search_gives_the_chances_that_pythons_gives(model):
    """With repeated symbols, symbols that last several steps, and rivals."""
    region, rng = Region.of(Model(model)), np.random.default_rng(0)
    tables, python = Grammar(region), grammar.Grammar(region)
    search = lambda x: dict(zip("ab", tables.search(x, 32), strict=True))  # noqa: E731
    session, compared = session_of(traced(search, {}, "x", np.float32)), 0
    for _ in range(400):
        logits = rng.normal(0, 1.5, (32, len(region.alphabet) + 1)).astype(np.float32)
        logits[:, 0] += 11
        for place, symbols in enumerate(region.styles[rng.integers(len(region.styles))].pattern):
            for symbol in rng.choice([*symbols[:3]], 2):
                shape = region.alphabet.index(region.shapes_of(symbol)) + 1
                logits[3 * place : 3 * place + rng.integers(1, 4), shape] = rng.uniform(11, 17)
        expected = python.search(chances := softmax(logits))
        if expected and (chance := max(expected.values())) > 0.2:
            rows, totals = session.run(None, {"x": chances})
            text = "".join(tables.symbols[x] for x in rows[0] if x)
            assert expected.get(text) == pytest.approx(chance, abs=0.03)
            assert totals[0] == pytest.approx(chance, abs=0.03)
            compared += 1
    assert compared > 40


def test_an_export_that_reads_otherwise_is_refused(monkeypatch):
    def misreading(content):
        run = runner(content)
        return lambda image: (outputs := run(image)) | {"text": outputs["text"][:, ::-1]}

    monkeypatch.setattr(writing, "runner", misreading)
    with pytest.raises(ExportError, match=f"where the model reads .*{EXAMPLE_TEXT}"):
        single_file(Model())


@pytest.mark.parametrize("name", ["joint", "classic", "digits"])
def test_a_model_that_has_no_single_file_is_told_so(name):
    with pytest.raises(ExportError, match="has no single file"):
        single_file(Model(name))


def test_the_command_writes_another_regions_file(tmp_path):
    done = bitlens("export", "europe", "--to", "single", "-o", tmp_path / "app")
    assert "equal to the model on 3 results" in done.stdout, done.stderr
    assert [path.name for path in (tmp_path / "app").iterdir()] == ["plates.onnx"]


@pytest.fixture
def classifier(tmp_path):
    torch.manual_seed(0)
    bits, classes = Bits(8, 8), ["猫", "dog", "a, b", "c", "d", "e", "f"]
    layers = ConvBlock(3, 16, bits, stride=2), torch.nn.AdaptiveAvgPool2d(1), Head(16, 7, bits)
    network = torch.nn.Sequential(*layers)
    torch.nn.init.normal_(network[-1].conv.weight, std=1.5)
    for _ in range(40):  # settles batch norm
        network(as_input(torch.randint(0, 256, (4, 32, 32, 3), dtype=torch.uint8)))
    settings = to_builtins(ClassifierSettings(classes))
    metadata = Metadata(task="classify", bits="w8a8", settings=settings)
    graphs = {"classifier": lower(network.eval(), (32, 32, 3))}
    write_model(tmp_path, graphs, metadata, {}, ["onnx"])
    return Model(tmp_path)


def test_a_classifiers_file_gives_its_labels_at_any_size(classifier):
    run, python = runner(single_file(classifier)[0]), ImageClassifier(classifier.folder)
    for size in ((1, 1), (20, 300), (47, 49), (777, 1031)):
        image = cv2.resize(load_image(EXAMPLE), size)
        outputs, expected = run(image), python.read(image)
        assert as_texts(outputs["label"])[0] == expected[0].label
        np.testing.assert_allclose(
            outputs["confidence"], [x.confidence for x in expected], atol=0.03
        )


def test_a_classifiers_file_with_its_colours_swapped_is_refused(classifier, monkeypatch):
    monkeypatch.setattr(pictures, "for_rgb", replace)
    with pytest.raises(ExportError, match="the file gives"):
        single_file(classifier)
