"""`bitlens gate`."""

import gc
import logging
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import click

from bitlens.edge.console import FOLDER, PATH, printable
from bitlens.edge.errors import BitlensError, InputError
from bitlens.edge.files import write_atomically
from bitlens.edge.model import Model
from bitlens.edge.plates.region import Region
from bitlens.firmware_host import checkup, installation, labelling
from bitlens.firmware_host.access import LISTS
from bitlens.firmware_host.accounts import ROLES, Accounts
from bitlens.firmware_host.config import Config, load_config
from bitlens.firmware_host.faults import Faults
from bitlens.firmware_host.list_csv import MAX_BYTES, parse_csv, write_csv
from bitlens.firmware_host.lists import AccessLists
from bitlens.firmware_host.relays import open_relays
from bitlens.firmware_host.retention import Snapshots
from bitlens.firmware_host.store import Store

config_argument = click.argument(
    "config", type=PATH, callback=lambda _, __, path: load_config(path)
)
role_option = click.option(
    "--role", type=click.Choice(ROLES), help="[default: unchanged, or guard]"
)


@click.group()
def gate() -> None:
    """Run a parking barrier."""


def _serve(config: Config, on_ready: Callable[[], None] = lambda: None) -> None:
    # The web framework is slow to import, and `release` must be quick.
    from bitlens.firmware_host.service import Gate, notify_systemd
    from bitlens.firmware_host.web.app import serving

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    sys.setswitchinterval(0.001)  # so that a busy web thread cannot hold up a lane for long
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda number, _: signals.append(number))
    with Gate(config) as running, serving(running) as web:
        gc.freeze()  # a full collection would otherwise walk every list entry, mid-decision
        logging.info("serving %s", config.web.url)
        notify_systemd("READY=1")
        on_ready()
        while not signals:
            if not (running.is_working() and web.is_alive()):
                raise BitlensError("a part of the service has stopped, so it is shutting down")
            notify_systemd("WATCHDOG=1")
            time.sleep(0.5)
        notify_systemd("STOPPING=1")


@gate.command()
@config_argument
def run(config: Config) -> None:
    """Serve the lanes and the operator's page."""
    _serve(config)


@gate.command()
@click.option("--port", type=click.IntRange(1, 65535), default=8750)
def demo(port: int) -> None:
    """Run everything with no hardware: a generated clip and a simulated relay."""
    from bitlens.firmware_host.demo import make_demo

    with tempfile.TemporaryDirectory() as folder:
        click.echo("Drawing the clip...", err=True)
        config = make_demo(Path(folder), port)
        password = Accounts(config.site.data).set_password("admin", "admin")
        invitation = f"Open {config.web.url} and log in as admin with password {password}"
        _serve(config, lambda: click.echo(invitation))


@gate.command()
@click.argument("folder", type=FOLDER, default=".")
@click.option("--source", default="0", help="A camera index, picamera, or a stream URL.")
@click.option("--relay", "type", type=click.Choice(["simulated", "gpio", "modbus", "usb_serial"]))
@click.option("--line", type=int, help="A GPIO relay's line: on a Pi, its BCM number.")
@click.option("--active-low/--active-high", default=None, help="A GPIO relay's polarity.")
@click.option("--serial-port", "port", help="A serial relay's device.")
@click.option("--timezone", help="Such as Asia/Shanghai.  [default: this machine's]")
@click.option(
    "--lan", is_flag=True, help="Serve the network, with TLS. Also for an existing config."
)
@click.option("--address", "addresses", multiple=True, help="A name or IP for the certificate.")
def init(
    folder: Path,
    source: str,
    timezone: str | None,
    lan: bool,
    addresses: tuple[str, ...],
    **relay: Any,
) -> None:
    """Write a commented config, a systemd unit and the first logins in FOLDER."""
    path = folder / installation.CONFIG_FILE
    relay = {key: value for key, value in relay.items() if value is not None}
    if not path.exists():
        config = installation.write_config(path, source, relay, timezone)
        accounts = Accounts(config.site.data)
        click.echo(f"Wrote {printable(path)}, for the time zone {config.site.timezone}.")
        for role in [] if accounts.users() else ROLES:
            click.echo(f"Login {role}, password {accounts.set_password(role, role)} (shown once)")
        unit = printable(path.with_name(installation.UNIT_FILE).resolve())
        click.echo(f"Next: bitlens gate check {printable(path)}")
        click.echo(f"Then: sudo systemctl enable --now {unit}")
    elif not lan or relay or timezone or source != "0":
        raise InputError(f"{path}: already exists: edit it, or choose another folder")
    if lan:
        fingerprint = installation.open_to_lan(path, addresses)
        click.echo(
            f"The page is on the network, over HTTPS. Its certificate's SHA-256:\n{fingerprint}"
        )


@gate.command()
@config_argument
@click.option("--seconds", type=click.FloatRange(0), default=5.0, help="How long to watch.")
@click.option("--draw", type=FOLDER, default="gate-check", help="Where to draw the zones.")
@click.option(
    "--pulse", multiple=True, metavar="RELAY", help="Pulse this relay: the barrier opens."
)
def check(config: Config, seconds: float, draw: Path, pulse: tuple[str, ...]) -> None:
    """Try the config, the cameras and the relays. Nothing opens without --pulse."""
    if unknown := set(pulse) - set(config.relays):
        raise click.BadParameter(f"no relay is named {min(unknown)!r}", param_hint="--pulse")
    all_well = True
    for is_well, text in chain(
        [(True, f"config: valid; the page will be at {config.web.url}")],
        checkup.check_relays(config, pulse),
        checkup.check_cameras(config, seconds, draw),
    ):
        click.echo(f"{'ok     ' if is_well else 'PROBLEM'} {printable(text)}")
        all_well &= is_well
    sys.exit(0 if all_well else 1)


@gate.command()
@config_argument
def release(config: Config) -> None:
    """Make every relay inactive. The systemd unit runs this after any stop."""
    with open_relays(config.relays, faults := Faults(quiet=True)):
        if causes := faults.current():
            raise BitlensError("; ".join(f"{part}: {cause}" for part, cause in causes.items()))


@gate.command()
@config_argument
@click.argument("name")
@role_option
@click.option("--ask", is_flag=True, help="Type a password, instead of getting a random one.")
def password(config: Config, name: str, role: str | None, ask: bool) -> None:
    """Add a login or reset its password, which ends its sessions."""
    chosen = click.prompt("Password", hide_input=True, confirmation_prompt=True) if ask else None
    made = Accounts(config.site.data).set_password(name, role, chosen)
    click.echo("Saved." if ask else made)


@gate.command()
@config_argument
@click.argument("name")
@role_option
def token(config: Config, name: str, role: str | None) -> None:
    """Print a new API token for NAME, in place of any earlier one."""
    click.echo(Accounts(config.site.data).set_token(name, role))


@gate.command()
@config_argument
@click.argument("name")
def revoke(config: Config, name: str) -> None:
    """Remove an account, with its password and token."""
    Accounts(config.site.data).remove(name)


def _lists(config: Config) -> closing[AccessLists]:
    config.site.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return closing(AccessLists(config.site.data, Faults()))


@gate.command("import")
@config_argument
@click.argument("file", type=PATH)
@click.option(
    "--list",
    "default_list",
    type=click.Choice(LISTS),
    default="allow",
    help="For rows that name none.",
)
@click.option("--replace", is_flag=True, help="First empty each list that the file has rows for.")
def import_list(config: Config, file: Path, default_list: str, replace: bool) -> None:
    """Import a CSV list, whole or not at all. A running gate takes it up at once."""
    with file.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
    entries = parse_csv(
        content, str(file), Region.of(Model(config.reader.model, "plates")), default_list
    )
    with _lists(config) as lists:
        lists.merge(entries, replace)
    click.echo(f"Imported {len(entries):,} entries.")


@gate.command("export")
@config_argument
@click.argument("file", type=PATH)
def export_list(config: Config, file: Path) -> None:
    """Write all the lists as one CSV file."""
    with _lists(config) as lists:
        entries = lists.all_entries()
    if not entries and file.exists():
        raise InputError(f"{file}: left as it is, because the lists are empty")
    write_atomically(file, write_csv(entries), 0o600)


@gate.command("export-labels")
@config_argument
@click.argument("folder", type=FOLDER)
@click.option("--lane", help="Only this lane's snapshots.")
@click.option("--corrected", is_flag=True, help="Only those that a guard has corrected.")
def export_labels(config: Config, folder: Path, lane: str | None, corrected: bool) -> None:
    """Write the snapshots and their plates as a set for `bitlens train plates`."""
    if lane and lane not in config.lanes:
        raise click.BadParameter(f"no lane is named {lane!r}", param_hint="--lane")
    with closing(Store(config.site.data)) as store:
        if not store.path.exists():
            raise InputError(f"{store.path}: the gate has recorded nothing yet")
        counts = labelling.export_labels(
            store, Snapshots(config.site.data), folder, lane, corrected
        )
    click.echo(
        f"Wrote {counts[labelling.CORRECTED]:,} corrected and {counts[labelling.SURE]:,} sure "
        f"reads to {printable(folder)}. Left out {counts[labelling.UNSURE]:,} unsure ones."
    )
