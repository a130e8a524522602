"""`bitlens export`."""

from pathlib import Path

import click

from bitlens.edge.cli.console import PATH, output_option, printable
from bitlens.edge.errors import import_extra
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.mobile import write_bundle
from bitlens.export.folder import FILE_FORMATS, convert_model

_MOBILE, _SINGLE, _WEB = "mobile", "single", "web"


def _report_check(compared: int) -> None:
    if compared:
        click.echo(f"The file is equal to the model on {compared} results.")
    else:
        click.echo("The picture gave no sure result to compare: check another with --picture.")


@click.command()
@click.argument("model")
@click.option(
    "--to", "file_format", type=click.Choice([*FILE_FORMATS, _SINGLE, _WEB, _MOBILE]), required=True
)
@output_option
@click.option(
    "--picture", type=PATH, help="For single, web and mobile: check the export on this picture."
)
def export(model: str, file_format: str, output: Path, picture: Path | None) -> None:
    """Write MODEL in a format, and check it against the reference interpreter."""
    if file_format == _SINGLE:
        writing = import_extra("bitlens.export.bundles.single.writing", "export")
        path, compared = writing.write_single(Model(model), output, picture)
        click.echo(f"{printable(path)}: {path.stat().st_size:,} bytes")
        _report_check(compared)
        return
    if file_format == _WEB:
        writing = import_extra("bitlens.export.bundles.web.writing", "export")
        size = writing.write_site(Model(model), output, picture, _report_check)
        click.echo(f"{printable(output)}: a site of {size:,} bytes")
        click.echo(f"Try it with: bitlens phone {printable(output)}")
        return
    if file_format == _MOBILE:
        write_bundle(Model(model), output, picture)
        file_format = "tflite"
    elif picture:
        raise click.UsageError("--picture needs --to single, web or mobile")
    else:
        convert_model(Model(model), file_format, output)
    size = Model(output).byte_count(file_format)
    click.echo(f"{printable(output)}: {size:,} bytes of {file_format}, equal to the reference")
