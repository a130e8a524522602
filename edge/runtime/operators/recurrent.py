"""The LSTM."""

from dataclasses import dataclass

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
        steps, outputs = values[0], np.zeros((values.shape[1], 2, self.biases.shape[2]), np.float32)
        for way, order in enumerate((range(len(steps)), reversed(range(len(steps))))):
            hidden = cell = np.zeros(outputs.shape[2])
            for step in order:
                gates = self.input_weights[way] @ steps[step] + self.recurrent_weights[way] @ hidden
                gates += self.biases[way]
                admit, keep, _, show = (1 + np.tanh(gates / 2)) / 2
                cell = keep * cell + admit * np.tanh(gates[2])
                hidden = outputs[step, way] = show * np.tanh(cell)
        return outputs.reshape(1, len(steps), -1)
