"""Files of several pictures, and PIL images."""

import io
import json
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, TiffImagePlugin

from bitlens.edge.errors import InputError, MissingExtraError
from bitlens.edge.pipelines import as_record, example_for, open_pipeline
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources import frames
from bitlens.edge.sources.images import load_image, open_pages
from helpers import EXAMPLE, EXAMPLE_TEXT, bitlens, require_programs

pillow_heif.register_heif_opener()
SHADES = [40, 120, 200]
FLATS = [Image.new("RGB", (64, 48), (x, x, x)) for x in SHADES]


def bound(pictures, file_format, **options):
    first, *others = (x.copy() for x in pictures)
    first.save(buffer := io.BytesIO(), file_format, save_all=True, append_images=others, **options)
    return buffer.getvalue()


def tiff_of(*parts):
    """Each part is a picture and its tags."""
    with TiffImagePlugin.AppendingTiffWriter(buffer := io.BytesIO()) as writer:
        for picture, tags in parts:
            picture.save(writer, "TIFF", tiffinfo=tags)
            writer.newFrame()
    return buffer.getvalue()


def pdf_of(*boxes, more=b"", trailer=b""):
    """Pages of these sizes in points, each with a red square inch at its lower left."""
    drawing, kids = b"1 0 0 rg 0 0 72 72 re f", range(4, 4 + len(boxes))
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(kids), b"".join(b"%d 0 R " % x for x in kids)),
        b"<</Length %d>>stream\n%s\nendstream" % (len(drawing), drawing),
        *(
            b"<</Type/Page/Parent 2 0 R/Contents 3 0 R/MediaBox[0 0 %d %d]%s>>" % (*box, more)
            for box in boxes
        ),
    ]
    body, table = bytearray(b"%PDF-1.4\n"), bytearray(b"0000000000 65535 f \n")
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    ending = b"xref\n0 %d\n%strailer\n<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF\n"
    return bytes(body + ending % (size, table, size, trailer, len(body)))


def shades(image):
    with open_pages(image) as pages:
        return [(page, round(load_image(x).mean() / 40) * 40) for page, x in pages]


@pytest.mark.parametrize("file_format", ["TIFF", "GIF", "WEBP", "PNG", "AVIF", "HEIF", "PDF"])
def test_every_page_comes_with_its_number(tmp_path, file_format):
    (path := tmp_path / "upload").write_bytes(content := bound(FLATS, file_format))
    expected = [*enumerate(SHADES, 1)]
    assert shades(path) == shades(content) == expected
    if file_format != "PDF":
        with Image.open(path) as picture:
            picture.seek(1)
            assert shades(picture) == expected
            assert picture.tell() == 1
    with pytest.raises(InputError, match="limit of 2 pages"), open_pages(content, 2):
        pass


@pytest.mark.parametrize("model", ["plates", "codes", "digits", "documents"])
def test_every_pipeline_gives_the_page_of_a_result(model):
    read, picture = open_pipeline(model).read, Image.open(example_for(Model(model)))
    alone = [*map(as_record, read(picture))]
    assert alone and "page" not in alone[0]
    found = read(bound([Image.new("1", (90, 70), 1), picture], "TIFF"))
    assert [*map(as_record, found)] == [x | {"page": 2} for x in alone]


def test_previews_thumbnails_and_masks_are_not_pages():
    assert shades(content := bound(FLATS, "MPO")) == [(None, 40)]
    assert shades(Image.open(io.BytesIO(content))) == [(None, 40)]
    small, mask = FLATS[1].resize((16, 12)), (Image.new("1", (64, 48)), {254: 4, 262: 4})
    assert shades(tiff_of((small, {254: 1}), (FLATS[0], {}))) == [(None, 40)]
    scan = tiff_of((FLATS[0], {254: 2}), (small, {255: 2}), mask, (FLATS[2], {254: 2}))
    assert shades(scan) == [(1, 40), (2, 200)]


def test_each_page_of_a_tiff_has_its_own_orientation():
    with open_pages(tiff_of(*((FLATS[0], {274: x}) for x in (6, 1, 8, 8)))) as pages:
        assert [len(x) for _, x in pages] == [64, 48, 64, 64]


def test_work_on_one_picture_says_that_it_leaves_pages_out(caplog):
    assert load_image(bound(FLATS, "TIFF")).mean() == 40
    assert "has 3 pages" in caplog.text


def test_too_many_pages_are_refused_without_counting_them_all():
    frame = b"," + struct.pack("<4HB", 0, 0, 1, 1, 0) + b"\x02\x02\x44\x01\0"
    gif = b"GIF89a" + struct.pack("<2H3B", 1, 1, 0x80, 0, 0) + bytes(6) + frame * 2_000_000 + b";"
    for content in (gif, pdf_of(*[(9, 9)] * 5001)):
        with pytest.raises(InputError, match="over the limit of 5,000 pages"):
            shades(content)


def test_a_pdf_is_drawn_at_300_dots_an_inch_and_turned_as_it_says():
    page = load_image(pdf_of((144, 216)))
    assert page.shape[:2] == pytest.approx((900, 600), abs=1)
    assert (page[750, 150].tolist(), page[150, 150].tolist()) == ([0, 0, 255], [255] * 3)
    assert load_image(pdf_of((144, 216), more=b"/Rotate 90"))[150, 150].tolist() == [0, 0, 255]
    with open_pages(pdf_of((4000, 3000), (8000, 6000))) as pages:  # photos, at a pixel a point
        assert pages.sizes == [(5000, 3750), (8000, 6000)]


def bad_pdfs():
    keys = b"/O<%s>/U<%s>" % (b"ab" * 32, b"cd" * 32)
    locked = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4%s>>" % keys
    scan = bound(FLATS, "PDF")
    return {
        "encrypted": pdf_of((99, 99), trailer=locked),
        "truncated": scan[: len(scan) // 2],
        "damaged": b"%PDF-1.4\nwords\nstartxref\n9\n%%EOF",
        "page 1: the page is damaged": scan.replace(b"\xff\xd8\xff", bytes(3), 1),
        "page 2: 14400×14400 is over the limit": pdf_of((9, 9), (14400, 14400)),
    }


@pytest.mark.parametrize("cause", bad_pdfs())
def test_a_bad_pdf_is_refused_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        shades(bad_pdfs()[cause])


def test_a_pdf_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[pdf\]'"):
        shades(pdf_of((9, 9)))


def test_threads_may_read_pdfs_and_share_a_pil_image():
    images = [bound(FLATS, "PDF"), Image.open(io.BytesIO(bound(FLATS, "GIF")))] * 20
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(shades, images)] == [[*enumerate(SHADES, 1)]] * 40


@pytest.mark.parametrize("mode", Image.MODES)
def test_a_pil_image_of_any_mode_is_accepted(mode):
    grey = np.tile(np.uint8([0, 255]).repeat(8), (9, 1))
    if mode.startswith("I;16"):
        picture = Image.frombytes(mode, (16, 9), (grey.astype(np.uint16) * 257).tobytes())
    else:
        opaque = {"La": "LA", "RGBa": "RGBA"}.get(mode, mode)
        picture = Image.fromarray(grey).convert("RGB").convert(opaque).convert(mode)
    assert cv2.absdiff(load_image(picture), np.dstack([grey] * 3)).max() <= 2


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_pil_images_orientation_is_applied_once(file_format):
    (exif := Image.Exif())[0x0112] = 6
    FLATS[0].save(buffer := io.BytesIO(), file_format, exif=exif.tobytes())
    picture = Image.open(buffer)
    assert [load_image(x).shape for x in (picture, picture, buffer.getvalue())] == [(64, 48, 3)] * 3


def test_a_pil_image_outlives_its_file(tmp_path):
    FLATS[0].save(tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as picture:
        picture.load()
    assert shades(picture) == [(None, 40)]


def test_frames_have_their_pages():
    found = [(x.index, x.page, x.is_still) for x in frames(bound(FLATS, "TIFF"))]
    assert found == [(0, 1, True), (1, 2, True), (2, 3, True)]
    assert [x.page for x in frames(FLATS[0])] == [None]


def test_a_truncated_tiff_gives_its_good_pages_and_then_says_so():
    content, pages = tiff_of(*((x, {}) for x in FLATS)), []
    with pytest.raises(InputError, match="page 2: damaged or truncated"):
        pages.extend(x.page for x in frames(content[: len(content) // 3 - 4]))
    assert pages == [1]


def test_a_heif_sequence_that_is_a_track_gives_every_frame(tmp_path):
    require_programs("ffmpeg")
    (tmp_path / "a.png").write_bytes(bound(FLATS, "PNG", duration=100))
    command = "ffmpeg -v error -i a.png -pix_fmt yuv420p -c:v libx265 -brand msf1 -f mp4 a"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    content = (tmp_path / "a").read_bytes().replace(b"\0vide", b"\0pict")
    assert shades(content) == [*enumerate(SHADES, 1)]


def test_eval_looks_at_every_page(tmp_path):
    pages = [FLATS[0], Image.open(EXAMPLE)]
    for name in (EXAMPLE_TEXT, "沪C12345"):
        (tmp_path / f"{name}.tif").write_bytes(bound(pages, "TIFF"))
    done = bitlens("eval", "plates", tmp_path, "--json", "--draw", tmp_path / "out")
    assert (json.loads(done.stdout)["right"], done.stderr) == (1, "")
    assert len([*(tmp_path / "out").iterdir()]) == 2


OUT_OF_MEMORY = """
import resource, sys
from bitlens.edge.sources.images import load_image
from PIL import Image
Image.init()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 30_000_000, -1))
for path in sys.argv[1:]:
    try:
        load_image(path)
    except MemoryError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
def test_want_of_memory_is_not_called_damage(tmp_path):
    names, picture = ["a.png", "a.jpg", "a.webp", "a.tif"], Image.new("L", (4000, 4000))
    for name in names:
        picture.save(tmp_path / name, method=0, compression="packbits")
    command = [sys.executable, "-c", OUT_OF_MEMORY, *(tmp_path / x for x in names)]
    done = subprocess.run(command, capture_output=True, text=True)
    expected = [f"{tmp_path / x}: not enough memory to read it" for x in names]
    assert done.stdout.splitlines() == expected, done.stderr


def test_a_blank_scan_in_a_pdf_is_read_without_a_warning(caplog):
    Image.new("RGB", (90, 60), "white").save(scan := io.BytesIO(), "PDF")
    assert load_image(scan.getvalue()).min() == 255
    assert caplog.messages == []
