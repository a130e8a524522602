"""The web scanner: cars and picture codes before a fake camera, a frame's time, and no network."""

import csv
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from playwright.sync_api import Page

from benchmarks.codes.__main__ import Bench
from benchmarks.figures import data_option, print_figures, unzipped
from benchmarks.web.phone import format_vectors, frame_of, phone, saved_rows, write_camera
from bitlens.edge.cli.console import FOLDER, print_error
from bitlens.edge.codes.labels import CODE
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources import frames
from bitlens.export.bundles.web.serving import serving
from bitlens.export.bundles.web.writing import Site, read_site, site_for
from bitlens.quant.synthesis.backdrops import load_photos

Row = dict[str, str]
_WALKS, _WALK_RATE, _FILM_RATE = Path("plates/test/walks"), 24, 12
# Plays the page's own camera once through, and counts the frames that the page reads meanwhile.
_PLAY = """async (seconds) => {
  const { Scanner } = await import("./scanner/index.js");
  let [count, read] = [0, Scanner.prototype.read];
  Scanner.prototype.read = function (...given) { count++; return read.apply(this, given); };
  document.querySelector("#camera").click();
  await new Promise((resolve) => { document.querySelector("video").onplaying = resolve; });
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  document.querySelector("#camera").click();
  Scanner.prototype.read = read;
  return count;
}"""
# Chromium slows only a page's own thread, so the reader is timed there.
_OPEN_READERS = """async (count) => {
  window.readers = (await (await import("./scanner/readers.js")).openReaders()).readers;
  const pen = new OffscreenCanvas(1280, 720).getContext("2d", { willReadFrequently: true });
  window.pictures = [];
  for (let index = 0; index < count; index++) {
    pen.drawImage(await createImageBitmap(await (await fetch(`${index}.png`)).blob()), 0, 0);
    pictures.push(pen.getImageData(0, 0, 1280, 720));
  }
}"""
_TAKE_PAYLOADS = """async () => {
  while (document.querySelector("#status").dataset.word === "reading")
    await new Promise((resolve) => setTimeout(resolve, 50));
  const entries = (await import("./storage.js")).recall("list") ?? [];
  document.querySelector("#clear").click();
  return entries.filter((x) => x.payload).map((x) => x.payload);
}"""


class Stage:
    """One browser for the whole run. It has visited the site, whose server has then stopped."""

    def __init__(self, data: Path, site: Site, stack: ExitStack) -> None:
        self.data, self.site = data, site
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # Chromium opens this file afresh whenever the camera starts.
        self._camera = write_camera(self.scratch / "camera.y4m", [np.zeros((48, 64, 3), "B")], 1)
        self._browser, self._asked = stack.enter_context(phone(self._camera)), list[str]()
        self._browser.on("request", lambda request: self._asked.append(request.url))
        self._origins: tuple[str, ...] = ()

    def _visit(self, port: int) -> Page:
        self._origins += (origin := f"http://127.0.0.1:{port}/", f"blob:{origin}")
        (page := self._browser.new_page()).goto(origin)
        return page

    @contextmanager
    def bare_page(self, pictures: list[np.ndarray]) -> Iterator[Page]:
        """An empty page beside the scanner and these pictures."""
        files = {f"{i}.png": cv2.imencode(".png", x)[1].tobytes() for i, x in enumerate(pictures)}
        site = self.site | files | {"index.html": b"<!doctype html>"}
        with serving(site, "127.0.0.1", 0) as port, self._visit(port) as page:
            yield page

    @cached_property
    def page(self) -> Page:
        with serving(self.site, "127.0.0.1", 0) as port:
            (page := self._visit(port)).get_by_text("Stop camera").click()
            page.get_by_text("Works offline.").wait_for()
        self._browser.set_offline(True)
        page.reload()
        page.get_by_text("Stop camera").click()
        page.get_by_text("Works offline.").wait_for()
        self._browser.set_offline(False)
        return page

    def play(self, pictures: list[np.ndarray], rate: float) -> tuple[list[Row], dict[str, Any]]:
        """What the site lists after one showing."""
        (page := self.page).bring_to_front()
        write_camera(self._camera, pictures, rate)
        read = page.evaluate(_PLAY, len(pictures) / rate)
        foreign = sum(not url.startswith(self._origins) for url in self._asked)
        figures = {"frames_read": read, "requests": len(self._asked), "to_other_origins": foreign}
        return self.take_list(), figures

    def read_photo(self, picture: np.ndarray) -> list[bytes]:
        cv2.imwrite(str(path := self.scratch / "photo.bmp"), picture)
        self.page.set_input_files("#photo", path)
        return [*map(bytes.fromhex, self.page.evaluate(_TAKE_PAYLOADS))]

    def take_list(self) -> list[Row]:
        if not self.page.locator("#list li").count():
            return []
        rows = saved_rows(self.page)
        self.page.click("#clear")
        return rows

    def walk(self, name: str) -> list[np.ndarray]:
        return [frame.image for frame in frames(self.data / _WALKS / name)]


@click.group(chain=True)
@data_option
@click.option("--site", type=FOLDER, help="An exported site, if not that of the shipped models.")
@click.pass_context
def main(context: click.Context, data: Path, site: Path | None) -> None:
    stack = context.with_resource(ExitStack())
    context.obj = Stage(data, read_site(site) if site else site_for(Model()), stack)


# Chromium plays a whole number of frames a second, and each of these divides both rates.
slowdown_option = click.option(
    "--slowdown",
    type=click.IntRange(1, 4),
    default=1,
    help="Play this many times slower, on a machine that is busy.",
)


@main.command()
@slowdown_option
@click.pass_obj
def walks(stage: Stage, slowdown: float) -> None:
    """Hand-held videos of parked cars, each played once."""
    cars = [*csv.DictReader((stage.data / _WALKS / "cars.csv").read_text("utf-8").splitlines())]
    for name in sorted({car["file"] for car in cars}):
        expected, video = [x["text"] for x in cars if x["file"] == name], stage.walk(name)
        rows, figures = stage.play(video, _WALK_RATE / slowdown)
        listed = [row["text"] for row in rows]
        figures |= {"frames": len(video), "slowdown": slowdown, "cars": len(expected)}
        figures["once"] = sum(listed.count(text) == 1 for text in expected)
        print_figures(name, figures | {"others": [x for x in listed if x not in expected]})


@main.command()
@click.option("--count", default=200, help="Scenes that are read as photos.")
@click.option("--filmed", default=50, help="Those of them that the camera shows, a second each.")
@slowdown_option
@click.pass_obj
def codes(stage: Stage, count: int, filmed: int, slowdown: float) -> None:
    """The format's test vectors, and the first scenes of `benchmarks.codes payloads`."""
    photos = load_photos(unzipped(stage.data / "photos/test.zip", stage.scratch), print_error)
    shown = [(frame_of(block, density), payload) for density, payload, block in format_vectors()]
    vectors, scenes = len(shown), Bench(stage.data, photos, "default").singles((CODE,), count)
    shown += [(image, item.payload or b"") for image, (item,) in scenes]
    reads = [stage.read_photo(image) for image, _ in shown]
    pairs = [(payload, read) for (_, payload), read in zip(shown, reads, strict=True)]
    for name, part in (("vectors", pairs[:vectors]), ("scenes", pairs[vectors:])):
        exact = sum(read == [payload] for payload, read in part)
        wrong = sum(each != payload for payload, read in part for each in read)
        print_figures(name, {"codes": len(part), "exact": exact, "wrong": wrong})
    film = shown[: vectors + filmed]
    video = [image for image, _ in film for _ in range(_FILM_RATE)]
    rows, figures = stage.play(video, _FILM_RATE / slowdown)
    expected = {payload.hex() for _, payload in film}
    listed = {row["payload"] or row["text"] for row in rows}
    figures |= {"codes": len(expected), "exact": len(listed & expected), "slowdown": slowdown}
    print_figures("filmed", figures | {"wrong": len(listed - expected)})


@main.command()
@click.option("--count", default=20)
@click.pass_obj
def speed(stage: Stage, count: int) -> None:
    """The thread's own time for frames of a walk, enlarged to 720p, from RGBA pixels to results."""
    video = stage.walk("walk-2.mp4")
    pictures = [cv2.resize(x, (1280, 720)) for x in video[:: len(video) // count][:count]]
    with stage.bare_page(pictures) as page:
        page.evaluate(_OPEN_READERS, count)
        (tools := page.context.new_cdp_session(page)).send("Performance.enable")

        def clock() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return 1000 * next(x["value"] for x in metrics if x["name"] == "ThreadTime")

        def timed(reader: str, index: int) -> float:
            start = clock()
            page.evaluate("async ([x, i]) => { await readers[x](pictures[i]); }", [reader, index])
            return clock() - start

        for index in range(2 * count):  # until the browser has optimised the engine
            timed("plates", index % count)
        for reader, rate in (("plates", 1), ("pictures", 1), ("barcodes", 1), ("plates", 4)):
            tools.send("Emulation.setCPUThrottlingRate", {"rate": rate})
            times = [timed(reader, index) for index in range(count)]
            figures = {"frames": count, "median_ms": np.median(times), "most_ms": max(times)}
            print_figures(f"{reader}/{rate}", figures)


if __name__ == "__main__":
    main()
