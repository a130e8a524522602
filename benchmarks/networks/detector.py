"""YOLOv8n learns to find plates in CCPD's scenes, in float and then at k bits."""

import copy
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.figures import data_option, print_figures, unzipped
from benchmarks.networks.training import train
from benchmarks.networks.yolo import STRIDES, YoloV8, cells_of
from bitlens import Network
from bitlens.edge.cli.console import print_error
from bitlens.edge.plates.labels import read_labels
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.model import Model
from bitlens.edge.sources.images import load_image
from bitlens.edge.tables import LABELS_FILE
from bitlens.quant import quantize, save
from bitlens.quant.runs import devices

_MOST_ZOOM, _MOST_SHIFT = 1.4, 0.15  # either way; as a share of the side
_CALIBRATION_PICTURES = 80


def _scenes(folders: list[Path], size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Pictures in uint8, and the box of each one's only plate, by two corners."""
    pictures, boxes, region = [], [], Region.of(Model())
    for folder in folders:
        for scene in read_labels(folder, region, print_error):
            image, corners = load_image(scene.path), np.array(scene.labels[0].corners)
            corners = corners * size / image.shape[1::-1]
            pictures.append(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
            boxes.append([*corners.min(0), *corners.max(0)])
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), torch.tensor(boxes).float()


def _training_scenes(data: Path, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    with tempfile.TemporaryDirectory() as folder:
        for archive in data.glob("plates/train/scenes-*.zip"):  # the first has the labels of all
            unzipped(archive, Path(folder))
        return _scenes([next(Path(folder).rglob(LABELS_FILE)).parent], size)


def _batches(
    pictures: Tensor, boxes: Tensor, count: int, seed: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each picture is zoomed about its plate, shifted, and lit in its own way."""
    rng, size = torch.Generator().manual_seed(seed), torch.tensor(pictures.shape[:1:-1])
    pictures = pictures.to(devices.device())
    while True:
        chosen = torch.randint(len(pictures), (count,), generator=rng)
        chances = 2 * torch.rand(count, 4, generator=rng) - 1
        zoom, corners = _MOST_ZOOM ** chances[:, :1], boxes[chosen].view(-1, 2, 2) / size * 2 - 1
        shift = corners.mean(1) * (1 - zoom) + 2 * _MOST_SHIFT * chances[:, 1:3]
        back = torch.cat([torch.eye(2).expand(count, 2, 2), -shift[..., None]], 2) / zoom[..., None]
        images = pictures[chosen] / 255
        images = images * (0.95 + 0.35 * chances[:, 3, None, None, None]).to(images)
        grid = functional.affine_grid(back.to(images), [*images.shape], align_corners=False)
        moved = (corners * zoom[..., None] + shift[:, None] + 1) / 2 * size
        yield (
            functional.grid_sample(images.clamp(max=1), grid, align_corners=False),
            moved.flatten(1),
        )


def _corners(results: Tensor) -> Tensor:
    centres, sizes = results[:, :2], results[:, 2:4]
    return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)


def _overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union, of boxes whose corners lie along axis 1."""
    shared = first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2])
    shared, areas = (
        shared.clamp_min(0).prod(1),
        [(x[:, 2:] - x[:, :2]).prod(1) for x in (first, second)],
    )
    return shared / (areas[0] + areas[1] - shared)


def _loss(module: nn.Module, images: Tensor, boxes: Tensor) -> Tensor:
    """Each cell inside the plate learns its box, and scores how well it has found it."""
    (results, maps), wanted = module(images), boxes[..., None]
    cells = torch.cat(
        [(cells_of(x).view(-1, 2) + 0.5) * y for x, y in zip(maps, STRIDES, strict=True)]
    ).T
    is_inside = ((cells > wanted[:, :2]) & (cells < wanted[:, 2:])).all(1)
    found = _corners(results)
    overlaps, logits = _overlaps(found, wanted), torch.cat([x[:, -1].flatten(1) for x in maps], 1)
    scores = functional.binary_cross_entropy_with_logits(
        logits, overlaps.detach() * is_inside, reduction="sum"
    )
    misses = 1 - overlaps + (found - wanted).abs().mean(1) / 16
    return (scores + 3 * (misses * is_inside).sum()) / is_inside.sum()


def average_precisions(results: Tensor, boxes: Tensor) -> dict[str, float]:
    """At an overlap of 0.5, and the mean from 0.5 to 0.95, as COCO counts them."""
    scores, overlaps, corners = [], [], _corners(results)
    for found, chances, wanted in zip(corners.mT, results[:, 4], boxes, strict=True):
        rectangles = torch.cat([found[:, :2], found[:, 2:] - found[:, :2]], 1)
        kept = np.ravel(cv2.dnn.NMSBoxes(rectangles.tolist(), chances.tolist(), 0.01, 0.5)).tolist()
        scores.append(chances[kept])
        overlaps.append(_overlaps(found[kept], wanted[None]))
    order, precisions = torch.cat(scores).argsort(descending=True), []
    for least in np.linspace(0.5, 0.95, 10):
        hits = torch.cat([(x >= least) & ((x >= least).cumsum(0) == 1) for x in overlaps])[order]
        precision = hits.cumsum(0) / torch.arange(1, len(hits) + 1)
        precisions.append(precision.flip(0).cummax(0)[0].flip(0)[hits].sum().item() / len(boxes))
    return {"ap50": precisions[0], "ap": float(np.mean(precisions))}


@click.command()
@data_option
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--bits", default="w4a4")
@click.option("--size", type=(int, int), default=(192, 320), help="Width and height.")
@click.option("--batch", default=32)
@click.option("--steps", type=(int, int), default=(2000, 2000), help="In float, and then of each.")
def main(
    data: Path, folder: Path, bits: str, size: tuple[int, int], batch: int, steps: tuple[int, int]
) -> None:
    """Save both to FOLDER. The float twin has as many steps in all as the k-bit copy."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    pictures, boxes = _training_scenes(data, size)
    test, answers = _scenes(sorted(data.glob("plates/test/ccpd_*")), size)
    start, example = YoloV8(classes=1), pictures[:: len(pictures) // _CALIBRATION_PICTURES] / 255
    train(start, _batches(pictures, boxes, batch, 0), _loss, steps[0], 3e-3)
    for width in ("float", bits):
        module = copy.deepcopy(start) if width == "float" else quantize(start, example, width)
        train(module, _batches(pictures, boxes, batch, 1), _loss, steps[1], 1e-3)
        save(quantize(module, example[:2], width) if width == "float" else module, folder / width)
        network = Network(folder / width)
        figures = average_precisions(torch.from_numpy(network.run(test / 255)[0]), answers)
        sizes = {"steps": steps, "pictures": len(test), "bytes": network.model.byte_count("onnx")}
        print_figures(f"detector/{width}", sizes | figures)


if __name__ == "__main__":
    main()
