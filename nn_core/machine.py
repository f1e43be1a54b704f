"""How much of the machine this process may use, which in a container is less than it can see."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

Part = TypeVar("Part")

CONTROL_GROUP = Path("/sys/fs/cgroup")


def available_cores() -> int:
    """NEUROND_THREADS if set; otherwise the cores that affinity and the CPU quota allow."""
    if asked := os.environ.get("NEUROND_THREADS"):
        return max(1, int(asked))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _control("cpu.max") or _control("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota[0] / quota[1])) if quota else cores


def available_memory() -> int:
    quota = _control("memory.max") or _control("memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *quota])


def share_out(work: Callable[[Part], bool], parts: Sequence[Part]) -> bool:
    """Work through the parts, helped by whichever cores no other caller uses. True if all went well."""
    waiting = iter(parts)  # taking from a list's iterator is atomic

    def take_turns() -> bool:
        return all(list(map(work, waiting)))

    pool, size = _helpers(os.getpid())
    helpers = [pool.submit(take_turns) for _ in range(min(size, len(parts) - 1))]
    return all([take_turns(), *(helper.result() for helper in helpers if not helper.cancel())])


@cache
def _helpers(process: int) -> tuple[ThreadPoolExecutor, int]:
    """One pool for each process, since a forked child has none of its parent's threads."""
    size = available_cores() - 1
    return ThreadPoolExecutor(max(size, 1), "helper"), size


def _control(*names: str) -> list[int]:
    """The numbers in some control group files; none if they are absent or say "no limit"."""
    paths = [CONTROL_GROUP / name for name in names]
    words = [word for path in paths if path.exists() for word in path.read_text().split()]
    return list(map(int, words)) if all(map(str.isdecimal, words)) else []
