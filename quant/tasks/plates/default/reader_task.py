"""How the reader network learns: CTC on strips, and whether all of the text is in sight."""

from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bitlens.edge.plates.grammar import BLANK, Grammar
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import SURE
from bitlens.quant.tasks.plates.default.reader_data import Sample, StripMaker
from bitlens.quant.trainer import Predict

_SIGHT_WEIGHT = 2.0


class ReaderTask:
    batch_size = 96

    def __init__(
        self, region: Region, maker: StripMaker, held_out: dict[str, list[Sample]]
    ) -> None:
        self._region, self._maker = region, maker
        self._held_out = {name: samples for name, samples in held_out.items() if samples}
        self._classes = {shape: index + 1 for index, shape in enumerate(region.alphabet)}

    def batch(self, rng: Random) -> tuple[np.ndarray, ...]:
        samples = (self._maker.sample(rng) for _ in range(self.batch_size))
        strips, texts, doubts = zip(*samples, strict=True)
        symbols = [self._classes[shape] for shape in self._region.shapes_of("".join(texts))]
        lengths = np.array([*map(len, texts)])
        return np.stack(strips), np.array(symbols, np.int64), lengths, np.array(doubts, np.float32)

    def loss(self, outputs: Tensor, *targets: Tensor) -> Tensor:
        """A text's chance is the product of two: that no step says "hidden", wherever it may be,
        and that the other classes spell the text. Each has its own loss."""
        symbols, lengths, doubts = targets
        logits = self._steps(outputs)
        steps = logits[:, :, :-1].log_softmax(2).transpose(0, 1)
        step_counts = torch.full_like(lengths, len(steps))
        spelling = functional.ctc_loss(steps, symbols, step_counts, lengths, BLANK, "none", True)
        odds = logits[:, :, -1] - logits[:, :, :-1].logsumexp(2)
        whole = functional.logsigmoid(-odds).sum(1)  # a log, as is the next
        hidden = (1e-12 - whole.expm1()).log()
        return (spelling - _SIGHT_WEIGHT * (doubts * hidden + (1 - doubts) * whole)).mean()

    def distillation_loss(self, outputs: Tensor, teacher_outputs: Tensor) -> Tensor:
        student, teacher = (self._steps(x).log_softmax(2) for x in (outputs, teacher_outputs))
        return functional.kl_div(student, teacher, reduction="batchmean", log_target=True)

    def validate(self, predict: Predict) -> dict[str, float]:
        """The share of whole plates right, or of covered ones unsure, in each held-out set."""
        grammar, scores = Grammar(self._region), {}
        for name, samples in self._held_out.items():
            logits = self._steps(predict(np.stack([x.strip for x in samples]))).numpy()
            reads = [grammar.decode(steps) for steps in logits]
            right = [
                max(read.values(), default=0) < SURE
                if sample.doubt >= 0.5
                else max(read, key=read.__getitem__, default="") == sample.text
                for read, sample in zip(reads, samples, strict=True)
            ]
            scores[name] = float(np.mean(right))
        return scores

    def _steps(self, outputs: Tensor) -> Tensor:
        return outputs.permute(0, 2, 3, 1).reshape(len(outputs), -1, len(self._classes) + 2)
