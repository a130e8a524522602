"""Running a user's own network, which `bitlens.quant.save` wrote."""

import math
import os
from typing import Any

import cv2
import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from bitlens.edge.errors import InputError, one_line
from bitlens.edge.pickling import Reopenable
from bitlens.edge.runtime.metadata import Count, Positive
from bitlens.edge.runtime.model import Model

TASK = NETWORK = "network"
_FEWEST_NUMBERS = 256  # from which an input that is all near zero is no chance


class Input(Struct, frozen=True):
    shape: tuple[Count, ...]  # without the batch
    step: Positive  # between two of its 256 levels
    zero: int  # the level that stands for 0


class Output(Struct, frozen=True, omit_defaults=True):
    shape: tuple[Count, ...]
    parts: tuple[tuple[Count, ...], ...] = ()  # the shapes of several results, end to end in it
    batch_axes: tuple[int, ...] = ()  # of each result, unless all have the batch first

    @classmethod
    def of_several(cls, shapes: tuple[tuple[int, ...], ...]) -> "Output":
        return cls((sum(map(math.prod, shapes)),), shapes)


class NetworkSettings(Struct, frozen=True):
    input: Input
    output: Output


def as_map(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """The channels, height and width that a tensor has in the files. A vector is one cell."""
    channels, *rest = shape or (1,)
    return channels, math.prod(rest[:-1]), rest[-1] if rest else 1


def check_input_range(batch: Any, step: float, zero: int) -> None:
    """An array or tensor that lies far beyond its 8-bit grid, or nearly all on one level of it, was
    prepared in another way. It would be clipped or rounded away unseen."""
    least, greatest = float(batch.min()), float(batch.max())
    low, high = -zero * step, (255 - zero) * step
    margin, peak = max(-low, high) / 2, max(-least, greatest) / step
    is_faint = peak < (3 if zero else 1.01) and math.prod(batch.shape) >= _FEWEST_NUMBERS
    # The pixels of a black frame are faint too, but they lie on levels.
    is_faint = is_faint and abs(batch / step - (batch / step).round()).max() > 0.01
    if is_faint or not (least >= low - margin and greatest <= high + margin):  # true of NaN too
        raise InputError(
            f"the input runs from {least:.3g} to {greatest:.3g}, but the network was calibrated "
            f"for {low:.3g} to {high:.3g}: scale it as the batches that quantize() was given"
        )


class Network(Reopenable):
    """Takes and gives what the torch module did, in NumPy. Safe to call from several threads.

    `engine` and `threads` are as for `PlateReader`.
    """

    def __init__(
        self, model: str | os.PathLike[str], engine: str = "onnx", threads: int = 1
    ) -> None:
        self.model = Model(model, TASK)
        self.settings = self.model.settings(NetworkSettings)
        self._output = self.settings.output
        self.input_shape = self.settings.input.shape
        self.output_shape: tuple[Any, ...] = self._output.parts or self._output.shape
        self._step, self._zero = self.settings.input.step, self.settings.input.zero
        self._engine = self.model.engine(NETWORK, engine, threads)

    def run(self, batch: ArrayLike) -> Any:
        """The float32 outputs for a batch, such as N × channels × height × width.

        Where the module gave several tensors, this is a flat tuple of them.
        """
        try:
            values = np.asarray(batch).astype(np.float32, copy=False)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"expected an array of numbers: {one_line(error)}") from error
        if values.shape[1:] != self.input_shape:
            wanted = " × ".join(map(str, ("N", *self.input_shape)))
            raise InputError(f"expected a batch of {wanted}, not shape {values.shape}")
        if len(values):
            check_input_range(values, self._step, self._zero)
        outputs = np.empty((len(values), math.prod(self._output.shape)), np.float32)
        for value, output in zip(values, outputs, strict=True):
            output[:] = self._engine.run(self._as_image(value)).transpose(2, 0, 1).ravel()
        shapes = self._output.parts or (self._output.shape,)
        parts = np.split(outputs, np.cumsum([*map(math.prod, shapes)])[:-1], axis=1)
        results = [x.reshape(len(values), *shape) for x, shape in zip(parts, shapes, strict=True)]
        for index, axis in enumerate(self._output.batch_axes):
            results[index] = np.moveaxis(results[index], 0, axis)
        return tuple(results) if self._output.parts else results[0]

    def _as_image(self, value: np.ndarray) -> np.ndarray:
        levels = value.reshape(as_map(value.shape)) / np.float32(self._step)
        np.rint(levels, out=levels)
        levels += self._zero
        planes = levels.clip(0, 255, out=levels).astype(np.uint8)
        # OpenCV interleaves colours several times as fast as NumPy.
        return cv2.merge([*planes]) if len(planes) == 3 else planes.transpose(1, 2, 0).copy()
