"""`bitlens serve`."""

import ipaddress
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from bitlens.edge.cli.console import PATH, engine_option, printable
from bitlens.edge.errors import BitlensError, ModelError
from bitlens.edge.pipelines import open_pipeline
from bitlens.edge.runtime.model import Model, shipped_models
from bitlens.edge.tasks import TASKS
from bitlens.firmware_host.pictures.app import make_app
from bitlens.firmware_host.pictures.desk import Limits
from bitlens.firmware_host.pictures.guard import Subnet, is_loopback
from bitlens.firmware_host.web.server import running


def _open_pipelines(models: tuple[str, ...], engine: str) -> dict[str, Any]:
    chosen: dict[str, str] = {}
    for model in models:
        if (task := Model(model).metadata.task) not in TASKS:
            raise ModelError(f"{model}: not a model that reads pictures")
        if chosen.setdefault(task, model) != model:
            raise click.UsageError(f"{chosen[task]} and {model} are both for {task}: choose one")
    return {
        task: open_pipeline(chosen[task], engine)
        if task in chosen
        else entry.pipeline.load()(engine=engine)
        for task, entry in TASKS.items()
        if task in chosen or task in shipped_models()
    }


def _subnet(text: str) -> Subnet:
    return ipaddress.ip_network(text, strict=False)


@click.command()
@click.option("--host", default="127.0.0.1", help="Any other than loopback needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="0 takes a free one.")
@click.option("--token", envvar="BITLENS_TOKEN", show_envvar=True, help="Which clients must send.")
@click.option(
    "--trust",
    type=_subnet,
    multiple=True,
    metavar="ADDRESS",
    help="A client or subnet that cannot send the token, and need not. May be repeated.",
)
@click.option("--certificate", type=PATH, help="For HTTPS, as PEM.")
@click.option("--key", type=PATH, help="The certificate's private key.")
@click.option(
    "--model", "models", multiple=True, help="Replaces its task's default. May be repeated."
)
@engine_option
@click.option(
    "--threads",
    type=click.IntRange(1),
    default=min(4, os.cpu_count() or 1),
    help="Pictures to read at once.",
)
@click.option("--queue", type=click.IntRange(1), default=32, help="Requests that may wait.")
def serve(
    host: str,
    port: int,
    token: str | None,
    trust: tuple[Subnet, ...],
    certificate: Path | None,
    key: Path | None,
    models: tuple[str, ...],
    engine: str,
    threads: int,
    queue: int,
) -> None:
    """Read pictures over HTTP, with every pipeline."""
    token = (token or "").strip() or None
    if not token and (trust or not is_loopback(host)):
        raise click.UsageError("serving other machines needs a --token, or BITLENS_TOKEN")
    if bool(certificate) != bool(key):
        raise click.UsageError("--certificate and --key go together")
    pipelines = _open_pipelines(models, engine)
    app = make_app(pipelines, Limits(threads, queue), token, trust)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running(app, host, port, certificate, key) as (thread, port):
        name = f"[{host}]" if ":" in host else host
        url = f"{'https' if certificate else 'http'}://{name}:{port}/"
        click.echo(printable(f"serving {', '.join(pipelines)} at {url}"))
        thread.join()
        raise BitlensError("the web server has stopped")
    pipelines.clear()  # FastAPI's caches outlive Python, and zxing-cpp would report a leak
