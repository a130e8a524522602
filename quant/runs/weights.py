"""Trainable weights: one fp16 safetensors file a model, which `train --from` starts from."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from bitlens.edge.errors import ModelError, one_line
from bitlens.edge.runtime.model import Model

WEIGHTS_FILE = "weights.safetensors"
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "shipped"


def dump_weights(networks: nn.ModuleDict) -> bytes:
    """Variances stay in float32, as they can be too small for fp16."""
    tensors = {
        name: tensor.half() if tensor.is_floating_point() and "running" not in name else tensor
        for name, tensor in networks.state_dict().items()
    }
    return safetensors.torch.save({name: x.contiguous() for name, x in tensors.items()})


def load_weights(networks: nn.ModuleDict, content: bytes) -> None:
    networks.load_state_dict(safetensors.torch.load(content))


def weights_of(model: Model) -> bytes:
    if model.is_shipped:
        return (SHIPPED_WEIGHTS / f"{model.folder.name}.safetensors").read_bytes()
    if WEIGHTS_FILE not in model.metadata.files:
        raise ModelError(f"{model.folder}: has no trainable weights ({WEIGHTS_FILE})")
    return model.read(WEIGHTS_FILE)


def load_model_weights(networks: nn.ModuleDict, model: Model) -> None:
    """Start from a model's weights. They fit the same networks at any bit width.

    Any other networks that the model has are passed over.
    """
    content, others = weights_of(model), model.metadata.networks.keys() - networks.keys()
    try:
        tensors = safetensors.torch.load(content).items()
        networks.load_state_dict({k: x for k, x in tensors if k.partition(".")[0] not in others})
    except (SafetensorError, RuntimeError) as error:
        cause = one_line(error)[:200]
        raise ModelError(
            f"{model.folder}: its weights do not fit these networks: {cause}"
        ) from error
