"""Putting the site together."""

import hashlib
import json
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


def site_for(model: Model, picture: Path | None = None) -> Site:
    """Each file by its name. The task that `model` is not for gets the shipped model."""
    if (own := model.metadata.task) not in _TASKS:
        raise ExportError(f"{model.folder}: a model for {own}, but the site reads plates and codes")
    site = {x.relative_to(_STATIC).as_posix(): x.read_bytes() for x in list_files(_STATIC, TYPES)}
    for package in PACKAGES:
        site |= {f"scanner/{name}": x for name, x in files_of(package).items()}
    site[f"scanner/{own}.onnx"] = single_file(model, picture)[0]
    site |= {f"scanner/{x}.onnx": single_file(Model(DEFAULT, x))[0] for x in _TASKS if x != own}
    site["scanner/settings.json"] = json.dumps(scanner_settings()).encode()
    site |= {f"icon-{side}.png": icon(side) for side in (192, 512)}
    # A browser fetches the site again only when this script has changed. So it is written last.
    digest = hashlib.sha256(b"".join(site.values())).hexdigest()[:16]
    site[LISTING] = json.dumps({"format": FORMAT, "files": [*site]}, indent=1).encode()
    site[_OFFLINE] = site.pop(_OFFLINE).replace(b"{digest}", digest.encode())
    return site


def write_site(model: Model, folder: Path, picture: Path | None = None) -> int:
    """Returns its size in bytes."""
    site = site_for(model, picture)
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
    present = {x.relative_to(folder).as_posix(): x for x in list_files(folder, TYPES)}
    if missing := [name for name in names if name not in present]:
        raise ExportError(f"{folder}: {missing[0]} is missing: export the site again")
    return {name: present[name].read_bytes() for name in names}
