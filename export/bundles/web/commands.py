"""`bitlens phone`."""

import time
from pathlib import Path

import click

from bitlens.edge.cli.console import FOLDER
from bitlens.edge.runtime.model import Model
from bitlens.export.bundles.web import serving
from bitlens.export.bundles.web.writing import read_site, site_for


@click.command()
@click.argument("site", type=FOLDER, required=False)
@click.option("--host", default=serving.EVERYWHERE, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8443, help="0 takes a free one.")
def phone(site: Path | None, host: str, port: int) -> None:
    """Serve the web scanner over HTTPS, to try it on a phone on the same network.

    SITE is a folder that `bitlens export --to web` wrote. Without it, the shipped models are used.
    """
    if not site:
        click.echo("Building the site. The first time, npm fetches its two packages.", err=True)
    files = read_site(site) if site else site_for(Model())
    addresses = serving.own_addresses() if host == serving.EVERYWHERE else [host]
    tls, fingerprint = serving.secured_for(addresses)
    with serving.serving(files, host, port, tls) as port:
        first, *others = (f"https://{address}:{port}/" for address in addresses)
        for line in serving.qr_lines(first):
            click.secho(line, fg="black", bg="bright_white")
        click.echo(f"Open {first} on a phone on the same network.")
        if others:
            click.echo(f"This machine is also at {', '.join(others)}")
        click.echo("The browser will warn of the certificate, which was made just now: go on.")
        click.echo(f"Its SHA-256 fingerprint is {fingerprint}\nPress Ctrl+C to stop.")
        while True:
            time.sleep(3600)
