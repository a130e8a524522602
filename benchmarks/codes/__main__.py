"""Picture codes in simulated scenes, and barcodes beside zxing-cpp."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import click
import cv2
import numpy as np
import zxingcpp
from tqdm import trange

from benchmarks.codes import frames
from benchmarks.figures import data_option, print_figures, unzipped
from bitlens import CodeScanner
from bitlens.edge.cli.console import print_error
from bitlens.edge.codes.formats import PICTURE
from bitlens.edge.codes.labels import BROKEN, CODE, NEGATIVES, Item
from bitlens.edge.codes.scoring import Score
from bitlens.edge.files import list_files
from bitlens.edge.geometry import Pyramid
from bitlens.edge.sources.images import IMAGE_SUFFIXES, load_image
from bitlens.edge.timing import summarise, timed
from bitlens.quant.synthesis.backdrops import load_photos
from bitlens.quant.tasks.codes.codes_and_decoys import Print
from bitlens.quant.tasks.codes.scenes import SceneBuilder, mixed_scene, random_pose
from bitlens.quant.tasks.codes.simulator import Pose

_SWEEPS = {
    "side, pixels": (40, 60, 80, 100, 120, 150, 200, 300),
    "tilt, degrees": (0, 20, 40, 50, 60, 70),
    "blur, pixels": (1, 2, 2.5, 3, 3.5, 4, 5),
}
Scene = tuple[np.ndarray, list[Item]]


class Bench:
    def __init__(self, data: Path, photos: list[np.ndarray], model: str) -> None:
        self.data, self.photos, self.model = data, photos, model
        self.scanner = CodeScanner(model, formats=PICTURE)
        self.default_scanner = CodeScanner(model)

    def stages(self, name: str, count: int) -> Iterator[tuple[Random, SceneBuilder]]:
        for index in trange(count, desc=name, disable=None, leave=False):
            yield (rng := Random(f"{name}/{index}")), SceneBuilder(rng, self.photos)

    def singles(self, kinds: tuple[str, ...], count: int, covered: float = 0) -> Iterator[Scene]:
        """One thing a scene, 200 to 480 pixels on a side, at any rotation and tilted up to 40°."""
        for rng, builder in self.stages(f"{kinds}/{covered}", count):
            while not builder.items:  # the frame is too low for some
                pose = random_pose(rng)
                builder.add(builder.print_of(rng.choice(kinds), pose.side, covered=covered), pose)
            yield builder.photograph(), builder.items


@click.group(chain=True)
@data_option
@click.option("--photos", default="test", help="train, to tune on.")
@click.option("--model", default="default")
@click.pass_context
def main(context: click.Context, data: Path, photos: str, model: str) -> None:
    """Pictures and backgrounds come from photos/test.zip."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = unzipped(data / "photos" / f"{photos}.zip", Path(scratch))
        context.obj = Bench(data, load_photos(folder, print_error), model)


@main.command()
@click.option("--count", default=2000)
@click.pass_obj
def scenes(bench: Bench, count: int) -> None:
    """Detection and decoding among up to four codes and look-alikes, from 120 pixels up."""
    score, right = Score(bench.scanner), defaultdict(list)
    for index in trange(count, disable=None, leave=False):
        image, items = mixed_scene(Random(f"scenes/{index}"), bench.photos)
        payloads = score.add(image, items)[1]
        for item in items:
            if item.payload:
                size = "large" if cv2.contourArea(item.quad) >= 200**2 else "small"
                right[size].append(payloads.get(item) == item.payload)
    exact = {size: [sum(each), len(each)] for size, each in right.items()}
    print_figures("scenes", score.figures() | {"scenes": count, "exact": exact})


@main.command()
@click.option("--count", default=1000)
@click.pass_obj
def payloads(bench: Bench, count: int) -> None:
    """One code a scene: whole, and with a tenth of its border covered."""
    for covered in (0, 0.1):
        reads = [
            (item.payload, [code.payload for code in bench.default_scanner.read(image)])
            for image, (item,) in bench.singles((CODE,), count, covered)
        ]
        exact = np.mean([read == [payload] for payload, read in reads])
        wrong = sum(each != payload for payload, read in reads for each in read)
        print_figures(f"payloads/{covered}", {"codes": count, "exact": exact, "wrong": wrong})


@main.command()
@click.option("--count", default=10_000)
@click.option("--formats", default=PICTURE)
@click.pass_obj
def empty(bench: Bench, count: int, formats: str) -> None:
    """Frames without a code. Every fourth has a look-alike."""
    scanner, wrong = CodeScanner(bench.model, formats=formats), []
    for rng, builder in bench.stages("empty", count):
        if rng.random() < 0.25:
            pose = random_pose(rng)
            builder.add(builder.print_of(rng.choice(NEGATIVES), pose.side), pose)
        wrong += [code.caption for code in scanner.read(builder.photograph())]
    print_figures("empty", {"frames": count, "formats": formats, "wrong_payloads": wrong})


@main.command()
@click.option("--count", default=500)
@click.pass_obj
def broken(bench: Bench, count: int) -> None:
    """The paper's comparison: the share that one pass of the network accepts."""
    accepted = {
        kind: np.mean(
            [
                any(place.logit > 0 for place in bench.scanner.detector.scan(Pyramid(image)))
                for image, _ in bench.singles((kind,), count)
            ]
        )
        for kind in (CODE, BROKEN)
    }
    print_figures("broken", {"maps": bench.scanner.settings.maps, "accepted": accepted})


@main.command()
@click.pass_obj
def speed(bench: Bench) -> None:
    """720p frames, with the readers taking turns of 50."""
    only_qr = zxingcpp.BarcodeFormats(zxingcpp.QRCode)
    readers: dict[str, Callable[[np.ndarray], object]] = {
        "bitlens": bench.scanner.read,
        "bitlens, tflite": CodeScanner(bench.model, "tflite", formats=PICTURE).read,
        "bitlens, all formats": bench.default_scanner.read,
        "zxing, QR only": lambda image: zxingcpp.read_barcodes(image, only_qr),
    }
    sets = {
        "one code": [image for image, _ in bench.singles((CODE,), 200)],
        "no code": [builder.photograph() for _, builder in bench.stages("speed", 200)],
    }
    for title, images in sets.items():
        seconds: dict[str, list[float]] = defaultdict(list)
        for first in range(0, len(images), 50):
            for name, read in readers.items():
                read(images[0])
                seconds[name] += [timed(read, x)[1] for x in images[first : first + 50]]
        print_figures(f"speed/{title}", {name: summarise(x) for name, x in seconds.items()})


@main.command()
@click.pass_obj
def barcodes(bench: Bench) -> None:
    """Real pictures of barcodes."""
    scanner, paths = bench.default_scanner, list_files(bench.data / "barcodes", IMAGE_SUFFIXES)
    ours = {(path, code.payload) for path in paths for code in scanner.read(path)}
    theirs = {(path, x.bytes) for path in paths for x in zxingcpp.read_barcodes(load_image(path))}
    counts = {"zxing": len(theirs), "missed": len(theirs - ours), "more": len(ours - theirs)}
    print_figures("barcodes", {"pictures": len(paths)} | counts)


@main.command()
@click.option("--count", default=74, help="Frames of each set at 1080p. 4K has a third as many.")
@click.pass_obj
def laid(bench: Bench, count: int) -> None:
    """The default scanner against zxing-cpp, on photos, pages and screens with barcodes in them."""
    scanner, paths = bench.default_scanner, list_files(bench.data / "barcodes", IMAGE_SUFFIXES)
    real = [frames.real_exhibit(load_image(path)) for path in paths]
    generated = [*frames.generated_exhibits(Random(0), 230)]

    def made(name: str, size: frames.Size, total: int) -> Iterator[frames.Frame]:
        for index in trange(total, desc=name, disable=None, leave=False):
            rng = Random(f"laid/{name}/{size}/{index}")
            exhibits, share = {
                "no code": ([], 0),
                "one real": ([real[index * len(real) // total]], 0.8),
                "one generated": ([generated[index % len(generated)]], 0.8),
                "several": (rng.sample(real, 3) + rng.sample(generated, 3), 0.35),
            }[name]
            yield frames.laid(rng, frames.backdrop(rng, bench.photos, size, index), exhibits, share)

    for title, size, total in (("1080p", (1920, 1080), count), ("4K", (3840, 2160), count // 3)):
        for name in ("no code", "one real", "one generated", "several"):
            print_figures(f"{title}/{name}", frames.compare(scanner, made(name, size, total)))


def _as_qr(code: Print) -> Print:
    """The same payload at level M, with its quiet zone inside the same area."""
    barcode = zxingcpp.create_barcode(code.payload, zxingcpp.QRCode, ec_level="M")
    modules = np.array(zxingcpp.write_barcode_to_image(barcode, scale=4))
    side = round(np.prod(code.image.shape[:2]) ** 0.5)
    image = cv2.resize(modules, (side, side), interpolation=cv2.INTER_AREA)
    return Print(CODE, cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA), code.payload)


@main.command()
@click.option("--count", default=50, help="Scenes for each point.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="codes-against-qr.png")
@click.pass_obj
def plot(bench: Bench, count: int, output: Path) -> None:
    """Decoding beside QR. What is not varied is 240 pixels, 20° and a blur of one pixel."""
    from matplotlib.figure import Figure

    figure = Figure((10, 3), layout="constrained")
    charts = figure.subplots(1, len(_SWEEPS), sharey=True)
    for chart, (title, values) in zip(charts, _SWEEPS.items(), strict=True):
        for name, formats in (("picture code", PICTURE), ("QR code", "qr")):
            scanner, rates = CodeScanner(bench.model, formats=formats), []
            for value in values:
                side, tilt, blur = (
                    dict(zip(_SWEEPS, (240, 20, 1), strict=True)) | {title: value}
                ).values()
                right = 0
                for _, builder in bench.stages("plot", count):
                    code = builder.print_of(CODE, side)
                    builder.add(code if formats == PICTURE else _as_qr(code), Pose(side, tilt))
                    right += code.payload in [
                        x.payload for x in scanner.read(builder.photograph(blur))
                    ]
                rates.append(100 * right / count)
            chart.plot(values, rates, "o-", label=name)
            print_figures(f"plot/{title}", {name: dict(zip(values, rates, strict=True))})
        chart.set_xlabel(title)
        chart.grid(alpha=0.3)
    charts[0].set_ylabel("exact payload, % (simulated)")
    charts[0].legend()
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    main()
