"""How the reader network learns: CTC on strips."""

from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bitlens.edge.plates.grammar import BLANK, Grammar
from bitlens.edge.plates.region import Region
from bitlens.quant.plates.reader_data import Sample, StripMaker
from bitlens.quant.trainer import Predict


class ReaderTask:
    batch_size = 96

    def __init__(
        self, region: Region, maker: StripMaker, held_out: dict[str, list[Sample]]
    ) -> None:
        self._region, self._maker = region, maker
        self._held_out = {name: samples for name, samples in held_out.items() if samples}
        self._classes = {shape: index + 1 for index, shape in enumerate(region.alphabet)}

    def batch(self, rng: Random) -> tuple[np.ndarray, ...]:
        strips, texts = zip(*(self._maker.sample(rng) for _ in range(self.batch_size)), strict=True)
        symbols = [self._classes[shape] for shape in self._region.shapes_of("".join(texts))]
        return np.stack(strips), np.array(symbols, np.int64), np.array([*map(len, texts)])

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        symbols, lengths = targets
        steps = self._steps(outputs).log_softmax(2).transpose(0, 1)
        step_counts = torch.full_like(lengths, len(steps))
        losses = functional.ctc_loss(steps, symbols, step_counts, lengths, BLANK, "none", True)
        return losses.mean()

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        student, teacher = (self._steps(x).log_softmax(2) for x in (outputs, teacher_outputs))
        return functional.kl_div(student, teacher, reduction="batchmean", log_target=True)

    def validate(self, predict: Predict) -> dict[str, float]:
        """The share of whole plates right in each held-out set."""
        grammar, scores = Grammar(self._region), {}
        for name, samples in self._held_out.items():
            logits = self._steps(predict(np.stack([strip for strip, _ in samples]))).numpy()
            reads = [grammar.decode(steps) for steps in logits]
            right = [
                max(read, key=read.__getitem__, default="") == text
                for read, (_, text) in zip(reads, samples, strict=True)
            ]
            scores[name] = float(np.mean(right))
        return scores

    def _steps(self, outputs: Tensor) -> Tensor:
        return outputs.permute(0, 2, 3, 1).reshape(len(outputs), -1, len(self._classes) + 1)
