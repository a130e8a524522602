"""timm's networks fine-tuned at k bits and in float, on the provinces of real plates."""

import copy
import itertools
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

import click
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.figures import data_option, print_figures
from benchmarks.networks.classify import cut_provinces
from benchmarks.networks.timm_models import PRETRAINED, create, normalised
from benchmarks.networks.training import train
from bitlens import Network
from bitlens.edge.files import class_folders
from bitlens.edge.sources.images import IMAGE_SUFFIXES, load_image
from bitlens.quant import quantize, save
from bitlens.quant.tasks.classify.task import ClassifyTask, Labelled

_CALIBRATION_BATCHES = 8


def _batches(task: ClassifyTask, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    for images, labels in map(task.batch, itertools.repeat(Random(seed))):
        yield normalised(images), torch.from_numpy(labels)


def _loss(teacher: nn.Module | None, module: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    logits = module(images)
    loss = functional.cross_entropy(logits, labels, label_smoothing=0.02)
    if teacher is None:
        return loss
    with torch.no_grad():
        taught = teacher(images).softmax(1)
    return loss + functional.cross_entropy(logits, taught)


def _provinces(data: Path, folder: Path) -> tuple[Labelled, Labelled]:
    cut_provinces(data, folder)
    found = [class_folders(folder / part, IMAGE_SUFFIXES) for part in ("train", "test")]
    training, test = (
        [(load_image(x), [*found[0]].index(name)) for name, paths in part.items() for x in paths]
        for part in found
    )
    return training, test


@click.command()
@data_option
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--network", "names", multiple=True, default=[*PRETRAINED])
@click.option("--bits", default="w4a4")
@click.option("--steps", type=(int, int), default=(1500, 3000), help="In float, and then of each.")
@click.option("--rate", default=2e-3, help="In float. Each copy then learns at half of it.")
def main(
    data: Path, folder: Path, names: tuple[str, ...], bits: str, steps: tuple[int, int], rate: float
) -> None:
    """Work in FOLDER. The float twin has as many steps in all as the k-bit copy."""
    warnings.simplefilter("ignore")
    training, held_out = _provinces(data, folder)
    task, (images, labels) = ClassifyTask(training, []), zip(*held_out, strict=True)
    test, common = normalised(np.stack(images)), {"steps": steps, "pictures": len(labels)}
    example = torch.cat([x for x, _ in itertools.islice(_batches(task, 2), _CALIBRATION_BATCHES)])
    for name in names:
        torch.manual_seed(0)
        start = create(name, num_classes=max(label for _, label in training) + 1)
        train(start, _batches(task, 0), partial(_loss, None), steps[0], rate)
        twin, small = copy.deepcopy(start), quantize(start, example, bits)
        for module in (twin, small):
            train(module, _batches(task, 1), partial(_loss, start), steps[1], rate / 2)
        with torch.no_grad():
            in_float = torch.cat([twin.cpu()(x) for x in test.split(64)]).numpy()
        save(small, folder / name)
        network = Network(folder / name)
        for way, logits, size in (
            ("float", in_float, 4 * sum(x.numel() for x in twin.parameters())),
            (bits, network.run(test), network.model.byte_count("onnx")),
        ):
            figures = {"accuracy": np.mean(logits.argmax(1) == labels), "bytes": size}
            print_figures(f"fine_tuning/{name}/{way}", common | figures)


if __name__ == "__main__":
    main()
