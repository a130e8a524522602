"""Headless Chromium at a phone's size, with a video file as its camera."""

import csv
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import BrowserContext, Page, sync_playwright

from bitlens.edge.codes.border import border_size, framed, rounded
from bitlens.edge.codes.layout import DENSITIES, Density, dark_marks

_SWITCHES = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
_FORMAT_PAGE = Path(__file__).parents[2] / "docs" / "picture-code-format.md"
PATIENCE = 300_000  # milliseconds


@contextmanager
def phone(camera: Path | None = None) -> Iterator[BrowserContext]:
    """`camera` is a Y4M file, which plays in a loop. Without one, the camera is refused."""
    fakes = ["--use-fake-device-for-media-stream"]
    fakes += (
        ["--use-fake-ui-for-media-stream", f"--use-file-for-fake-video-capture={camera}"]
        if camera
        else ["--deny-permission-prompts"]
    )
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            "",
            executable_path=shutil.which("chromium"),
            args=_SWITCHES + fakes,
            viewport={"width": 375, "height": 740},
            is_mobile=True,
            has_touch=True,
            locale="en-GB",
        )
        context.set_default_timeout(PATIENCE)
        try:
            yield context
        finally:
            context.close()


def write_camera(path: Path, frames: list[np.ndarray], rate: float) -> Path:
    size = "{1}x{0}".format(*frames[0].shape)
    given = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", size, "-r", str(rate), "-i", "-"]
    command = ["ffmpeg", "-v", "error", "-y", *given, "-pix_fmt", "yuv420p", str(path)]
    subprocess.run(command, input=b"".join(x.tobytes() for x in frames), check=True)
    return path


def saved_rows(page: Page) -> list[dict[str, str]]:
    """The list, as the page saves it."""
    with page.expect_download() as download:
        page.click("#save")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def format_vectors() -> list[tuple[Density, bytes, bytes]]:
    """Each density, payload and block that the format's specification lists."""
    rows = re.findall(r"\| (\w+) \| `(\w+)` \| `(\w+)` \|", _FORMAT_PAGE.read_text("utf-8"))
    named = {x.name: x for x in DENSITIES}
    return [(named[name], bytes.fromhex(x), bytes.fromhex(block)) for name, x, block in rows]


def frame_of(block: bytes, density: Density, side: int = 400) -> np.ndarray:
    """A 720p frame that shows this block's code askew."""
    opening = side - 2 * border_size(side, side)[0]
    inside = np.full((opening, opening, 3), (90, 160, 120), np.uint8)
    marks = rounded(dark_marks(block, density), density.rings, side, side)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), 20, 1) + np.array(
        [[0, 0, 440], [0, 0, 160]]
    )
    code = framed(inside, marks, (120, 40, 20))
    return cv2.warpAffine(code, turn, (1280, 720), borderValue=(150, 160, 170))
