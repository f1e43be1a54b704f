"""Presses a server with h2load, which costs the cores that they share far less than Python would."""

import re
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

IN_FLIGHT = 64

_GRPC_CONNECTIONS = 16  # enough to spread over a server's processes. HTTP/1.1 needs one for each call
_GRPC_PREFIX_BYTES = 5


@dataclass(frozen=True)
class Load:
    """One request, made over and over. Each reply must be as long as `reply`, which has been checked."""

    url: str
    request: bytes
    reply: bytes
    authorization: str
    scratch: Path
    is_grpc: bool = False

    def calls_per_second(self, seconds: float) -> float:
        connections = _GRPC_CONNECTIONS if self.is_grpc else IN_FLIGHT
        return self._run(seconds, f"--clients={connections}", f"-m{IN_FLIGHT // connections}") / seconds

    def microseconds(self, seconds: float) -> float:
        """The median time of a call, with one in flight."""
        (log := self.scratch / "calls.tsv").write_text("")
        self._run(seconds, f"--log-file={log}")
        return statistics.median(int(line.split()[2]) for line in log.read_text().splitlines())

    def _run(self, seconds: float, *options: str) -> int:
        """How many calls were answered."""
        if not shutil.which("h2load"):
            raise SystemExit("this needs h2load, which is in Debian's nghttp2-client")
        body, reply_bytes = self.scratch / "request", len(self.reply)
        if self.is_grpc:
            body.write_bytes(len(self.request).to_bytes(_GRPC_PREFIX_BYTES) + self.request)
            options += ("-Hcontent-type: application/grpc", "-Hte: trailers")
            reply_bytes += _GRPC_PREFIX_BYTES
        else:
            body.write_bytes(self.request)
            options += ("--h1", "-Hcontent-type: application/json")
        options += (f"-Hauthorization: {self.authorization}", f"--duration={round(1000 * seconds)}ms")
        report = subprocess.check_output(["h2load", *options, f"--data={body}", self.url], text=True)
        calls, failed, received = (
            int(re.findall(pattern, report)[0])
            for pattern in (r"(\d+) succeeded", r"(\d+) failed", r"\((\d+)\) data")
        )
        # An error in gRPC has the status 200, but no message. Calls that the end cut off may have theirs.
        if failed or not 0 < calls <= received / reply_bytes <= calls + IN_FLIGHT:
            raise SystemExit(f"{self.url} did not give every call its answer:\n{report}")
        return calls
