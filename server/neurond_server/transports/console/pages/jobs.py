"""The list of jobs, and one job as it runs."""

from neurond.protocol import wire
from neurond.results import Job, Reading
from neurond.results.messages import convert
from neurond_server.common.names import LIVE
from neurond_server.transports.console.pages.asking import Asked, Shown, noting_problem
from neurond_server.transports.console.viewer import Viewer

_PAGE_ROWS = 25


def latest_jobs(viewer: Viewer, network: str, count: int, token: str = "") -> tuple[list[Job], str]:
    page = viewer.call("ListJobs", network=network, page_size=count, page_token=token)
    return [convert(each, Job) for each in page.jobs], page.next_page_token


def jobs(viewer: Viewer, asked: Asked) -> Shown:
    found, older = latest_jobs(viewer, asked["network"], _PAGE_ROWS, asked["after"])
    return {"jobs": found, "older": older, "after": asked["after"], "of": asked["network"]}


def job(viewer: Viewer, asked: Asked) -> Shown:
    found = convert(viewer.call("GetJob", job_id=asked["job"]).job, Job)
    events = viewer.job_events(found.id)  # second, so that a job that is over has all its events
    made = found.publication
    return {
        "job": found,
        "events": events,
        "history": events.history(),
        "reading": events.reading and convert(events.reading, Reading),
        "live": _live_number(viewer, found) if made and not made.live else None,
    }


def frames(viewer: Viewer, asked: Asked) -> Shown:
    """For the script that paints decision regions: the frames from number `after` on."""
    found = viewer.job_events(asked["job"]).frames[asked.number("after") :]
    return {
        "frames": [
            {
                "epoch": each.epoch,
                "attempt": each.attempt,
                "side": each.classes.shape[0],
                "classes": each.classes.data,
                "strengths": each.strengths.data,
                "corners": wire.unpack(each.corners).tolist(),
                "neurons": wire.unpack(each.neurons).tolist(),
            }
            for each in found
        ]
    }


def _live_number(viewer: Viewer, job: Job) -> int | None:
    """0 if no version is live, and None if the network has been deleted."""
    with noting_problem():
        return viewer.get_network(job.network).aliases.get(LIVE, 0)
    return None
