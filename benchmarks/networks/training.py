"""The plain loop that a network and its k-bit copy are both trained in."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from bitlens.quant.runs import devices


def train(
    module: nn.Module, batches: Iterable[Any], loss: Callable[..., Tensor], steps: int, rate: float
) -> None:
    """`loss` is given the module, and the tensors of a batch."""
    module.to(devices.device()).train()
    optimizer = torch.optim.AdamW(module.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    for _, batch in zip(tqdm(range(steps), leave=False, disable=None), batches, strict=False):
        loss(module, *(x.to(devices.device()) for x in batch)).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 5)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    module.eval()
