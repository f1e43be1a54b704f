"""Holds every library to AVX2, on a CPU that has more. Each must be told before it loads."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

_VARIABLES = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+prfchw",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}
_YNNPACK_AVX2 = 0x7F  # its flags for SSE2 up to AVX2 and FMA, as of jaxlib 0.10


def hold() -> None:
    """Hold this process, and those that it starts."""
    os.environ.update(_VARIABLES)


def is_held() -> bool:
    return _VARIABLES.items() <= os.environ.items()


def hold_jax() -> None:
    """JAX's products come from YNNPACK, which ignores XLA's flag and has none of its own.

    Switching it off would give JAX slower products than it has on a real AVX2 CPU. So this fills in the
    variable in which YNNPACK keeps the CPU's features, and the guard that marks that as done.
    """
    mappings = Path("/proc/self/maps").read_text().splitlines()
    mapping = next(line for line in mappings if "libjax_common" in line)
    start, library = int(mapping.partition("-")[0], 16), mapping.split(maxsplit=5)[-1]
    symbols = subprocess.check_output(["nm", "--no-sort", library], text=True)
    for prefix, value in ("_ZZ", _YNNPACK_AVX2), ("_ZGVZ", 1):
        (offset,) = re.findall(rf"(?m)^(\w+) b {prefix}N3ynn24get_supported_arch_flagsEvE5flags$", symbols)
        ctypes.c_uint64.from_address(start + int(offset, 16)).value = value
