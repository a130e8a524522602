"""Putting the site together."""

import base64
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from bitlens.edge.errors import ExportError
from bitlens.edge.files import list_files, write_atomically
from bitlens.edge.runtime.model import DEFAULT, Model
from bitlens.export.bundles.single.writing import single_file
from bitlens.export.bundles.web.icon import icon
from bitlens.export.bundles.web.packages import PACKAGES, files_of
from bitlens.export.bundles.web.settings import scanner_settings

FORMAT, LISTING = 1, "bitlens-site.json"
TYPES = {
    ".css": "text/css",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".json": "application/json",
    ".onnx": "application/octet-stream",
    ".png": "image/png",
    ".txt": "text/plain; charset=utf-8",
    ".wasm": "application/wasm",
}
_STATIC, _TASKS, _OFFLINE = Path(__file__).with_name("static"), ("plates", "codes"), "offline.js"
Site = dict[str, bytes]
OnCheck = Callable[[int], None] | None  # is told on how many results the file equals its model


def site_for(model: Model, picture: Path | None = None, on_check: OnCheck = None) -> Site:
    """Each file by its name. The task that `model` is not for gets the shipped model."""
    if (own := model.metadata.task) not in _TASKS:
        raise ExportError(f"{model.folder}: a model for {own}, but the site reads plates and codes")
    site = {x.relative_to(_STATIC).as_posix(): x.read_bytes() for x in list_files(_STATIC, TYPES)}
    for package in PACKAGES:
        site |= {f"scanner/{name}": x for name, x in files_of(package).items()}
    site[f"scanner/{own}.onnx"], compared = single_file(model, picture)
    if on_check:
        on_check(compared)
    site |= {f"scanner/{x}.onnx": single_file(Model(DEFAULT, x))[0] for x in _TASKS if x != own}
    site["scanner/settings.json"] = json.dumps(scanner_settings()).encode()
    site |= {f"icon-{side}.png": icon(side) for side in (192, 512)}
    # A browser fetches the site again only when this script has changed. So it is written last.
    site[LISTING] = _listing(site)
    site[_OFFLINE] = site.pop(_OFFLINE).replace(b"{digest}", _checksum(site[LISTING]).encode())
    return site


def _listing(site: Site) -> bytes:
    """Only the scanner's files are held to checksums, since owners and hosts may restyle a page."""
    checksums = {name: _checksum(x) for name, x in site.items() if name.startswith("scanner/")}
    whole = _checksum(b"".join(site.values()))
    listing = {"format": FORMAT, "export": whole, "files": [*site], "checksums": checksums}
    return json.dumps(listing, indent=1).encode()


def _checksum(content: bytes) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(content).digest()).decode()}"


def write_site(
    model: Model, folder: Path, picture: Path | None = None, on_check: OnCheck = None
) -> int:
    """Returns its size in bytes."""
    site = site_for(model, picture, on_check)
    taken = [name for name in site if (folder / name).exists()]
    if taken and not (folder / LISTING).exists():
        raise ExportError(f"{folder / taken[0]}: it would be overwritten: choose another folder")
    for name, content in ({LISTING: site[LISTING]} | site).items():
        write_atomically(folder / name, content)
    return sum(map(len, site.values()))


def read_site(folder: Path) -> Site:
    """An exported site's own files, and nothing else that lies beside them."""
    try:
        names = [LISTING, *json.loads((folder / LISTING).read_bytes())["files"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ExportError(f"{folder}: not a site that `bitlens export --to web` wrote") from error
    present = {
        x.relative_to(folder).as_posix(): x for x in list_files(folder, TYPES, follow_links=False)
    }
    if missing := [name for name in names if name not in present]:
        raise ExportError(f"{folder}: {missing[0]} is missing: export the site again")
    return {name: present[name].read_bytes() for name in names}
