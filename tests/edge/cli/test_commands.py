import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from bitlens import PlateReader
from bitlens.edge.drawing import annotate
from bitlens.edge.geometry import box_quad
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import load_image, save_image
from helpers import EXAMPLE, EXAMPLE_TEXT, REGION, ROOT, bitlens, scene, street, texts, write_video


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_json_has_a_line_for_each_picture_and_frame(tmp_path):
    video = write_video(tmp_path / "clip.avi", [street(), scene("沪C12345")])
    result = bitlens(
        "plates", EXAMPLE, video, "--json", env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    still, empty, car = records(result)
    assert (result.returncode, result.stderr) == (0, "")
    assert list(still["plates"][0]) == ["text", "confidence", "kind", "corners"]
    assert (still["source"], still["frame"], still["plates"][0]["text"]) == (
        str(EXAMPLE),
        0,
        EXAMPLE_TEXT,
    )
    assert empty == {"source": str(video), "frame": 0, "plates": []}
    assert (car["frame"], car["plates"][0]["text"]) == (1, "沪C12345")


def test_a_batch_goes_on_past_bad_files_and_exits_1(tmp_path):
    (tmp_path / "a.jpg").write_bytes(EXAMPLE.read_bytes()[:5000])
    shutil.copy(EXAMPLE, tmp_path / "b.jpg")
    result = bitlens("plates", tmp_path / "gone.jpg", tmp_path, "--json")
    assert result.returncode == 1
    assert ["error" in record for record in records(result)] == [True, True, False]
    missing, truncated = result.stderr.splitlines()
    assert "gone.jpg: no such file" in missing
    assert "a.jpg: damaged or truncated" in truncated


def test_finding_nothing_exits_0_and_odd_names_stay_text(tmp_path):
    save_image(tmp_path / "\x1b[2Jroad.png", street())
    result = bitlens("plates", tmp_path)
    assert result.returncode == 0
    assert result.stdout.endswith("\\x1b[2Jroad.png: no plates\n")


@pytest.mark.parametrize(
    "usage",
    [
        "plates",
        "plates a.jpg --engine x",
        "plates a.jpg --threads 0",
        "export default",
        "train plates a -o b --bits 4",
        "fly",
    ],
)
def test_wrong_usage_exits_2(usage):
    assert bitlens(*usage.split()).returncode == 2


def test_a_bad_model_is_one_line(tmp_path):
    result = bitlens("plates", EXAMPLE, "--model", tmp_path)
    assert (result.returncode, result.stderr) == (
        1,
        f"error: {tmp_path}: not a bitlens model: no model.json\n",
    )


def test_drawing_overwrites_neither_a_source_nor_a_namesake(tmp_path):
    for name in ("car.jpg", "east/car.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(EXAMPLE, tmp_path / name)
    assert bitlens("plates", tmp_path, "--draw", tmp_path).returncode == 0
    assert (tmp_path / "car.jpg").read_bytes() == EXAMPLE.read_bytes()
    for name in ("car.plates.jpg", "car~2.plates.jpg"):
        assert (
            load_image(tmp_path / name)[:, :, 1] > load_image(EXAMPLE)[:, :, 1].astype(int) + 100
        ).sum() > 1000


def test_every_symbol_is_drawn_with_its_own_glyph():
    symbols = REGION.alphabet + "\ue000"  # the last has no glyph
    drawn = {annotate(street(), [(x, box_quad(50, 90, 200, 140))]).tobytes() for x in symbols}
    assert len(drawn) == len(symbols)


@pytest.mark.parametrize("ending", ["closed pipe", "interrupt"])
def test_being_stopped_prints_no_traceback(ending):
    command = [sys.executable, "-m", "bitlens", "plates", "--json", *[EXAMPLE] * 2000]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == (130 if ending == "interrupt" else 1)


def test_eval_lists_and_draws_the_failures(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "a.jpg")
    shutil.copy(EXAMPLE, tmp_path / "b.jpg")
    table = f"file,text\na.jpg,{EXAMPLE_TEXT}\nb.jpg,京A00000\ngone.jpg,京A11111\n"
    (tmp_path / "labels.csv").write_text(table, encoding="utf-8")
    result = bitlens("eval", "plates", tmp_path, "--draw", tmp_path / "out")
    assert result.returncode == 1
    assert f"b.jpg: expected 京A00000, read {EXAMPLE_TEXT}" in result.stdout
    assert result.stdout.endswith("1 of 3 plates right (33.3%); 1 misread, 1 not found\n")
    assert os.listdir(tmp_path / "out") == ["b.failure.jpg"]
    assert records(bitlens("eval", "plates", tmp_path, "--json"))[0]["right"] == 1


@pytest.mark.parametrize("engine", ["onnx", "qdq", "tflite"])
def test_export_writes_a_model_that_runs(tmp_path, engine):
    assert bitlens("export", "default", "--to", engine, "-o", tmp_path / "out").returncode == 0
    assert texts(PlateReader(tmp_path / "out", engine).read(EXAMPLE)) == [EXAMPLE_TEXT]
    again = bitlens("export", "default", "--to", engine, "-o", tmp_path / "out")
    assert "already holds a model" in again.stderr


def test_a_failed_export_leaves_nothing(tmp_path):
    broken = shutil.copytree(Model().folder, tmp_path / "broken")
    (broken / "reader.onnx").write_bytes(b"")
    assert bitlens("export", broken, "--to", "tflite", "-o", tmp_path / "out").returncode == 1
    assert os.listdir(tmp_path) == ["broken"]


def test_info_reports_the_files_on_disk():
    (described,) = records(bitlens("info", "--json"))
    size = sum(path.stat().st_size for path in Model().folder.glob("*.onnx"))
    assert described["bytes"]["onnx"] == size
    assert f"onnx files: {size:,} bytes" in bitlens("info").stdout


def test_bench_reports_consistent_figures():
    (figures,) = records(bitlens("bench", "--seconds", "0.2", "--json"))
    assert figures["fps"] * figures["mean_ms"] == pytest.approx(1000)
    assert figures["p50_ms"] <= figures["p99_ms"]
    assert [*figures["engines"]] == ["onnx", "tflite", "bits"]
    assert figures["engines"]["onnx"]["fps"] == figures["fps"]
    rates = {name: x["fps"] for name, x in figures["engines"].items()}
    assert rates[figures["fastest"]] == max(rates.values())


def test_bench_tries_only_the_engine_that_it_is_given():
    _, line = bitlens("bench", "--seconds", "0.05", "--engine", "tflite").stdout.splitlines()
    assert line.startswith("tflite: ")


def test_the_harness_scores_a_peer_in_the_same_run(tmp_path):
    (tmp_path / "stubborn.py").write_text(
        "def read(image):\n    return ['沪C12345']\n", encoding="utf-8"
    )
    for text in ("沪C12345", "京A67890"):
        save_image(tmp_path / "cars" / f"{text}.png", scene(text))

    def harness(*arguments):
        command = [sys.executable, "-m", "benchmarks", *arguments]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")

    saved, page, board = (tmp_path / name for name in ("out.json", "out.html", "board.json"))
    options = ["--model=plates", "--threads=1", "--count=2", "--json", saved, "--html", page]
    harness(tmp_path / "cars", "--peer", "stubborn:read", *options)
    results = json.loads(saved.read_text())
    names = ["plates:onnx", "plates:tflite", "stubborn:read"]
    assert [results["sets"]["cars"][name]["accuracy"] for name in names] == [1, 1, 0.5]
    assert np.isfinite([results["readers"][name]["start_seconds"] for name in names]).all()
    scored = [row for row in results["matrix"] if "accuracy" in row]
    assert {row["interface"] for row in scored} == {"api", "command", "rest"}
    assert [row["accuracy"] for row in scored] == [1] * 30
    assert page.read_text(encoding="utf-8").count("<img") == 2
    board.write_text(bitlens("bench", "--seconds", 0.05, "--json").stdout)
    (_, _, row) = harness("--compare", saved, board).splitlines()
    assert row.startswith("| plates | onnx | 1 | api | plates.jpg |")
