"""What is taken from a folder, and what is said of the rest."""

import io
import json
import os
import subprocess

import cv2
import pytest
from PIL import Image

from bitlens.edge.errors import InputError
from bitlens.edge.files import list_files
from bitlens.edge.sources import frames
from bitlens.edge.sources.folders import medium_of
from helpers import EXAMPLE, EXAMPLE_TEXT, bitlens, require_programs


def save(path, file_format, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48), "grey").save(path, file_format, **options)


def sources(folder):
    return [os.path.relpath(x.source, folder) for x in frames(folder)]


def test_the_content_decides_and_the_rest_is_counted(tmp_path, caplog):
    names = {"a": "JPEG", "b.txt": "PNG", "c.pdf": "PDF", "d.avif": "AVIF", "e.mp4": "JPEG"}
    for name, file_format in names.items():
        save(tmp_path / name, file_format)
    (tmp_path / "notes").write_text("BMW, P1 and GIF are words")
    (tmp_path / ".DS_Store").touch()
    os.mkfifo(tmp_path / "pipe")
    assert sources(tmp_path) == [*names]
    assert caplog.messages == [
        f"passed over 2 files of another kind ({tmp_path}/notes, {tmp_path}/pipe) and 1 hidden item"
    ]


@pytest.mark.parametrize(
    "recipe",
    [
        "-f mp4", "-f mov", "-f avi", "-f matroska", "-f flv", "-f asf", "-f mpeg", "-f h264",
        "-f mpegts", "-f mpegts -mpegts_m2ts_mode 1", "-f hevc", "-f mjpeg",
    ],
)  # fmt: skip
def test_a_video_is_known_whatever_its_name(tmp_path, recipe):
    require_programs("ffmpeg")
    command = f"ffmpeg -v error -f lavfi -i testsrc=s=64x48:d=0.4 -pix_fmt yuvj420p {recipe} clip"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    assert sources(tmp_path) == ["clip"] * 10
    if "mjpeg" not in recipe:
        assert medium_of((tmp_path / "clip").rename(tmp_path / "clip.jpg")) == "video"


def test_a_file_in_a_folder_is_never_taken_for_a_camera(tmp_path):
    save(tmp_path / "picamera", "PNG")
    assert bitlens("plates", ".", cwd=tmp_path).stdout == "picamera: no plates\n"


def test_links_are_followed_and_loops_are_not(tmp_path):
    for name in ("uploads/real/a.png", "elsewhere/b.png", "beside.png"):
        save(tmp_path / name, "PNG")
    for name, target in {
        "uploads/alias": "uploads/real", "uploads/linked": "elsewhere", "uploads/real/up": ".",
        "elsewhere/back": "uploads", "elsewhere/self": "elsewhere",
    }.items():  # fmt: skip
        (tmp_path / name).symlink_to(tmp_path / target)
    assert sources(tmp_path / "uploads") == ["linked/b.png", "real/a.png"]


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch, caplog):
    def scandir(path, real=os.scandir):  # root, as in CI, may read any folder
        if path.name == "locked":
            raise PermissionError
        return real(path)

    save(tmp_path / "locked/a.png", "PNG")
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="locked: "):
        sources(tmp_path)
    assert list_files(tmp_path, {".png"}) == []
    assert "locked' cannot be read" in caplog.text


def test_a_command_reads_every_page_and_upload_and_ends_with_the_count(tmp_path):
    car, blank = Image.open(EXAMPLE).convert("RGB"), Image.new("RGB", (90, 60), "white")
    blank.save(scan := io.BytesIO(), "PDF", save_all=True, append_images=[car], resolution=300)
    (folder := tmp_path / "in").mkdir()
    (folder / "a").write_bytes(scan.getvalue())
    (folder / "b.pdf").write_bytes(scan.getvalue().replace(b"\xff\xd8\xff", bytes(3), 1))
    (folder / "c").symlink_to("gone")
    (folder / "d.docx").write_bytes(b"PK\3\4")
    done = bitlens("plates", "in", "--json", "--draw", "out", "--threads", 2, cwd=tmp_path)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [x.get("error") or (x["source"], x["frame"], x["page"]) for x in lines] == [
        ("in/a", 0, 1), ("in/a", 1, 2), "in/b.pdf, page 1: the page is damaged",
        ("in/b.pdf", 1, 2), "in/c: no such file or directory",
    ]  # fmt: skip
    assert [(x["text"], x["page"]) for x in lines[1]["plates"]] == [(EXAMPLE_TEXT, 2)]
    assert done.stderr.endswith("passed over 1 file of another kind (in/d.docx)\n")
    assert done.returncode == 1
    drawn = cv2.imread(str(tmp_path / "out/a.page0002.plates.jpg"))
    assert drawn.shape[1::-1] == pytest.approx(car.size, abs=1)
    first, second = bitlens("plates", "in/a", cwd=tmp_path).stdout.splitlines()
    assert first == "in/a, page 1: no plates"
    assert second.startswith(f"in/a, page 2: {EXAMPLE_TEXT}")


@pytest.mark.parametrize("name", ["voice.mka", "voice.webm", "voice.mp4"])
def test_sound_alone_is_passed_over(tmp_path, caplog, name):
    require_programs("ffmpeg")
    sound = "ffmpeg -v error -f lavfi -i sine=d=0.2"
    film = f"{sound} -f lavfi -i testsrc=s=64x48:d=0.2 -map 0 -map 1 {name}"
    subprocess.run(film.replace("mka", "mkv").split(), cwd=tmp_path, check=True)
    (path,) = tmp_path.iterdir()
    assert medium_of(path) == "video"
    path.write_bytes(path.read_bytes()[:100])
    assert medium_of(path) == "video"  # so that the damage is reported
    path.unlink()
    subprocess.run([*sound.split(), name], cwd=tmp_path, check=True)
    save(tmp_path / "a.png", "PNG")
    assert sources(tmp_path) == ["a.png"]
    assert caplog.messages == [f"passed over 1 file of another kind ({tmp_path / name})"]


def test_a_text_that_mentions_the_mark_of_a_pdf_is_passed_over(tmp_path, caplog):
    save(scan := tmp_path / "scan", "PDF")
    scan.write_bytes(b"a line from the writer\n" + scan.read_bytes())
    (tmp_path / "a.txt").write_text("It starts with\n%PDF-1.4\nthey say.")
    (tmp_path / "b.txt").write_text("%PDF-1.4 is how it starts.\n")
    assert sources(tmp_path) == ["scan"]
    assert "passed over 2 files" in caplog.text
