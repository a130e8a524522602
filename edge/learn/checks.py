"""What the classifiers accept, and their messages for what they do not."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitlens.edge.errors import InputError, one_line

_LARGEST = 1e15  # products of larger values overflow float32


def as_features(X: ArrayLike, columns: int | None = None) -> np.ndarray:
    if hasattr(X, "toarray"):
        raise InputError("X is sparse: pass X.toarray()")
    try:
        features = np.asarray(X)
        if features.dtype.kind == "c":
            raise ValueError("its values are complex")
        features = features.astype(
            np.result_type(features, np.float32) if features.dtype.kind in "buif" else float,
            copy=False,
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"X must be a table of real numbers: {one_line(error)}") from error
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"X must have a row for each sample and a column for each feature, "
            f"not shape {features.shape}"
        )
    if columns is not None and features.shape[1] != columns:
        raise InputError(f"X has {features.shape[1]} features, but the model expects {columns}")
    if not -_LARGEST < features.min() <= features.max() < _LARGEST:
        row, column = np.argwhere(~(np.abs(features) < _LARGEST))[0]
        found = features[row, column]
        what = (
            "NaN" if np.isnan(found) else "infinity" if np.isinf(found) else f"{found:g}, too large"
        )
        raise InputError(f"X holds {what}, at row {row}, column {column}")
    return features


def as_labels(y: ArrayLike, count: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape == (count, 1):
        labels = labels[:, 0]
    if labels.shape != (count,):
        raise InputError(
            f"y must hold one label for each of X's {count} rows, not shape {labels.shape}"
        )
    if labels.dtype == object:  # as pandas keeps strings
        if len({isinstance(label, str) for label in labels}) > 1 or None in labels:
            raise InputError("y mixes text with numbers or missing labels")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        if not np.isfinite(labels).all():
            raise InputError(f"y holds NaN or infinity, at row {np.argmin(np.isfinite(labels))}")
        if (labels % 1).any():
            raise InputError("y holds continuous values, and these models only classify")
    return labels


def as_classes(labels: ArrayLike) -> np.ndarray:
    classes = np.unique(labels)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()}: at least two are needed")
    return classes


def check_positive(**parameters: Any) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, numbers.Real) and 0 < float(value) < np.inf):
            raise InputError(f"{name} must be a number above 0, not {value!r}")


def check_count(least: int, **parameters: Any) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, numbers.Integral) and int(value) >= least):
            raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")


def check_choice(choices: Collection[str], **parameters: Any) -> None:
    for name, value in parameters.items():
        if not (isinstance(value, str) and value in choices):
            raise InputError(f"{name} must be {' or '.join(choices)}, not {value!r}")
