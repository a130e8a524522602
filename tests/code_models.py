"""A code model as 0.1.0 wrote them."""

import json

import safetensors.numpy

from bitlens.edge.runtime.model import Model, fingerprint
from helpers import ROOT


def released_code_model(folder):
    """The shipped detector and its trainable weights, with no finder nor any word of one."""
    model = Model("codes")
    tensors = safetensors.numpy.load_file(ROOT / "quant/shipped/codes.safetensors")
    weights = {name: x for name, x in tensors.items() if name.startswith("detector.")}
    files = {name: model.read(name) for name in ("detector.onnx", "detector.tflite")}
    files["weights.safetensors"] = safetensors.numpy.save(weights)
    values = model.metadata.as_values()
    files["model.json"] = json.dumps(
        {key: values[key] for key in ("format", "task", "bits", "maps")}
        | {"networks": {"detector": values["networks"]["detector"]}}
        | {"files": {name: fingerprint(content) for name, content in files.items()}}
    ).encode()
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
