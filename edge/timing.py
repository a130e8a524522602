"""Latency figures, for `bitlens bench` and the benchmark harness."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np


def timed(call: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """A call's result, and the seconds that it took."""
    started = time.perf_counter()
    result = call(*arguments)
    return result, time.perf_counter() - started


def summarise(seconds: Sequence[float]) -> dict[str, float]:
    mean, (median, slow) = float(np.mean(seconds)), np.percentile(seconds, (50, 99)).tolist()
    return {"fps": 1 / mean, "mean_ms": mean * 1e3, "p50_ms": median * 1e3, "p99_ms": slow * 1e3}


def _kernel_field(path: str, *names: str) -> str | None:
    lines = Path(path).read_text().splitlines() if os.path.exists(path) else []
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    return next((fields[name] for name in names if name in fields), None)


def peak_memory_mb(process: int | str = "self") -> float | None:
    """A process's peak resident memory, on Linux. `getrusage` would include its parent's."""
    peak = _kernel_field(f"/proc/{process}/status", "VmHWM")
    return int(peak.split()[0]) * 1024 / 1e6 if peak else None


def describe_machine() -> str:
    processor = _kernel_field("/proc/cpuinfo", "Model", "model name") or platform.processor()
    python = platform.python_version()
    return f"{processor}, {platform.machine()}, {os.cpu_count()} cores, Python {python}"
