"""What the classifiers accept, and their messages for what they do not.

Where scikit-learn's checks expect certain words, these messages have them.
"""

import numbers
import sys
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bitlens.edge.errors import InputError, one_line

_LARGEST = 1e15  # products of larger values overflow float32
_NAMED_COLUMNS = 5


class _NotNumbersError(InputError, TypeError):
    """A table with a cell that is neither a number nor text."""


def of_scikit_learn(name: str) -> Any:
    """One of its exceptions, or None in a program that has not loaded it and so cannot catch it."""
    return getattr(sys.modules.get("sklearn.exceptions"), name, None)


def column_names(X: Any) -> np.ndarray | None:
    """Of a data frame, as text."""
    names = [*map(str, getattr(X, "columns", ()))]
    return np.array(names, object) if names else None


def check_column_names(fitted: np.ndarray | None, X: Any) -> None:
    """A table that has no names, or a model that learnt none, goes by the columns' order."""
    if fitted is None or (given := column_names(X)) is None or np.array_equal(given, fitted):
        return
    faults = {
        "unseen at fit time": {*given} - {*fitted},
        "seen at fit time, yet now missing": {*fitted} - {*given},
    }
    lists = [
        f"Feature names {fault}:\n" + "".join(f"- {x}\n" for x in sorted(names)[:_NAMED_COLUMNS])
        for fault, names in faults.items()
        if names
    ]
    raise InputError(
        "The feature names should match those that were passed during fit.\n"
        + ("".join(lists) or "Feature names must be in the same order as they were in fit.")
    )


def as_features(X: ArrayLike) -> np.ndarray:
    if hasattr(X, "toarray"):
        raise InputError("X is sparse: pass X.toarray()")
    try:
        features = np.asarray(X)
        if features.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        features = features.astype(
            np.result_type(features, np.float32) if features.dtype.kind in "buif" else float,
            copy=False,
        )
    except (ValueError, TypeError) as error:
        kind = _NotNumbersError if isinstance(error, TypeError) else InputError
        raise kind(f"X must be a table of real numbers: {one_line(error)}") from error
    if features.ndim == 2 and not features.shape[1]:
        raise InputError(
            f"X has 0 feature(s) (shape={features.shape}) while a minimum of 1 is required."
        )
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(
            f"Reshape your data: X must have a row for each sample and a column for each feature, "
            f"not shape {features.shape}"
        )
    if not -_LARGEST < features.min() <= features.max() < _LARGEST:
        row, column = np.argwhere(~(np.abs(features) < _LARGEST))[0]
        found = features[row, column]
        what = (
            "NaN" if np.isnan(found) else "infinity" if np.isinf(found) else f"{found:g}, too large"
        )
        raise InputError(f"X holds {what}, at row {row}, column {column}")
    return features


def as_labels(y: ArrayLike, count: int) -> np.ndarray:
    if y is None:
        raise InputError("a classifier requires y to be passed, but the target y is None")
    labels = np.asarray(y)
    if labels.shape == (count, 1):
        kind = of_scikit_learn("DataConversionWarning") or UserWarning
        warnings.warn("A column-vector y was passed when a 1d array was expected", kind, 3)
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
