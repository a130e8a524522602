"""A large JPEG is decoded no further than its plates need, and reads as the whole picture does."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from bitlens import BitlensError
from bitlens.edge.sources.drafts import load_pyramid
from bitlens.edge.sources.images import Jpeg, load_image
from helpers import add_car, street, texts

NEAR, FAR = "京A12345", "沪C37N90"


def jpeg(picture, orientation=1, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(picture[:, :, ::-1]).save(file := io.BytesIO(), "JPEG", exif=exif, **options)
    return file.getvalue()


def photo(size, *cars):
    picture = street(*size)
    for text, centre, width in cars:
        add_car(picture, text, centre, width)
    return picture


@pytest.fixture
def halvings(monkeypatch):
    asked, decode = [], Jpeg.decode
    monkeypatch.setattr(Jpeg, "decode", lambda self, x=0: asked.append(x) or decode(self, x))
    return asked


@pytest.mark.parametrize(
    ("size", "cars", "decoded"),
    [
        ((640, 480), [(NEAR, (300, 200), 200)], [0]),
        ((1921, 1083), [], [1]),
        ((1921, 1083), [(NEAR, (900, 700), 300)], [1]),
        ((1921, 1083), [(NEAR, (900, 700), 300), (FAR, (200, 100), 62)], [1, 0]),
        ((4003, 3001), [(NEAR, (2000, 1500), 2500)], [2]),
        ((4003, 3001), [(NEAR, (2000, 2000), 900), (FAR, (3500, 300), 75)], [2, 0]),
    ],
)
def test_only_a_small_plate_costs_the_whole_picture(reader, halvings, size, cars, decoded):
    plates = sorted(reader.read(jpeg(photo(size, *cars))), key=lambda plate: plate.text)
    assert texts(plates) == [text for text, *_ in cars] and halvings == decoded
    for plate, (_, centre, width) in zip(plates, cars, strict=True):
        np.testing.assert_allclose(np.mean(plate.corners, axis=0), centre, atol=0.03 * width)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_draft_is_the_upright_picture_at_half_its_size(orientation):
    content = jpeg(photo((1280, 720), (NEAR, (300, 200), 200)), orientation)
    whole, draft = cv2.imdecode(np.frombuffer(content, np.uint8), 1), load_pyramid(content)
    assert draft.size == whole.shape[1::-1]
    half = cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(draft.image, half).mean() < 1


def test_flawed_files_are_treated_as_when_decoded_whole(reader):
    content = jpeg(photo((1920, 1080), (NEAR, (900, 700), 300)))
    with_stray_bytes = content[:-2] + b"stray bytes" + content[-2:]
    assert texts(reader.read(with_stray_bytes)) == [NEAR]
    progressive = jpeg(load_image(content), progressive=True)
    assert texts(reader.read(progressive)) == [NEAR]
    with pytest.raises(BitlensError, match="truncated"):
        reader.read(content[: len(content) // 2])


@pytest.mark.parametrize("block", [b"not a TIFF header", b"II*\0"])
def test_a_damaged_exif_block_does_not_spoil_a_photo(reader, block):
    picture = Image.fromarray(photo((640, 480), (NEAR, (300, 200), 200))[:, :, ::-1])
    picture.save(file := io.BytesIO(), "JPEG", dpi=(72, 72), exif=b"Exif\0\0" + block)
    assert texts(reader.read(file.getvalue())) == [NEAR]


def test_a_plate_that_the_frame_cuts_off_is_not_sure_in_a_draft(reader):
    content = jpeg(photo((1920, 1080), (NEAR, (1920 - 125, 700), 300)))
    assert all(plate.confidence < 0.9 for plate in reader.read(content))
