"""One interface over onnxruntime, LiteRT and the bit kernels."""

import hashlib
from functools import lru_cache
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from bitlens.edge.errors import EngineError, import_extra, one_line
from bitlens.edge.files import cache_folder

_CPU, _TENSORRT = "CPUExecutionProvider", "TensorrtExecutionProvider"
_MOST_SHAPES = 8
_WITHOUT_XNNPACK = "tflite:builtin"


class Engine(Protocol):
    def run(self, image: np.ndarray) -> np.ndarray:
        """Height × width × channels uint8 in, rows × columns × channels float32 out.

        Safe to call from several threads.
        """


def softmax(logits: np.ndarray) -> np.ndarray:
    """A network's outputs as chances, along the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def engine_format(engine: str) -> str:
    """The file format that an engine runs."""
    file_format = engine.partition(":")[0]
    if engine in ("tflite", _WITHOUT_XNNPACK) or file_format in ("onnx", "qdq", "bits"):
        return file_format
    raise EngineError(
        f"unknown engine {engine!r}: "
        "use onnx[:PROVIDER], qdq[:PROVIDER], tflite[:builtin] or bits[:INSTRUCTIONS]"
    )


def open_engine(content: bytes, engine: str = "onnx", threads: int = 1) -> Engine:
    if not isinstance(threads, int) or threads < 1:
        raise EngineError(f"threads must be a whole number from 1 up, not {threads!r}")
    if engine_format(engine) == "tflite":
        return _LiteEngine(content, threads, engine == _WITHOUT_XNNPACK)
    if engine_format(engine) == "bits":
        return _open_bits(content, threads, engine.partition(":")[2])
    return _OnnxEngine(content, threads, engine.partition(":")[2] or _CPU)


def _open_bits(content: bytes, threads: int, instructions: str) -> Engine:
    import_extra("llvmlite", "bits")
    from bitlens.edge.runtime.bits.engine import BitsEngine
    from bitlens.edge.runtime.bits.processors import processor_named

    return BitsEngine(content, processor_named(instructions), threads)


def _tensorrt_settings(content: bytes, runtime_version: str) -> dict[str, object]:
    """Building takes minutes, so it is kept. onnxruntime would not notice changed weights or a
    new version of itself, so each has a folder of its own."""
    folder = (
        cache_folder() / "tensorrt" / runtime_version / hashlib.sha256(content).hexdigest()[:16]
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EngineError(
            f"{folder}: cannot keep TensorRT's engines: {one_line(error)}: set XDG_CACHE_HOME"
        ) from error
    return {
        "trt_int8_enable": True,  # which QDQ files need
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
    }


class _OnnxEngine:
    def __init__(self, content: bytes, threads: int, wanted: str) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        installed = {
            name.removesuffix("ExecutionProvider").lower(): name
            for name in onnxruntime.get_available_providers()
        }
        provider = installed.get(wanted.lower().removesuffix("executionprovider"))
        if provider is None:
            raise EngineError(
                f"onnxruntime has no provider {wanted!r} here: it has {', '.join(installed)}"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False  # it would keep a plan for every frame size ever seen
        options.log_severity_level = 4  # its errors are raised as well
        if provider != _CPU:  # or it would quietly leave the layers that it lacks to the CPU
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        is_tensorrt = provider == _TENSORRT
        settings = _tensorrt_settings(content, onnxruntime.__version__) if is_tensorrt else {}
        try:
            self._session = onnxruntime.InferenceSession(
                content, options, [(provider, settings)], enable_fallback=False
            )
        except Exception as error:  # onnxruntime's errors share no narrower base
            hint = "" if provider == _CPU else " (a GPU needs the qdq export and engine)"
            raise EngineError(f"{provider} cannot run this{hint}: {one_line(error)}") from error
        if provider not in self._session.get_providers():
            raise EngineError(f"{provider} is installed but cannot run here")
        self._input = self._session.get_inputs()[0].name
        self._outputs = [self._session.get_outputs()[0].name]

    def run(self, image: np.ndarray) -> np.ndarray:
        return self._session.run(self._outputs, {self._input: image[None]})[0][0]


class _LiteEngine:
    def __init__(self, content: bytes, threads: int, is_builtin: bool) -> None:
        legacy = not find_spec("ai_edge_litert") and find_spec("tflite_runtime")
        package = "tflite_runtime" if legacy else "ai_edge_litert"
        self._module = import_extra(f"{package}.interpreter", "tflite")
        self._content, self._threads = content, threads
        kernels = self._module.OpResolverType
        self._kernels = kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES if is_builtin else kernels.AUTO
        # Resizing an interpreter is slow, so those of each recent shape are kept. There are as
        # many of them as threads have run at once.
        self._idle = lru_cache(_MOST_SHAPES)(lambda shape: list[tuple[Any, int, int]]())

    def run(self, image: np.ndarray) -> np.ndarray:
        signed = (image[None] ^ np.uint8(128)).view(np.int8)
        idle = self._idle(signed.shape)
        try:
            prepared = idle.pop()
        except IndexError:
            prepared = self._prepare(signed.shape)
        interpreter, source, result = prepared
        interpreter.reset_all_variables()  # an LSTM's state
        interpreter.set_tensor(source, signed)
        interpreter.invoke()
        output = interpreter.get_tensor(result)[0]
        idle.append(prepared)
        return output

    def _prepare(self, shape: tuple[int, ...]) -> tuple[Any, int, int]:
        try:
            interpreter = self._module.Interpreter(
                model_content=self._content,
                num_threads=self._threads,
                experimental_op_resolver_type=self._kernels,
            )
            source = interpreter.get_input_details()[0]["index"]
            interpreter.resize_tensor_input(source, shape)
            interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise EngineError(f"LiteRT cannot load the model: {one_line(error)}") from error
        return interpreter, source, interpreter.get_output_details()[0]["index"]
