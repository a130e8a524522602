"""Compares bitlens with other plate readers in one run."""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks import cold_start, contenders, plates, report
from bitlens.edge.errors import BitlensError
from bitlens.edge.files import write_atomically
from bitlens.edge.model import Model
from bitlens.edge.plates.region import Region
from bitlens.edge.timing import describe_machine

_EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("sets", nargs=-1, type=_EXISTING)
@click.option("--no-plates", multiple=True, type=_EXISTING, help="Pictures that hold no plate.")
@click.option("--peer", "peers", multiple=True, metavar="MODULE:FUNCTION", help="Another reader.")
@click.option("--model", default="default")
@click.option("--threads", type=click.IntRange(1), default=1)
@click.option("--json", "output", type=click.Path(path_type=Path), help="Also save the figures.")
def main(
    sets: tuple[Path, ...],
    no_plates: tuple[Path, ...],
    peers: tuple[str, ...],
    model: str,
    threads: int,
    output: Path | None,
) -> None:
    """Time and score every reader on SETS: labelled folders or zips, or else a generated picture.

    A peer is a function from a BGR array to texts, or to (text, confidence, corners) tuples.
    """
    names = [*contenders.OWN, *peers]
    if find_spec("agentclpr"):
        names.append(contenders.AGENTCLPR)
    else:
        click.echo(
            "agentclpr is not installed, so it is left out: see docs/benchmarks.md", err=True
        )
    contenders.limit_threads(threads)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            readers = {name: contenders.load(name, model, threads) for name in names}
            region = Region.of(Model(model, "plates"))
            test_sets = [plates.open_set(path, region, Path(scratch), True) for path in sets]
            test_sets = test_sets or [plates.generated_set()]
            test_sets += [plates.open_set(path, region, Path(scratch), False) for path in no_plates]
        except (BitlensError, ImportError, AttributeError) as error:
            raise click.ClickException(str(error)) from error
        pictures = [image.path for image in test_sets[0].images[:30]]
        results = {
            "format": 1,
            "machine": describe_machine(),
            "threads": threads,
            "sets": {each.name: plates.compare(readers, each) for each in test_sets},
            "readers": {name: cold_start.measure(name, model, threads, pictures) for name in names},
        }
    if output:
        write_atomically(output, (json.dumps(results, indent=1) + "\n").encode())
    click.echo(report.to_markdown(results))


if __name__ == "__main__":
    main()
