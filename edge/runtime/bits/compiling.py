"""Machine code for each routine: compiled once, kept on disk, and loaded without Numba."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from bitlens.edge.errors import EngineError, import_extra
from bitlens.edge.files import cache_folder, write_atomically
from bitlens.edge.runtime.bits.processors import Processor
from bitlens.edge.runtime.bits.vectors import ENTRY, written

_LOCK = threading.RLock()  # LLVM's context serves one thread at a time
_LOADED: dict[str, tuple[int, binding.ExecutionEngine]] = {}  # the code lives with its engine


def kernel_address(processor: Processor, kernel: Callable[..., None], *settings: Any) -> int:
    """Of a routine that is written on portable vectors."""
    key = kernel.__name__, settings
    return _address(processor, key, lambda: written(kernel, *settings))


def loop_address(processor: Processor, name: str) -> int:
    """Of a function in `loops.py`."""
    return _address(
        processor, name, lambda: import_extra(f"{__package__}.loops", "bits").written(name)
    )


def optimised(processor: Processor, source: str) -> tuple[binding.ModuleRef, binding.TargetMachine]:
    machine, module = _machine(processor), binding.parse_assembly(source)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    for part in (*module.functions, *module.global_variables):
        if part.name != ENTRY and not part.is_declaration:
            part.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module, machine


def _machine(processor: Processor) -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    features = ",".join(f"+{feature}" for feature in processor.features)
    target = binding.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.cpu, features, opt=3, jit=True)


def _address(processor: Processor, routine: object, write: Callable[[], str]) -> int:
    key = repr((routine, processor, llvmlite.__version__, _sources()))
    with _LOCK:
        if key not in _LOADED:
            if (code := _cached(key)) is None:
                _keep(key, code := _compiled(processor, write()))
            engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(processor))
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _LOADED[key] = engine.get_function_address(ENTRY), engine
        return _LOADED[key][0]


def _compiled(processor: Processor, source: str) -> bytes:
    module, machine = optimised(processor, source)
    if any(x.is_declaration and not x.name.startswith("llvm.") for x in module.functions):
        raise EngineError("the bits engine cannot be built for debugging: unset NUMBA_* variables")
    return machine.emit_object(module)


@cache
def _sources() -> str:
    return _digest(*map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))).hex()


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def _path(key: str) -> Path:
    return cache_folder() / "bits" / _digest(key.encode()).hex()[:32]


def _cached(key: str) -> bytes | None:
    """The code is going to be run, so it must be whole, made for this key, and this user's."""
    with suppress(OSError, RuntimeError), _path(key).open("rb") as file:
        status, seal, code = os.fstat(file.fileno()), file.read(32), file.read()
        is_own = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o22)
        if is_own and seal == _digest(key.encode(), code):
            return code
    return None


def _keep(key: str, code: bytes) -> None:
    with suppress(OSError, RuntimeError):  # the second is raised for a user with no home
        write_atomically(_path(key), _digest(key.encode(), code) + code, 0o600)
