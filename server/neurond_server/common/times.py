"""Lengths of time in seconds, and moments as messages."""

from google.protobuf.timestamp_pb2 import Timestamp

HOUR, DAY = 3600, 24 * 3600


def timestamp(seconds: float) -> Timestamp:
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1000) * 1_000_000)
