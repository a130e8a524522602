"""What users stored with release 0.1.0 opens whole, and gives that release's results."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from bitlens import CodeScanner, DocumentClassifier, ImageClassifier, Network, PlateReader
from bitlens.edge.learn import ELM, SVC
from bitlens.edge.pipelines import as_record
from helpers import EXAMPLE, EXAMPLE_TEXT, bitlens

TRAINING = ["train", "classify", "pictures", "--version", "1", "--width", "0.1", "--size", "32"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(Path(__file__).with_name("samples.zip")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def expected(stored):
    return json.loads((stored / "expected.json").read_bytes())


def labels(stored, model, engine="onnx"):
    return [*map(as_record, ImageClassifier(model, engine).read(stored / "pictures/red/0.png"))]


def test_a_plate_model_and_its_region(stored, engine):
    (plate,) = PlateReader(stored / "plates", engine).read(EXAMPLE)
    assert (plate.text, plate.kind) == (EXAMPLE_TEXT, "blue")
    assert plate.confidence == pytest.approx(0.8349, abs=0.001)


def test_a_plate_model_exports_to_another_format(stored, tmp_path):
    done = bitlens("export", stored / "plates", "--to", "qdq", "-o", tmp_path / "qdq")
    assert done.returncode == 0, done.stderr
    assert PlateReader(tmp_path / "qdq", "qdq").read(EXAMPLE)[0].text == EXAMPLE_TEXT


def test_a_trained_model_and_its_bundle(stored, expected, engine):
    assert labels(stored, stored / "classifier", engine) == expected["classifier"]
    assert labels(stored, stored / "bundle", "tflite") == expected["classifier"]


def test_training_starts_from_its_weights(stored, tmp_path):
    options = "--from", "classifier", "--steps", 1, "-o", tmp_path
    done = bitlens("train", "classify", "pictures", *options, cwd=stored)
    assert done.returncode == 0, done.stderr
    best = labels(stored, tmp_path)[0]
    assert best["label"] == "red" and best["confidence"] > 0.9


def test_training_resumes_from_its_checkpoint(stored, tmp_path):
    shutil.copytree(stored / "classifier", tmp_path / "run")
    done = bitlens(*TRAINING, "--steps", 121, "-o", tmp_path / "run", cwd=stored)
    assert done.returncode == 0, done.stderr
    history = torch.load(tmp_path / "run/checkpoints/classifier.pt")["run"]["history"]
    assert [entry["step"] for entry in history] == [120, 121]


def test_a_saved_network(stored, expected, engine):
    outputs = Network(stored / "network", engine).run(np.array(expected["tensor"], np.float32))
    np.testing.assert_allclose(outputs, expected["network"], atol=1e-5)


@pytest.mark.parametrize(("learner", "name"), [(SVC, "svm"), (ELM, "elm")])
def test_a_saved_learner(stored, expected, learner, name):
    loaded = learner.load(stored / f"{name}.npz")
    assert loaded.predict(expected["samples"]).tolist() == expected[name]


def test_picture_codes_of_each_density(stored, expected):
    scanner = CodeScanner()
    read = {name: [code.text for code in scanner.read(stored / name)] for name in expected["codes"]}
    assert read == {name: [text] for name, text in expected["codes"].items()}


def test_a_rules_file(stored):
    kinds = DocumentClassifier(rules=stored / "rules.toml").kinds
    assert kinds == ["id_card", "driving_licence", "vehicle_licence", "business_licence"]
