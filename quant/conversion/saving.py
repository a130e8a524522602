"""`save`: from a quantized module to a model folder."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from torch import nn

from bitlens.edge.errors import ExportError, InputError
from bitlens.edge.runtime.metadata import Metadata
from bitlens.edge.runtime.model import METADATA_FILE, Model, refuse_to_overwrite
from bitlens.edge.runtime.network import NETWORK, TASK, Input, NetworkSettings, Output
from bitlens.export.folder import write_model
from bitlens.quant.conversion.kbit_module import KBitModule
from bitlens.quant.conversion.lowering import graph_of


def save(module: nn.Module, folder: str | os.PathLike[str]) -> None:
    """Write what `quantize` returned, as it runs in evaluation mode, for `bitlens.Network`.

    Each file is checked on its engine first. An earlier save in the folder is replaced.
    """
    if not isinstance(module, KBitModule):
        raise InputError(
            f"expected what quantize() returned, not a {type(module).__name__}: "
            f"pass it through quantize() first, which leaves k-bit layers as they are"
        )
    if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
        raise ExportError("the module holds NaN or infinity: its training has diverged")
    folder = Path(folder)
    if folder.is_file():
        raise InputError(f"{folder}: a file, and a model is a folder")
    if (folder / METADATA_FILE).exists() and Model(folder).metadata.task != TASK:
        refuse_to_overwrite(folder)
    first: Any = module.steps["input"]
    shapes = tuple(module.shapes[name] for name in module.results)
    output = Output(shapes[0]) if module.structure == 0 else Output.of_several(shapes)
    settings = NetworkSettings(
        Input(module.input_shape, (first.span / 255).item(), first.zero),
        replace(output, batch_axes=tuple(module.batch_axes)) if any(module.batch_axes) else output,
    )
    metadata = Metadata(task=TASK, bits=str(module.bits), settings=settings)
    write_model(folder, {NETWORK: graph_of(module)}, metadata, {})
