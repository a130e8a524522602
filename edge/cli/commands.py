"""`bitlens info` and `bitlens bench`."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from msgspec.structs import astuple

from bitlens.edge.cli.console import json_option, model_options, print_json, printable
from bitlens.edge.cli.speed import in_turns, inputs_for, latencies_of
from bitlens.edge.errors import BitlensError, EngineError, MissingExtraError, ModelError
from bitlens.edge.pipelines import example_for, open_pipeline
from bitlens.edge.runtime.model import DEFAULT, SUFFIXES, Model
from bitlens.edge.timing import describe_machine, peak_memory_mb

_ENGINES = ("onnx", "tflite", "bits")
_FIGURES = "{fps:.1f} FPS; mean {mean_ms:.2f} ms, p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms"


@click.command()
@click.argument("model", default=DEFAULT)
@json_option
def info(model: str, as_json: bool) -> None:
    """Show a model's parameters, bit widths, arithmetic and bytes."""
    opened = Model(model)
    sizes = {file_format: opened.byte_count(file_format) for file_format in SUFFIXES}
    if as_json:
        print_json(opened.metadata.as_values() | {"folder": str(opened.folder), "bytes": sizes})
        return
    click.echo("\n".join(map(printable, _describe(opened, sizes))))


def _describe(model: Model, sizes: dict[str, int]) -> list[str]:
    metadata = model.metadata
    lines = [f"{model.folder}: {metadata.task}, {metadata.bits}"]
    for name, entry in metadata.networks.items():
        shape = "×".join(map(str, astuple(entry.input)))
        lines += [
            f"{name}: {entry.parameters:,} parameters, {entry.macs / 1e6:.1f} MMAC at {shape}",
            f"  weight bits:     {entry.weight_bits}",
            f"  activation bits: {entry.activation_bits}",
        ]
    lines += [f"{name} files: {size:,} bytes" for name, size in sizes.items() if size]
    return lines + [f"trained on: {data}" for data in metadata.training_data]


@click.command()
@click.argument("source", required=False)
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), default=3.0, help="For each engine."
)
@json_option
@model_options
def bench(source: str | None, seconds: float, as_json: bool, **options: Any) -> None:
    """Measure frames a second on this device, with decoding left out.

    It reads the first frames of SOURCE again and again, or a bundled picture. The model
    decides the task: try --model codes, documents or digits. Your own network is given zeros.
    Without --engine, it tries every engine and names the fastest.
    """
    model, machine = Model(options["model"]), describe_machine()
    source = source or str(example_for(model))
    given = click.get_current_context().get_parameter_source("engine")
    is_contest = given == ParameterSource.DEFAULT and model.metadata.networks
    engines, memory = {}, None
    inputs: list[Any] = []
    refusals: dict[str, BitlensError] = {}
    for engine in _ENGINES if is_contest else [options["engine"]]:
        try:
            pipeline = open_pipeline(options["model"], engine, options["threads"])
        except (EngineError, MissingExtraError, ModelError) as error:
            refusals[engine] = error
            continue
        inputs = inputs or inputs_for(pipeline, source)
        engines[engine] = latencies_of(pipeline, inputs)
        memory = memory or peak_memory_mb()  # before it counts another engine too
    if not engines:
        raise next(iter(refusals.values()))
    measured = in_turns(engines, seconds)
    first, fastest = next(iter(measured)), max(measured, key=lambda name: measured[name]["fps"])
    if as_json:
        case = options | {"model": model.name, "engine": first, "input": Path(source).name}
        case |= measured[first] | {"peak_memory_mb": memory, "machine": machine}
        not_tried = {engine: str(error) for engine, error in refusals.items()}
        print_json(case | {"engines": measured, "fastest": fastest, "not_tried": not_tried})
        return
    lines = [f"{engine}: {_FIGURES.format(**figures)}" for engine, figures in measured.items()]
    lines[0] += f"; peak memory {memory:.0f} MB" if memory else ""
    lines += [f"{engine}: not tried: {error}" for engine, error in refusals.items()]
    lines += [f"The fastest is --engine {fastest}"] * (len(measured) > 1)
    click.echo("\n".join(map(printable, [f"{machine}; threads {options['threads']}", *lines])))
