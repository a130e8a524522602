"""`quantize` with no training, against onnxruntime's `quantize_static`, on everyday photos."""

import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import cv2
import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from benchmarks.figures import data_option, print_figures, unzipped
from benchmarks.networks.timm_models import PRETRAINED, create, normalised
from bitlens import Network
from bitlens.edge.sources.images import IMAGE_SUFFIXES, load_image
from bitlens.quant import quantize, save

_SIDE, _CALIBRATION_PHOTOS, _TIMED_ROUNDS = 224, 128, 60


def photos(archive: Path, count: int | None = None) -> Tensor:
    """The middle of each, as ImageNet's pictures are cut."""
    pictures = []
    with tempfile.TemporaryDirectory() as folder:
        paths = sorted(
            x for x in unzipped(archive, Path(folder)).rglob("*") if x.suffix in IMAGE_SUFFIXES
        )
        for path in paths[:: len(paths) // (count or len(paths))][:count]:
            image = load_image(path)
            side = int(min(image.shape[:2]) * 0.875)
            top, left = ((x - side) // 2 for x in image.shape[:2])
            middle = image[top : top + side, left : left + side]
            pictures.append(cv2.resize(middle, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
    return normalised(np.stack(pictures)).contiguous()


def peers_of(module: nn.Module, calibration: Tensor, folder: Path) -> dict[str, Any]:
    """The float file, and onnxruntime's own int8 one: QDQ, with a scale for each channel."""
    plain, static = folder / "float.onnx", folder / "static.onnx"
    torch.onnx.export(module, (calibration[:1],), plain, input_names=["x"], dynamo=False)
    feeds = ({"x": row[None].numpy()} for row in calibration)
    quantization.quantize_static(
        plain,
        static,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3

    def runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
        session = onnxruntime.InferenceSession(path, options)
        return lambda rows: np.concatenate([session.run(None, {"x": x[None]})[0] for x in rows])

    return {"float": runner(plain), "quantize_static": runner(static)}


def processor_times(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Median milliseconds. The calls take turns, and each is first run once to fill the caches."""

    def timed(call: Callable[[], Any]) -> float:
        call()
        start = time.thread_time()
        call()
        return 1000 * (time.thread_time() - start)

    rounds = [[timed(call) for call in calls.values()] for _ in range(_TIMED_ROUNDS)]
    return dict(zip(calls, np.median(rounds, axis=0).tolist(), strict=True))


@click.command()
@data_option
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--network", "names", multiple=True, default=[*PRETRAINED])
@click.option("--bits", "widths", multiple=True, default=["w8a8", "w4a8", "w4a4"])
def main(data: Path, folder: Path, names: tuple[str, ...], widths: tuple[str, ...]) -> None:
    """Work in FOLDER. It calibrates on the training photos, and scores on the test ones."""
    warnings.simplefilter("ignore")
    calibration = photos(data / "photos/train.zip", _CALIBRATION_PHOTOS)
    test = photos(data / "photos/test.zip").numpy()
    for name in names:
        (place := folder / name).mkdir(parents=True, exist_ok=True)
        runs = peers_of(module := create(name), calibration, place)
        sizes = {x: (place / f"{x.split('_')[-1]}.onnx").stat().st_size for x in runs}
        for bits in widths:
            save(quantize(module, calibration, bits), place / bits)
            network = Network(place / bits)
            runs[bits], sizes[bits] = network.run, network.model.byte_count("onnx")
        labels = {key: run(test).argmax(1) for key, run in runs.items()}
        times = processor_times({key: partial(run, test[:1]) for key, run in runs.items()})
        for key, found in labels.items():
            figures = {"pictures": len(test), "agreement": np.mean(found == labels["float"])}
            figures |= {"bytes": sizes[key], "ms": times[key]}
            figures["against_static"] = times[key] / times["quantize_static"]
            print_figures(f"without_training/{name}/{key}", figures)


if __name__ == "__main__":
    main()
