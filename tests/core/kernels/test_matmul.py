import os
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

CPUS = {
    "this": {},
    "haswell": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "generic": {"NUMBA_CPU_NAME": "generic"},
}


@pytest.mark.parametrize("cpu", CPUS)
def test_odd_sizes(cpu):
    """Only `matmul` is compiled, which is several times quicker than the whole engine."""
    if cpu == "haswell" and not llvmlite.binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this CPU cannot run AVX2")
    script = Path(__file__).with_name("products.py")
    subprocess.run([sys.executable, script], env=os.environ | CPUS[cpu], check=True)
