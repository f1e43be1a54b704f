"""The server's limits on sizes and counts. One set applies to a whole process and its workers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from neurond_server.common.errors import BusyError, Reason, ServiceError
from nn_core.errors import InputError, listed, quoted
from nn_core.limits import MAX_CLASSES, MAX_LAYERS, MAX_PARAMETERS
from nn_core.resources import available_memory

MIB = 1 << 20

# The core's own bounds, which a server can only tighten, and gRPC's.
_CEILINGS = {"parameters": MAX_PARAMETERS, "layers": MAX_LAYERS, "classes": MAX_CLASSES, "message_mib": 2047}


@dataclass
class Limits:
    parameters: int = MAX_PARAMETERS
    layers: int = MAX_LAYERS
    classes: int = MAX_CLASSES
    columns: int = 20_000
    message_mib: int = 64
    upload_mib: int = 16_384  # also after decompression
    job_memory_mib: int = available_memory() * 3 // 4 // MIB
    queued_jobs: int = 100
    streams: int = 256
    cache_mib: int = 1024
    metric_networks: int = 100

    def configure(self, values: Mapping[str, int]) -> None:
        for name, value in values.items():
            if name not in asdict(self):
                raise InputError(f"{quoted(name)} is unknown; choose from {listed(asdict(self))}", "limit")
            most = _CEILINGS.get(name, 2**31 - 1)
            if not 1 <= value <= most:
                raise InputError(f"{name} must be from 1 to {most:,}, not {value:,}", "limit")
            setattr(self, name, value)

    def check(self, name: str, amount: float, what: str) -> None:
        if amount > (most := getattr(self, name)):
            remedy = f"the server's limit is {name}={most}, which `neurond serve --limit` sets"
            if name in ("streams", "queued_jobs"):
                raise BusyError(f"{what}; {remedy}")
            raise ServiceError(Reason.LIMIT_REACHED, f"{what}; {remedy}")


LIMITS = Limits()
