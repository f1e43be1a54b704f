"""Measuring the memory that objects take, and giving freed memory back to the system."""

import ctypes
import gc
import platform
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np
import pyarrow as pa
from google.protobuf.message import Message

_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType)
_ALIGNMENT = 16  # of Python's allocations
_PARSED_MESSAGE = 4  # times its serialised size


def size_of(*roots: object) -> int:
    """The bytes that these objects take, with all that they refer to."""
    size, seen, waiting = 0, set[int](), list(roots)
    while waiting:
        if id(each := waiting.pop()) in seen or isinstance(each, _SHARED):
            continue
        seen.add(id(each))
        size += -(-sys.getsizeof(each) // _ALIGNMENT) * _ALIGNMENT
        if isinstance(each, np.ndarray):
            waiting.append(each.base)
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        elif isinstance(each, Message):
            size += _PARSED_MESSAGE * each.ByteSize()
        else:
            waiting += gc.get_referents(each)
    return size


def release_unused() -> None:
    gc.collect()
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":  # which keeps what is freed
        ctypes.CDLL(None).malloc_trim(0)
