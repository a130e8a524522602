"""A model's region with other patterns: those of some countries, or those of a user's file.

The networks stay as they are, so the alphabet, the foldings and the colours do too.
"""

import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bitlens.edge.errors import InputError
from bitlens.edge.plates.region import FORMAT, REGION_FILE, Region, blaming, description_in
from bitlens.edge.plates.styles import USUAL_PRIOR
from bitlens.edge.runtime.model import Model, write_folder


def for_countries(region: Region, countries: str | Iterable[str]) -> Region:
    """`countries` are codes or groups, in a list or in a string between commas or spaces."""
    names = " ".join([countries] if isinstance(countries, str) else map(str, countries))
    description = json.loads(region.content)
    groups, known = description.get("groups", {}), {*region.countries}
    if not known:
        raise InputError("this model has no countries to choose from: use the model latin")
    wanted = set()
    for name in names.lower().replace(",", " ").split() or [names]:
        if not (codes := {*groups.get(name, name).split()} & known):
            choices = [*sorted(known), *(x for x in groups if known & {*groups[x].split()})]
            raise InputError(
                f"no patterns for the country {name!r}: choose from {' '.join(choices)}"
            )
        wanted |= codes
    styles = []
    for entry in description["styles"]:
        if "countries" not in entry:
            styles.append(entry)
        elif theirs := [x for x in entry["countries"].lower().split() if x in wanted]:
            styles.append(entry | {"countries": " ".join(theirs)})
    return _region(region, description | {"styles": styles})


def with_patterns_of(region: Region, path: Path) -> Region:
    """The file may use the model's sets and layouts. A model that reads any text still does."""
    own, model = description_in(path), json.loads(region.content)
    with blaming(str(path)):
        layouts = {
            f"{name} ": layout | {"folding": _folding_for(region, layout, own)}
            for name, layout in own.get("layouts", {}).items()
        }
        styles = []
        for entry in own["styles"]:
            name = entry.get("layout") or next(iter(own.get("layouts", ())), None)
            styles.append(entry | {"layout": f"{name} " if f"{name} " in layouts else name})
            if entry.get("colour") in own.get("colours", {}).keys() - region.colours.keys():
                del styles[-1]["colour"]
        is_free = [
            x for x in model["styles"] if "countries" not in x and x.get("prior", 1) < USUAL_PRIOR
        ]
        return _region(
            region,
            own
            | model
            | {
                "sets": model["sets"] | own.get("sets", {}),
                "layouts": model["layouts"] | layouts,
                "styles": [*styles, *(_spelt_out(entry, model["sets"]) for entry in is_free)],
                "separators": model["separators"] + own.get("separators", ""),
                "typed_as": model.get("typed_as", {}) | own.get("typed_as", {}),
                "fonts": [*dict.fromkeys([*own.get("fonts", []), *region.fonts])],
                "lookalikes": region.lookalikes,
            },
        )


def _region(region: Region, description: dict[str, Any]) -> Region:
    description = description | {"format": FORMAT, "alphabet": region.alphabet}
    return Region(json.dumps(description, ensure_ascii=False, indent=1).encode())


def _folding_for(region: Region, layout: dict[str, Any], own: dict[str, Any]) -> str:
    """That of the model's most similar plates: with as many rows, and nearest in shape."""
    if "folding" in layout and "foldings" in own:
        rows = len(own["foldings"][layout["folding"]])
    else:
        rows = len(layout["flow"]) if isinstance(layout.get("flow"), list) else 1
    width, height = layout["size"]
    similar = [x.layout for x in region.styles if len(region.foldings[x.layout.folding]) == rows]
    if not similar:
        raise ValueError(f"this model cannot read plates of {rows} rows")
    return min(similar, key=lambda x: abs(math.log(x.aspect * height / width))).folding


def _spelt_out(entry: dict[str, Any], sets: dict[str, str]) -> dict[str, Any]:
    """A style that names no set, since the user's may have the same names."""
    patterns = [entry["pattern"]] if isinstance(entry["pattern"], str) else entry["pattern"]
    spelt = [
        re.sub(r"(?<!\S)[^\s*]+", lambda x: f"[{sets[x[0]]}]" if x[0] in sets else x[0], pattern)
        for pattern in patterns
    ]
    return entry | {"pattern": spelt}


def narrowed(
    model: Model, countries: str | Iterable[str] | None, path: str | os.PathLike[str] | None
) -> Region:
    region = Region.of(model)
    if path is None:
        return region if countries is None else for_countries(region, countries)
    if countries is not None:
        raise InputError("give either countries or a region file, and not both")
    if model.metadata.method:
        raise InputError(f"the {model.metadata.method} method reads only its own region's plates")
    return with_patterns_of(region, Path(path))


def write_with_region(model: Model, region: Region, folder: Path, more: dict[str, bytes]) -> None:
    """A copy of a model, with other patterns and any more files."""
    files = {name: model.read(name) for name in model.metadata.files}
    write_folder(folder, model.metadata, files | more | {REGION_FILE: region.content})
