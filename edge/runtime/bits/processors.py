"""All that the kernels know about each kind of processor."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
from llvmlite import binding

from bitlens.edge.errors import EngineError


@dataclass(frozen=True)
class Processor:
    """The strings at the end name LLVM's intrinsics, and are empty where there is none."""

    name: str
    features: tuple[str, ...]
    vector_bytes: int
    registers: int
    lookup: str = ""  # picks bytes from each 16 by their places
    dot: str = ""  # adds four products of bytes to each 32-bit sum
    byte_pairs: str = ""  # adds two products of bytes, in 16 bits
    word_pairs: str = ""  # adds two products of 16-bit numbers, in 32 bits
    neighbours: str = ""  # adds each two 16-bit numbers, in 32 bits
    triple: str = ""
    cpu: str = ""  # whose timings the compiler schedules for


_OPENCV_DOTPROD = 101  # CV_CPU_NEON_DOTPROD
_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_AVX2 = Processor(
    "avx2",
    ("avx2", "fma"),
    32,
    16,
    lookup="llvm.x86.avx2.pshuf.b",
    byte_pairs="llvm.x86.avx2.pmadd.ub.sw",
    word_pairs="llvm.x86.avx2.pmadd.wd",
    triple=_X86,
    cpu="haswell",
)
_AVX512 = Processor(
    "avx512",
    ("avx512bw", "avx512vl", "avx512dq"),
    64,
    32,
    lookup="llvm.x86.avx512.pshuf.b.512",
    byte_pairs="llvm.x86.avx512.pmaddubs.w.512",
    word_pairs="llvm.x86.avx512.pmaddw.d.512",
    triple=_X86,
    cpu="skylake-avx512",
)
_NEON = Processor(
    "neon",
    ("neon",),
    16,
    32,
    lookup="llvm.aarch64.neon.tbl1.v16i8",
    neighbours="llvm.aarch64.neon.saddlp.v4i32.v8i16",
    triple=_ARM,
    cpu="cortex-a72",
)


def _with_dot(base: Processor, feature: str, dot: str, cpu: str) -> Processor:
    features = (*base.features, feature)
    return replace(base, name=f"{base.name}-dot", features=features, dot=dot, cpu=cpu)


# The best comes first.
PROCESSORS = {
    processor.name: processor
    for processor in (
        _with_dot(_AVX512, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512", _AVX512.cpu),
        _AVX512,
        _with_dot(_AVX2, "avxvnni", "llvm.x86.avx512.vpdpbusd.256", _AVX2.cpu),
        _AVX2,
        _with_dot(_NEON, "dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8", "cortex-a76"),
        _NEON,
        Processor("portable", (), 16, 16),
    )
}


@cache
def runnable_here() -> dict[str, Processor]:
    """Those that this machine can run, by name, with the best first."""
    triple = binding.get_process_triple()
    if triple.startswith(("aarch64", "arm64")):  # where LLVM does not look for dot products
        features = {"neon", "dotprod"} if cv2.checkHardwareSupport(_OPENCV_DOTPROD) else {"neon"}
    else:
        features = {name for name, is_there in binding.get_host_cpu_features().items() if is_there}
    return {
        name: replace(processor, triple=triple)
        for name, processor in PROCESSORS.items()
        if features.issuperset(processor.features)
    }


def processor_named(name: str) -> Processor:
    """With no name, the best one."""
    runnable = runnable_here()
    if name and name not in runnable:
        raise EngineError(f"no bits:{name} on this processor: it has {', '.join(runnable)}")
    return runnable[name or next(iter(runnable))]
