"""What the console keeps of a job's events. It stays small however long the job runs."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

from neurond.results import Progress
from neurond.results.messages import convert
from neurond.v1 import training_pb2
from neurond.v1.resources_pb2 import JobEvent, PlaneFrame, Reading

_MOST_REPORTS = 400
_MOST_FRAMES = 400


@dataclass
class JobEvents:
    sequence: int = 0  # of the latest event
    reading: Reading | None = None
    remarks: list[str] = field(default_factory=list)
    frames: list[PlaneFrame] = field(default_factory=list)
    reports: list[training_pb2.Progress] = field(default_factory=list)  # one in `stride`, and the latest
    stride: int = 1
    count: int = 0  # of all reports
    is_over: bool = False

    @property
    def has_points(self) -> bool:
        return bool(self.frames and self.frames[0].points.data)

    def followed_by(self, events: Iterable[JobEvent]) -> Self:
        """A copy, since other threads may be reading this one."""
        new = replace(self, remarks=[*self.remarks], frames=[*self.frames], reports=[*self.reports])
        for event in events:
            new.sequence, new.is_over = event.sequence, event.HasField("finished")
            if event.remark:
                new.remarks.append(event.remark)
            elif event.HasField("reading"):
                new.reading = event.reading
            elif event.progress.rows and not event.progress.HasField("leaderboard"):
                new._add_report(event.progress)
            if event.HasField("plane") and len(new.frames) < _MOST_FRAMES:
                new.frames.append(event.plane)
        return new

    def history(self) -> list[Progress]:
        return [convert(each, Progress) for each in self.reports]

    def _add_report(self, progress: training_pb2.Progress) -> None:
        if (self.count - 1) % self.stride:  # the one before was kept only for being the latest
            self.reports.pop()
        if len(self.reports) == _MOST_REPORTS:
            self.reports, self.stride = self.reports[::2], 2 * self.stride
        self.reports.append(progress)
        self.count += 1
