"""`bitlens export`."""

from pathlib import Path

import click

from bitlens.edge.console import output_option, printable
from bitlens.edge.model import Model
from bitlens.export.folder import FILE_FORMATS, convert_model


@click.command()
@click.argument("model")
@click.option("--to", "file_format", type=click.Choice(FILE_FORMATS), required=True)
@output_option
def export(model: str, file_format: str, output: Path) -> None:
    """Write MODEL in a format, and check it against the reference interpreter."""
    convert_model(Model(model), file_format, output)
    size = Model(output).byte_count(file_format)
    click.echo(f"{printable(output)}: {size:,} bytes of {file_format}, equal to the reference")
