"""Barcodes in frames that are too large to be searched whole."""

from random import Random

import cv2
import numpy as np
import pytest
import zxingcpp

from bitlens import CodeScanner, make_code
from bitlens.edge.codes import search
from bitlens.edge.codes.finder import FinderSettings, HeatMap
from bitlens.edge.geometry import Pyramid, box_quad
from bitlens.edge.sources.images import load_image
from bitlens.quant.synthesis.pasting import paste
from bitlens.quant.tasks.codes.finder.symbols import FAMILIES, random_barcode
from code_models import released_code_model
from helpers import EXAMPLE

PHOTO = cv2.resize(load_image(EXAMPLE), (1920, 1080))
# zxing-cpp reads a MaxiCode only where it is alone in the picture.
PLACEABLE = [x for x in FAMILIES if x != zxingcpp.MaxiCode]


@pytest.fixture(scope="module")
def scanner():
    return CodeScanner()


def printed(barcode, scale):
    return load_image(np.pad(np.array(barcode.to_image(scale=scale)), 16, constant_values=255))


def frame_with(*placed):
    frame = PHOTO.copy()
    for image, left, top in placed:
        frame[top : top + len(image), left : left + image.shape[1]] = image
    return frame


def qr(text, scale):
    return printed(zxingcpp.create_barcode(text, zxingcpp.QRCode), scale)


@pytest.mark.parametrize("family", PLACEABLE, ids=lambda x: x.name)
def test_every_family_reads_as_zxing_reads_it(scanner, family):
    image = printed(random_barcode(Random(1), family), 3)
    (expected,) = zxingcpp.read_barcodes(image)
    read = [(x.format, x.text, x.payload) for x in scanner.read(frame_with((image, 701, 333)))]
    assert read == [(expected.format.name.lower(), expected.text, expected.bytes)]


@pytest.mark.parametrize("scale", [2, 5, 12, 33])
@pytest.mark.parametrize("change", [lambda x: x, lambda x: 255 - x, lambda x: x // 6 + 100])
def test_any_size_inverted_or_faint_with_its_corners(scanner, scale, change):
    (code,) = scanner.read(frame_with((change(qr("hello", scale)), 403, 51)))
    start, end = 16 + 4 * scale, 16 + 25 * scale
    expected = box_quad(403 + start, 51 + start, 403 + end, 51 + end)
    assert code.text == "hello"
    np.testing.assert_allclose(code.corners, expected, atol=scale)


@pytest.mark.parametrize("family", [zxingcpp.Code128, zxingcpp.ITF, zxingcpp.PDF417])
@pytest.mark.parametrize("degrees", [20, 45, 110])
def test_slanted_bars_are_read_whole_and_once(scanner, family, degrees):
    image, frame = printed(zxingcpp.create_barcode("12345678901231", family), 4), PHOTO.copy()
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1) + np.array([[0, 0, 800], [0, 0, 700]])
    paste(frame, image, cv2.transform(box_quad(0, 0, *image.shape[1::-1])[None], turn)[0])
    assert [x.text for x in scanner.read(frame)] == ["12345678901231"]


@pytest.mark.parametrize("turns", [0, 1])
def test_a_long_low_data_matrix(scanner, turns):
    strip = zxingcpp.create_barcode("0123456789" * 4, zxingcpp.DataMatrix, version=32)
    image = np.rot90(load_image(np.array(strip.to_image(scale=2))), turns)
    assert max(image.shape[:2]) > 3 * min(image.shape[:2])
    assert [x.text for x in scanner.read(frame_with((image, 1001, 603)))] == ["0123456789" * 4]


def test_a_sheet_of_labels_gives_each_even_where_they_are_alike(scanner):
    texts = [f"label {x // 2}" for x in range(24)]
    sheet = [(qr(x, 4), 100 + i % 8 * 150, 200 + i // 8 * 150) for i, x in enumerate(texts)]
    assert sorted(x.text for x in scanner.read(frame_with(*sheet))) == sorted(texts)


def test_a_picture_code_that_shows_a_qr_code_gives_both(scanner):
    frame, quad = PHOTO.copy(), box_quad(1200, 500, 1500, 800)
    paste(frame, make_code(qr("inner", 10), "outer", millimetres=50), quad)
    outer, inner = scanner.read(frame)
    assert (outer.text, inner.text) == ("outer", "inner")
    np.testing.assert_allclose(outer.corners, quad, atol=3)


def test_little_of_a_frame_is_decoded(scanner, monkeypatch):
    areas, read = [], search.read_barcodes
    monkeypatch.setattr(
        search, "read_barcodes", lambda x, *a, **k: areas.append(x.size) or read(x, *a, **k)
    )
    assert len(scanner.read(frame_with((qr("hello", 6), 900, 500)))) == 1
    assert 0 < sum(areas) < 0.1 * 1920 * 1080


def test_bars_that_a_view_cuts_short_are_not_another_code():
    image = printed(zxingcpp.create_barcode("12345678901234567890", zxingcpp.ITF), 2)
    grey, read = frame_with((image, 320, 320))[:, :, 0].copy(), set()
    for cells in range(1, 20):
        logits = np.full((34, 60, 3), -9, np.float32)
        logits[11:13, 10 : 10 + cells, 1] = 9
        maps = [HeatMap(logits, 0.5)]
        found = search.Search(Pyramid(grey), maps, [zxingcpp.AllReadable], FinderSettings())
        read |= {x.text for x in found.run([])}
    assert read == {"12345678901234567890"}


def test_a_model_without_a_finder_searches_the_whole_frame(tmp_path):
    scanner = CodeScanner(released_code_model(tmp_path))
    assert [x.text for x in scanner.read(frame_with((qr("hello", 4), 900, 500)))] == ["hello"]


@pytest.mark.parametrize("shape", [(17, 32_000), (32_000, 17), (3, 3), (709, 711)])
def test_odd_shapes_give_nothing(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert CodeScanner(formats="barcodes").read(noise) == []
