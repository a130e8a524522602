"""The LSTM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bitlens.edge.runtime.operators.node import Node, Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Lstm(Node):
    """A float LSTM along one row, forwards and then backwards, with both outputs joined.

    Each array is float16, and has a first axis for the direction and a second for the gates:
    input, forget, cell and output.
    """

    input_weights: np.ndarray  # 2 × 4 × hidden × inputs
    recurrent_weights: np.ndarray  # 2 × 4 × hidden × hidden
    biases: np.ndarray  # 2 × 4 × hidden

    def output_shape(self, *shapes: Shape) -> Shape:
        return 1, shapes[0][1], 2 * self.biases.shape[2]

    def parameter_count(self) -> int:
        return self.macs_for_each_cell() + self.biases.size

    def macs_for_each_cell(self) -> int:
        return self.input_weights.size + self.recurrent_weights.size

    def run(self, given: Node, values: np.ndarray) -> np.ndarray:
        inputs, recurrent, biases = self._halved
        # Both directions take their steps together, the second from the row's end.
        rows = np.stack([values[0], values[0, ::-1]]) @ inputs + biases
        outputs = np.zeros((rows.shape[1] + 1, 2, 1, recurrent.shape[1]), np.float32)
        cell = outputs[0].copy()
        for step, admitted in enumerate(rows.swapaxes(0, 1)[:, :, None]):
            curves = np.tanh(outputs[step] @ recurrent + admitted).reshape(2, 4, 1, -1)
            gates = curves * 0.5 + 0.5
            cell = gates[:, 1] * cell + gates[:, 0] * curves[:, 2]
            np.multiply(gates[:, 3], np.tanh(cell), outputs[step + 1])
        return np.concatenate([outputs[1:, 0], outputs[:0:-1, 1]], 2).swapaxes(0, 1)

    @cached_property
    def _halved(self) -> list[np.ndarray]:
        """The arrays as matrices, with the sigmoids' halved: sigmoid(x) = (1 + tanh(x / 2)) / 2."""
        halves = np.array([0.5, 0.5, 1, 0.5], np.float32)[:, None, None]
        arrays = self.input_weights, self.recurrent_weights, self.biases[..., None]
        return [(x * halves).reshape(2, -1, x.shape[3]).swapaxes(1, 2).copy() for x in arrays]
