"""The scanner's own logic, under Node."""

import json
import shutil
import subprocess
from pathlib import Path
from random import Random

import numpy as np
import pytest
import zxingcpp

from benchmarks.web.phone import format_vectors
from bitlens.edge.codes.decoder import doubtful_bytes
from bitlens.edge.codes.message import parity_bytes
from bitlens.export.bundles import web
from bitlens.export.bundles.web.settings import scanner_settings
from code_texts import TEXTS, symbol
from helpers import require_programs

VECTORS = format_vectors()


@pytest.fixture
def node(tmp_path):
    require_programs("node")
    shutil.copytree(
        Path(web.__file__).with_name("static") / "scanner", tmp_path, dirs_exist_ok=True
    )
    (tmp_path / "package.json").write_text('{"type": "module"}')

    def run(expression, given):
        (tmp_path / "main.js").write_text(f"""
            import {{ readFileSync }} from "node:fs";
            import {{ Agreement }} from "./agreement.js";
            import {{ readCells }} from "./message.js";
            import {{ undeclaredText }} from "./texts.js";
            const [settings, given] = JSON.parse(readFileSync(0, "utf8"));
            console.log(JSON.stringify({expression}));""")
        stdin = json.dumps([scanner_settings(), given]).encode()
        return json.loads(subprocess.check_output(["node", tmp_path / "main.js"], input=stdin))

    return run


def damaged(block, rng, wrong=0, faint=0):
    """Cells in which some bytes are plainly wrong, and some are wrong but faint."""
    changed, strengths = bytearray(block), np.full(len(block), 50.0)
    for order, place in enumerate(rng.sample(range(len(block)), wrong + faint)):
        changed[place] ^= rng.randrange(1, 256)
        strengths[place] = 1 if order < faint else 60
    return ((np.unpackbits(np.array(changed)) * 2.0 - 1) * strengths.repeat(8)).tolist()


def test_the_test_vectors_are_read_with_all_the_damage_that_the_format_allows(node):
    rng, cases = Random(0), []
    assert len(VECTORS) == 3
    for density, payload, block in VECTORS:
        parity, doubtful = parity_bytes(density), doubtful_bytes(density)
        for _ in range(5):
            cases += [(damaged(block, rng, x), [*payload]) for x in range(parity // 2 + 1)]
            cases += [(damaged(block, rng, (parity - doubtful) // 2, doubtful), [*payload])]
            cases += [(damaged(block, rng, x), None) for x in (parity // 2 + 1, len(block))]
    read = "given.map((x) => readCells(x, settings.densities[x.length])).map((x) => x && [...x])"
    assert node(read, [cells for cells, _ in cases]) == [payload for _, payload in cases]


def test_a_barcode_that_names_no_encoding(node):
    codes = [zxingcpp.read_barcode(symbol(text.encode(encoding))) for text, encoding in TEXTS]
    read = "given.map(([payload, guess]) => undeclaredText(payload, guess, settings.texts))"
    assert node(read, [([*x.bytes], x.text) for x in codes]) == [text for text, _ in TEXTS]


A, SLIP, PART, B = "京A12345", "京A12845", "京A1234", "沪B98760"


@pytest.mark.parametrize(
    ("frames", "reported"),
    [
        ([[A]] * 2, []),
        ([[A]] * 30, [A]),
        ([[A], [SLIP]] * 6, []),
        ([[A]] * 8 + [[SLIP]] * 4, [A]),
        ([[A]] * 3 + [[PART]] * 20, [A]),
        ([[A]] * 3 + [[B]] * 3, [A, B]),
        ([[A, SLIP]] * 3, [A, SLIP]),
        ([[A]] * 3 + [[]] * 100 + [[SLIP]] * 3, [A, SLIP]),
        ([[A + "?"]] * 9, []),
    ],
)
def test_a_plate_is_reported_once_when_sure_frames_agree(node, frames, reported):
    plates = [
        [{"format": "plate", "text": x, "confidence": 0.8 if "?" in x else 0.99} for x in frame]
        for frame in frames
    ]
    agreed = "((all) => given.flatMap((x, i) => all.add(x, i / 10)))(new Agreement(settings.votes))"
    assert [x["text"] for x in node(agreed, plates)] == reported
