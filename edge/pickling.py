"""Sending a pipeline to another process, where its engines have to be opened again."""

import inspect
import os
import threading
import uuid
from collections import OrderedDict
from typing import Any

from bitlens.edge.errors import ModelError
from bitlens.edge.runtime.model import Model

_MOST_KEPT = 8
_reopened: OrderedDict[str, "Reopenable"] = OrderedDict()
_lock = threading.RLock()


class Reopenable:
    """Is pickled as the arguments that it was made with.

    A pool sends it again with every task, so each process opens it once and keeps it.
    """

    model: Model
    _identity: str
    _arguments: inspect.BoundArguments
    _whole_paths: dict[str, str]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        self._identity = uuid.uuid4().hex
        self._arguments = inspect.signature(self.__init__).bind_partial(*args, **kwargs)  # type: ignore[misc]
        self._whole_paths = {  # the other process may work in another folder
            name: os.path.abspath(path)
            for name in ("model", "rules")
            if isinstance(path := self._arguments.arguments.get(name), str | os.PathLike)
        }
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        paths = self._whole_paths.copy()
        if self.model.is_shipped:
            paths.pop("model", None)
        given = self._arguments.signature.bind_partial()
        given.arguments.update(self._arguments.arguments | paths)
        files = self.model.metadata.files
        return _reopen, (self._identity, type(self), given.args, given.kwargs, files)


def _reopen(
    identity: str, kind: type[Reopenable], args: tuple, kwargs: dict, files: dict[str, str]
) -> Reopenable:
    with _lock:
        if identity not in _reopened:
            opened = kind(*args, **kwargs)
            if any(opened.model.metadata.files.get(name) != x for name, x in files.items()):
                raise ModelError(f"{opened.model.folder}: not the model that was pickled")
            _reopened[identity] = opened
            if len(_reopened) > _MOST_KEPT:
                _reopened.popitem(last=False)
        _reopened.move_to_end(identity)
        return _reopened[identity]
