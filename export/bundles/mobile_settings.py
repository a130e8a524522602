"""What a phone app must know of each pipeline: its networks' sizes, and their outputs' meaning."""

from dataclasses import asdict
from typing import Any

import msgspec
import tomli

from bitlens.edge.codes.anchors import MAPS
from bitlens.edge.codes.detector import CodeSettings
from bitlens.edge.documents.rules import DEFAULT_RULES
from bitlens.edge.learn import SVC
from bitlens.edge.pipelines import open_pipeline
from bitlens.edge.plates import finder_map
from bitlens.edge.plates.joint.pooling import layout_of
from bitlens.edge.plates.region import Region
from bitlens.edge.runtime.metadata import FixedSizes
from bitlens.edge.runtime.model import Model
from bitlens.export.graph import Graph

# Heights and widths that hold what each pipeline makes of a frame of up to 1080p, either way up.
_SIZES = {
    ("plates", "finder"): [(64, 128), (128, 128), (320, 320), (288, 480), (480, 288)],
    ("plates", "backbone"): [(80, 160), (416, 416), (320, 480), (480, 320)],
    ("plates", "box"): [(52, 52), (40, 60), (60, 40)],
    ("codes", "detector"): [(128, 128), (320, 320), (320, 512), (512, 320)],
    ("codes", "finder"): [(144, 240), (240, 144), (544, 960), (960, 544)],
    ("digits", "finder"): [(128, 128), (320, 480), (480, 320)],
    ("documents", "picture"): [(192, 224), (224, 192), (288, 288)],
    ("documents", "detector"): [(672, 672), (576, 832), (832, 576)],
    ("documents", "reader"): [(32, 192), (32, 768)],
}
_SVM_FIELDS = ("support_vectors", "dual_coef", "n_support", "intercept", "classes")


def fixed_shapes(model: Model, network: str, graph: Graph) -> FixedSizes:
    task, (height, width, _) = model.metadata.task, graph.input_shape
    rows, columns, _ = graph.tensor_shapes()[graph.output]
    maps = [(height // rows, width // columns, 1)]
    if (task, network) == ("codes", "detector"):
        maps = [
            (stride, stride, count) for stride, *_, count in MAPS[model.settings(CodeSettings).maps]
        ]
    sizes = _SIZES[task, network] if graph.resizable else [(height, width)]
    return FixedSizes(sizes, maps, "edge" if network == "reader" else "constant")


def settings_of(model: Model) -> dict[str, Any]:
    """The settings that the pipeline itself runs with, and what it reads from other files."""
    values = model.metadata.as_values()
    settings: dict[str, Any] = {
        key: values[key] for key in ("task", "method", "bits") if key in values
    }
    settings |= msgspec.to_builtins(open_pipeline(model.folder).settings)
    match model.metadata.task:
        case "plates":
            settings |= _plates(Region.of(model), "method" in settings)
        case "codes":
            keys = ("stride", "least", "greatest", "count")
            settings["anchors"] = [dict(zip(keys, x, strict=True)) for x in MAPS[settings["maps"]]]
        case "documents":
            rules = tomli.loads(DEFAULT_RULES.read_text("utf-8"))
            settings["rules"] = {kind: x for kind, x in rules.items() if kind != "format"}
        case "digits":
            svm = SVC.of(model, "svm")
            fields = {name: getattr(svm, f"{name}_").tolist() for name in _SVM_FIELDS}
            settings["svm"] = {"gamma": svm.gamma_} | fields
    return settings


def _plates(region: Region, is_joint: bool) -> dict[str, Any]:
    styles = [
        {"kind": x.kind, "pattern": x.pattern, "folding": x.layout.folding, "colour": x.colour}
        for x in region.styles
    ]
    layout = layout_of(region)
    return {
        "foldings": [{"name": x, "rows": [*map(asdict, y)]} for x, y in region.foldings.items()],
        "colours": finder_map.colour_classes(region),
        "lookalikes": region.lookalikes,
        "styles": styles,
    } | ({"layout": {"size": layout.size, "cells": layout.cells}} if is_joint else {})
