"""What `gate init` writes: the config, a systemd unit, first logins, and a TLS certificate."""

import getpass
import secrets
import sys
from pathlib import Path
from typing import Any

import tomlkit
import tzlocal

from bitlens.edge.certificates import self_signed
from bitlens.edge.files import write_atomically
from bitlens.edge.sources.cameras import camera_opener
from bitlens.firmware_host.config import Config, check_config, read_toml

ASSETS = Path(__file__).parents[1] / "assets"
CONFIG_FILE, UNIT_FILE = "gate.toml", "bitlens-gate.service"
_CERTIFICATE_FILE, _KEY_FILE = "certificate.pem", "key.pem"


def write_config(path: Path, source: str, relay: dict[str, Any], zone: str | None) -> Config:
    """A commented config, written only if it is valid, with its systemd unit beside it."""
    document: Any = read_toml(ASSETS / CONFIG_FILE)
    document["site"]["id"] = f"gate-{secrets.token_hex(3)}"
    document["site"]["timezone"] = zone or tzlocal.get_localzone_name() or "UTC"
    is_file = camera_opener(source) is None and "://" not in source
    document["lanes"]["entry"]["source"] = str(Path(source).resolve()) if is_file else source
    document["relays"]["barrier"].update(relay)
    config = check_config(document, path)
    write_atomically(path, tomlkit.dumps(document).encode(), 0o600)
    unit = (
        (ASSETS / "gate.service")
        .read_text()
        .format(
            user=getpass.getuser(),
            command=f"{_quoted(sys.executable)} -m bitlens gate",
            config=_quoted(str(path.resolve())),
            paths=" ".join(_quoted(str(x), "$") for x in (path.resolve().parent, sys.prefix)),
        )
    )
    write_atomically(path.with_name(UNIT_FILE), unit.encode())
    return config


def open_to_lan(path: Path, addresses: tuple[str, ...]) -> str:
    """Listen on every interface, behind a new self-signed certificate. Returns its fingerprint."""
    document: Any = read_toml(path)
    web = {"host": "0.0.0.0", "certificate": _CERTIFICATE_FILE, "key": _KEY_FILE}
    document.setdefault("web", {}).update(web)
    check_config(document, path)
    made = self_signed("bitlens gate", addresses)
    write_atomically(path.with_name(_KEY_FILE), made.key, 0o600)
    write_atomically(path.with_name(_CERTIFICATE_FILE), made.certificate)
    write_atomically(path, tomlkit.dumps(document).encode(), 0o600)
    return made.fingerprint


def _quoted(argument: str, dollar: str = "$$") -> str:
    """As one word in a unit file, where % is expanded, and in a command $ too."""
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", dollar)):
        argument = argument.replace(special, escaped)
    return f'"{argument}"'
