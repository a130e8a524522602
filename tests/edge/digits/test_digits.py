import csv
import gzip
import json
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from msgspec import structs

from benchmarks.digits.rows import PAPERS, row_on_paper
from benchmarks.digits.sheets import sheet_on_desk
from bitlens import DigitReader, numbers_in
from bitlens.edge.digits.samples import load_samples
from bitlens.edge.errors import InputError
from bitlens.edge.runtime.model import Model, write_folder
from bitlens.edge.sources.images import save_image
from helpers import bitlens

# Pen strokes on a 10 × 10 grid.
STROKES = {
    "0": [(5, 0), (2, 1), (1, 5), (2, 9), (5, 10), (7, 8), (8, 4), (7, 1), (5, 0)],
    "1": [(5, 0), (4, 10)],
    "2": [(2, 2), (4, 0), (7, 1), (7, 4), (2, 10), (8, 10)],
    "3": [(2, 1), (6, 0), (7, 2), (4, 5), (7, 6), (7, 9), (4, 10), (2, 9)],
    "4": [(3, 0), (1, 6), (8, 6), (6, 6), (6, 1), (6, 10)],
    "5": [(8, 0), (3, 0), (2, 4), (6, 4), (8, 7), (6, 10), (2, 9)],
    "6": [(6, 0), (3, 3), (2, 8), (4, 10), (7, 9), (7, 6), (5, 5), (2, 7)],
    "7": [(1, 0), (8, 0), (4, 10)],
    "8": [(7, 1), (4, 0), (2, 2), (7, 7), (6, 10), (3, 10), (2, 8), (7, 3), (7, 1)],
    "9": [(7, 1), (4, 0), (2, 2), (3, 5), (7, 4), (7, 1), (6, 10)],
    "∧": [(1, 10), (5, 0), (9, 10)],  # an 8, in another script
}


def written(text, height=60, pen=0.09, pitch=1.1):
    page = np.full((2 * height, int((len(text) * pitch + 1) * height)), 235, np.uint8)
    for index, digit in enumerate(text):
        points = (np.array(STROKES[digit]) / 10 + (0.5 + index * pitch, 0.5)) * height
        cv2.polylines(page, [points.astype(int)], False, 50, round(pen * height), cv2.LINE_AA)
    return page


def text_of(digits):
    return "".join(digit.text for digit in digits)


@pytest.fixture(scope="module")
def digits(engine):
    return DigitReader(engine=engine)


@pytest.mark.parametrize("text", ["0123456789", *"0147", "11"])
@pytest.mark.parametrize(("height", "pen"), [(24, 0.09), (60, 0.16), (400, 0.015)])
def test_any_size_and_pen_reads_dark_on_light_and_the_reverse(digits, text, height, pen):
    page = written(text, height, pen)
    assert text_of(digits.read(page)) == text_of(digits.read(255 - page)) == text


def test_corners_and_rows_are_in_reading_order(digits):
    found = digits.read(np.vstack([written("270"), written("853")]))
    assert text_of(found) == "270853"
    np.testing.assert_allclose(found[1].corners[::2], [(102, 30), (144, 90)], atol=5)
    assert all(0.8 < digit.confidence <= 1 for digit in found)


def test_digits_that_touch_are_parted(digits):
    assert text_of(digits.read(written("30", pitch=0.62))) == "30"


def on_a_desk(page, turn):
    desk = np.random.default_rng(0).integers(30, 70, (900, 900), np.uint8)
    matrix = cv2.getRotationMatrix2D((page.shape[1] / 2, len(page) / 2), turn, 1)
    matrix[:, 2] += 450 - np.divide(page.shape[::-1], 2)
    return cv2.warpAffine(page, matrix, (900, 900), desk, borderMode=cv2.BORDER_TRANSPARENT)


@pytest.mark.parametrize("turn", [0, 25, 90, 172, 260])
def test_numbers_on_a_desk_read_any_way_up(digits, turn):
    rows = [("2743", "85"), ("47", "1236")]
    page = np.vstack([np.hstack([written(x, 40, 0.05, 0.9) for x in row]) for row in rows])
    numbers = numbers_in(digits.read(on_a_desk(np.pad(page, 30, "edge"), turn)))
    assert [number.text for number in numbers] == ["2743", "85", "47", "1236"]
    (left, top), (right, bottom) = numbers[0].corners[:2]
    assert np.degrees(
        np.angle(complex(right - left, top - bottom) / 1j ** (turn / 90))
    ) == pytest.approx(0, abs=12)


def test_a_sliver_of_desk_is_no_digit(digits):
    page = written("2743")
    page[:, :5] = page[:40, -3:] = page[-4:] = 40
    assert text_of(digits.read(page)) == "2743"


def test_the_walls_of_a_forms_boxes_are_not_ones(digits):
    page = np.pad(written("27143", 40, 0.06, 1.5), 40, "edge")
    for left in range(48, 300, 60):
        cv2.rectangle(page, (left, 46), (left + 60, 114), 70, 2)
    assert text_of(digits.read(page)) == "27143"


def test_words_leave_a_number_upright_and_give_no_sure_digits(digits):
    page = np.full((330, 760), 235, np.uint8)
    lines = ["Please call me back", "about the flat", "", "thanks and see you"]
    for row, words in enumerate(lines):
        cv2.putText(page, words, (20, 60 + 75 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.5, 40, 1)
    page[160:224, 20:252] = written("5530278", 32, 0.06, 0.9)[:, :232]
    numbers = numbers_in(found := digits.read(page))
    (place,) = [index for index, number in enumerate(numbers) if number.text == "5530278"]
    assert all(digit.confidence < 0.9 for digit in found if digit.number != place)


def test_letters_are_not_sure_digits(digits):
    page = np.full((260, 640), 235, np.uint8)
    for row, words in enumerate(["Phone number", "WAREHOUSE", "keep out + x"]):
        cv2.putText(page, words, (20, 70 + 75 * row), cv2.FONT_HERSHEY_SCRIPT_SIMPLEX, 1.6, 40, 2)
    assert [digit for digit in digits.read(page) if digit.confidence >= 0.9] == []


def test_crowded_sheets_and_real_photos_are_read(data):
    reader, rng = DigitReader(), np.random.default_rng(1)
    test, right = load_samples((data / "digits/t10k-images-idx3-ubyte.gz",), pytest.fail), []
    for _ in range(20):
        photo, numbers = sheet_on_desk(rng, test.cells, test.labels)
        read = [number.text for number in numbers_in(reader.read(photo))]
        right += [number.text in read for number in numbers]
    assert np.mean(right) > 0.8
    rows = csv.DictReader((data / "digits/sheets/labels.csv").read_text().splitlines())
    assert (
        sum(text_of(reader.read(data / "digits/sheets" / x["file"])) == x["text"] for x in rows)
        >= 8
    )


def test_the_command_prints_whole_numbers(tmp_path):
    save_image(tmp_path / "page.png", np.vstack([written("270"), written("853")]))
    found = json.loads(bitlens("digits", tmp_path / "page.png", "--numbers", "--json").stdout)
    assert [number["text"] for number in found["numbers"]] == ["270", "853"]


def test_a_model_from_before_the_finder_still_reads(tmp_path):
    model = Model("digits")
    files = {x: model.read(x) for x in model.metadata.files if not x.startswith("finder")}
    metadata = structs.replace(model.metadata, networks={"features": model.network("features")})
    write_folder(tmp_path, metadata, files)
    assert text_of(DigitReader(tmp_path).read(written("2743"))) == "2743"


@pytest.mark.parametrize("paper", PAPERS)
def test_a_blank_page_gives_nothing(digits, paper):
    for seed in range(10):
        blank = row_on_paper(np.random.default_rng(seed), np.zeros((5, 28, 28), np.uint8), paper)
        assert digits.read(blank) == digits.read(255 - blank) == []


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (7, 7), (300, 400)])
def test_odd_pictures_give_nothing(digits, shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert digits.read(noise) == digits.read(noise * 0) == []


def test_threads_share_a_reader(digits):
    texts = ["12", "345", "6789"] * 4
    with ThreadPoolExecutor(4) as pool:
        assert [*map(text_of, pool.map(digits.read, map(written, texts)))] == texts


def test_real_digits_read_alone_and_in_rows(digits, data):
    test = load_samples((data / "digits/t10k-images-idx3-ubyte.gz",), pytest.fail)[:300]
    alone = [text_of(digits.read(cell)) for cell in test.cells]
    assert np.mean(alone == test.labels.astype(str)) > 0.99
    rng = np.random.default_rng(0)
    rows = [
        text_of(digits.read(row_on_paper(rng, test.cells[x : x + 5], PAPERS[x % 3])))
        == "".join(map(str, test.labels[x : x + 5]))
        for x in range(0, 300, 5)
    ]
    assert np.mean(rows) > 0.95


def write_idx(folder, cells, labels):
    header = struct.pack(">4I", 0x803, *cells.shape)
    (path := folder / "my-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(header + cells.tobytes())
    )
    content = struct.pack(">2I", 0x801, len(labels)) + bytes(labels)
    (folder / "my-labels-idx1-ubyte.gz").write_bytes(gzip.compress(content))
    return path


def test_idx_and_semeion_files_load_and_their_faults_are_named(tmp_path):
    cells = np.random.default_rng(0).integers(0, 256, (3, 28, 28), np.uint8)
    loaded = load_samples((path := write_idx(tmp_path, cells, [7, 0, 9]),), pytest.fail)
    assert (loaded.cells == cells).all()
    assert loaded.labels.tolist() == [7, 0, 9]
    with pytest.raises(InputError, match="expected 3 labels"):
        load_samples((write_idx(tmp_path, cells, [7, 0]),), pytest.fail)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="my-images"):
        load_samples((path,), pytest.fail)

    line = "1.0000 " * 128 + "0.0000 " * 128 + "0 0 0 1 0 0 0 0 0 0 \r\n"
    (path := tmp_path / "semeion.data").write_text(line * 2)
    loaded = load_samples((path,), pytest.fail)
    assert loaded.labels.tolist() == [3, 3]
    assert loaded.cells[0, 8, 14] > loaded.cells[0, 20, 14]
    path.write_text(line + line[7:])
    with pytest.raises(InputError, match="line 2"):
        load_samples((path,), pytest.fail)


def test_a_refit_without_torch_learns_a_new_hand_and_keeps_the_rest(tmp_path):
    for height in (30, 50, 90):
        save_image(tmp_path / "mine" / "8" / f"{height}.png", written("∧", height))
    assert text_of(DigitReader().read(written("∧", 70))) != "8"
    program = "import sys; sys.modules['torch'] = None; from bitlens.__main__ import main; main()"
    command = ["train", "digit-svm", tmp_path / "mine", "-o", tmp_path / "model"]
    subprocess.run([sys.executable, "-c", program, *command], check=True)
    save_image(tmp_path / "page.png", written("0123456789∧", 70))
    result = bitlens("digits", tmp_path / "page.png", "--model", tmp_path / "model", "--json")
    assert "".join(x["text"] for x in json.loads(result.stdout)["digits"]) == "01234567898"


def test_training_from_nothing_writes_a_model_that_reads(tmp_path):
    for digit in "0123456789":
        save_image(tmp_path / "mine" / digit / "a.png", written(digit))
    result = bitlens("train", "digits", tmp_path / "mine", "-o", tmp_path / "model", "--steps", 70)
    assert result.returncode == 0, result.stderr
    score = bitlens("eval", "digits", tmp_path / "mine", "--model", tmp_path / "model", "--json")
    assert json.loads(score.stdout)["right"] == 10
