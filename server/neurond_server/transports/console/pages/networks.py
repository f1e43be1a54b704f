"""The list of networks, and one network's overview and drift."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta

from neurond.results import DriftPeriod, Job, Monitoring, TrafficPeriod, Version
from neurond.results.messages import convert
from neurond.v1.monitoring_pb2 import NetworkTraffic
from neurond.v1.service_pb2 import GetHistoryResponse
from neurond_server.common.names import LIVE
from neurond_server.transports.console.pages.asking import Asked, Shown, chosen_version, noting_problem
from neurond_server.transports.console.pages.jobs import latest_jobs
from neurond_server.transports.console.recent import Recent
from neurond_server.transports.console.viewer import Viewer

_PAGE_ROWS = 25
_JOBS_LOOKED_AT = 200  # more than can be waiting, by default
_HOURS_BY_HOUR = 72
_MOST_STRIPS = 12
_FAILING_SHARE, _FAILING_CALLS = 0.01, 5  # of recent calls, beyond which a network needs a look
_LIVE_VERSIONS = Recent[tuple[str, int], Version](8 * _PAGE_ROWS)


@dataclass(frozen=True)
class Standing:
    """How one network is doing."""

    traffic: NetworkTraffic
    job: Job | None  # its latest

    @property
    def health(self) -> str:
        verdict, recent, job = self.traffic.verdict, self.traffic.recent_calls, self.job
        made = job.publication if job and job.state == "succeeded" else None
        if recent.failed >= _FAILING_CALLS and recent.failed > _FAILING_SHARE * recent.calls:
            return "failing"
        if verdict.drifted or verdict.answers_drifted:
            return "drifted"
        if job and job.state == "failed":
            return "failed"
        if made and made.held_back and made.version > self.traffic.version:
            return "held"
        if not self.traffic.version:
            return "unserved"
        return "steady" if self.traffic.rows else "idle"

    @property
    def needs_a_look(self) -> bool:
        return self.health in ("failing", "drifted", "failed", "held")


def networks(viewer: Viewer, asked: Asked) -> Shown:
    """Those that need a look come first, and then the busiest."""
    jobs = latest_jobs(viewer, "", _JOBS_LOOKED_AT)[0]
    traffic = viewer.all("Traffic")
    created = {each.network: each.create_time.ToDatetime(UTC) for each in traffic}
    # A job outlives its network, whose name may be used again.
    own = [job for job in jobs if job.network in created and job.create_time >= created[job.network]]
    latest = {job.network: job for job in reversed(own)}
    every = [Standing(each, latest.get(each.network)) for each in traffic]
    found = [each for each in every if asked["find"].strip().lower() in each.traffic.network.lower()]
    found.sort(key=lambda each: (not each.needs_a_look, -each.traffic.rows))
    pages = max(-(-len(found) // _PAGE_ROWS), 1)
    page = min(asked.number("page") or 1, pages)
    shown = found[(page - 1) * _PAGE_ROWS :][:_PAGE_ROWS]
    return {
        "every": every,
        "hourly": [sum(hour) for hour in zip(*(each.traffic.hourly_rows for each in every), strict=True)],
        "active": [job for job in reversed(jobs) if job.is_active],
        "find": asked["find"],
        "found": len(found),
        "page_number": page,
        "page_count": pages,
        "shown": [(each, _live_version(viewer, each.traffic)) for each in shown],
    }


def network(viewer: Viewer, asked: Asked) -> Shown:
    found, version = chosen_version(viewer, Asked(network=asked["network"]))
    monitoring = None
    with noting_problem() as problem:
        if LIVE in found.aliases:
            monitoring = convert(viewer.call("Monitor", network=found.name), Monitoring)
    return {
        "network": found,
        "version": version,
        "versions": viewer.list_versions(found.name),
        "way_back": way_back(viewer.call("GetHistory", network=found.name, page_size=1)),
        "jobs": latest_jobs(viewer, found.name, 5)[0],
        "monitoring": monitoring,
        "traffic": _evenly(monitoring.traffic) if monitoring else [],
        "problem": problem.message,
    }


def drift(viewer: Viewer, asked: Asked) -> Shown:
    found, version = chosen_version(viewer, asked)
    shown: Shown = {"network": found, "version": version, "hours": asked.number("hours")}
    if version:
        name = f"{found.name}@{version.number}"
        monitoring = convert(
            viewer.call("Monitor", network=name, window_hours=shown["hours"] or None), Monitoring
        )
        periods = [convert(each, DriftPeriod) for each in viewer.call("ListDrift", network=name).periods]
        shown |= {"monitoring": monitoring, "traffic": _evenly(monitoring.traffic), "periods": periods}
        sizes = {
            each.name: [period.columns.get(each.name, 0) for period in periods] for each in monitoring.columns
        }
        shown["strips"] = sorted(sizes.items(), key=lambda strip: -sum(strip[1]))[:_MOST_STRIPS]
        shown["versions"] = viewer.list_versions(found.name)
    return shown


def way_back(history: GetHistoryResponse) -> int:
    """The version that a rollback would make live, or 0."""
    return next((path.versions[0] for path in history.rollbacks if path.alias == LIVE and path.versions), 0)


def _live_version(viewer: Viewer, traffic: NetworkTraffic) -> Version | None:
    """A version never changes, and whoever can list its network may read it."""
    if traffic.version:
        name = f"{traffic.network}@{traffic.version}"
        key = name, traffic.create_time.ToNanoseconds()
        with noting_problem():  # it may have been deleted since
            return _LIVE_VERSIONS.put(key, _LIVE_VERSIONS.get(key) or viewer.get_version(name))
    return None


def _evenly(periods: Sequence[TrafficPeriod]) -> list[TrafficPeriod]:
    """Every hour, or over a longer time every day, up to the last that had rows; at least 24 of them."""
    if not periods:
        return []
    first, last = periods[0].start_time, periods[-1].start_time
    hourly = last - first < timedelta(hours=_HOURS_BY_HOUR) and all(each.hours == 1 for each in periods)
    hours, last = (1, last) if hourly else (24, last.replace(hour=0))
    step = timedelta(hours=hours)
    rows = Counter[int]()
    for each in periods:
        rows[-((each.start_time - last) // step)] += each.rows
    return [TrafficPeriod(last - back * step, hours, rows[back]) for back in range(max(*rows, 23), -1, -1)]
