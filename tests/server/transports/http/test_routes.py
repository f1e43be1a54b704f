"""The RPCs other than predictions, through the table of routes."""

import time

import httpx
import pytest

from neurond_server.transports.http.routes import ROUTES, SERVICE
from support.operations import endless_job
from support.samples import BITS, OR, TINY, as_csv, constant, customers, unique_name
from support.servers import Daemon, wait_for
from support.web import client_of, connected, events_in, head, ok, refusal

TABLE = as_csv(customers())


def test_every_rpc_has_one_route():
    expected = {*SERVICE.methods_by_name, "GetSchema"} - {"PredictStream"}  # a file takes that by itself
    assert sorted(route.rpc for route in ROUTES) == sorted(expected)


def test_a_monitor_may_check_health_with_head(web):
    assert [web.head(f"/v2/health/{check}").status_code for check in ("live", "ready")] == [200, 200]


def test_a_file_is_trained_on_and_its_events_can_be_rejoined(web, remote, name):
    query = TINY | {"target": "churned", "columns": "age=category", "note": "a & b", "balance_classes": ""}
    started = web.post(f"/v1/networks/{name}/train", params=query, content=TABLE)
    assert started.status_code == 202
    path = started.headers["location"] + "/events"
    events = list(events_in(web.get(path).iter_lines()))
    assert [each["id"] for each in events] == [str(number + 1) for number in range(len(events))]
    assert events[-1]["data"]["event"]["finished"] == ok(web.get(started.headers["location"]))["job"]
    assert list(events_in(web.get(path, headers={"last-event-id": "1"}).iter_lines())) == events[1:]
    assert web.get(path, headers={"last-event-id": events[-1]["id"]}).status_code == 204
    version = remote.get_version(name)
    assert {each.name: each.kind for each in version.columns}["age"] == "category"
    assert (version.lineage.note, version.training.overrides["balance_classes"]) == ("a & b", True)


def test_a_failed_job_is_a_status_if_waited_for_and_else_the_last_event(web, name):
    dataset = ok(web.post("/v1/datasets", content=TABLE))["dataset"]["id"]
    path, body = (
        f"/v1/networks/{name}/train",
        {"inputs": {"dataset": dataset}, "settings": {"target": ["gone"]}},
    )
    waited = web.post(path + "?wait", json=body)
    assert refusal(waited) == (400, "INVALID_INPUT", "target")
    streamed = web.post(
        path, json={"dataset": dataset, "target": "gone"}, headers={"accept": "text/event-stream"}
    )
    first, *_, last = events_in(streamed.iter_lines())
    assert first["data"].keys() == {"job_id"} and last == {"event": "error", "data": waited.json()}


def test_a_job_outlives_its_watcher_and_can_be_cancelled(web, remote, name, shared_server):
    job = endless_job(remote, name)
    with web.stream("GET", f"/v1/jobs/{job.id}/events") as response:
        next(each for each in events_in(response.iter_lines()) if "progress" in each["data"]["event"])
    ended = wait_for(
        lambda: [
            each
            for each in shared_server.events("call")
            if each.get("job") == job.id and each["method"] == "WatchJob"
        ]
    )
    assert ended[0]["code"] == "CANCELLED"
    assert ok(web.post(f"/v1/jobs/{job.id}/cancel"))["job"]["id"] == job.id
    *_, last = events_in(web.get(f"/v1/jobs/{job.id}/events").iter_lines())
    assert last["data"]["event"]["finished"]["state"] == "JOB_STATE_CANCELLED"


def test_saving_loading_promoting_and_rolling_back(web, remote, name, tmp_path):
    def answer(reference=name):
        return ok(web.post(f"/v1/networks/{reference}/predict", json=[[0]]))["version"]

    path, source = f"/v1/networks/{name}", constant(remote, unique_name(), 5)
    remote.save(source, tmp_path / "model")
    file = web.get(f"/v1/networks/{source}/save").content
    assert file == (tmp_path / "model").read_bytes()
    ok(web.post(path + "/load", content=file))
    readable = web.get(f"/v1/networks/{source}/save?json").content
    ok(web.post(path + "/load?alias=canary", content=readable, headers={"content-type": "application/json"}))
    assert (answer(), answer(f"{name}@canary")) == (1, 2)
    assert ok(web.post(path + "/versions/canary/promote"))["network"]["aliases"]["live"] == answer() == 2
    assert refusal(web.delete(path + "/versions/2"))[:2] == (409, "IN_USE")
    ok(web.post(path + "/rollback", json={"note": "slow"}))
    assert answer() == 1 and ok(web.get(path + "/history?page_size=1"))["moves"][0]["reason"] == "slow"
    assert refusal(web.post(path + "/load", content=file[:-1])) == (400, "BAD_MODEL_FILE", "chunk")
    assert [each["number"] for each in ok(web.get(path + "/versions"))["versions"]] == [2, 1]
    assert ok(web.delete(path)) == {} and refusal(web.get(path + "/save"))[:2] == (404, "NOT_FOUND")


def test_a_plain_network_learns_from_rows_or_a_file(web, name):
    ok(web.post("/v1/networks", json={"name": name, "layers": "2,1:sigmoid", "seed": 2**60}))
    assert refusal(web.post("/v1/networks", json={"name": name}))[:2] == (409, "ALREADY_EXISTS")
    learned = ok(web.post(f"/v1/networks/{name}/learn", json={"rows": BITS, "targets": {"rows": OR}}))
    assert (learned["rows"], len(learned["predictions"]["rows"])) == ("4", 4)
    learned = ok(web.post(f"/v1/networks/{name}/learn?target=y", content="a,b,y\n0,1,1\n"))
    assert learned["publication"]["version"]["number"] == 2


def test_a_files_options_reach_the_reader_and_outcomes_join_by_long_ids(
    web, remote, classifier, name, tmp_path
):
    path, rows = f"/v1/networks/{name}", customers(20)
    ok(web.post(path + "/load", content=web.get(f"/v1/networks/{classifier}/save").content))
    scores = ok(
        web.post(path + "/evaluate?encoding=utf-16-le", content=as_csv(rows).decode().encode("utf-16-le"))
    )
    assert scores["scores"]["log_loss"] == remote.evaluate(name, rows).log_loss
    ok(web.put(path + "/log", json={"id_column": "id", "days": 1}))
    ok(web.post(path + "/classify", json=[rows[0] | {"id": each} for each in (7, 2**60, 2**60 + 1)]))
    outcomes = f"id,churned\n7,no\n{2**60 + 1},yes\n"
    assert refusal(web.post(path + "/outcomes?encoding=morse", content=outcomes))[2] == "encoding"
    assert ok(web.post(path + "/outcomes", content=outcomes))["matched"] == "2"
    log = web.get(path + "/log").text
    assert str(2**60 + 1) in log and str(2**60) not in log


@pytest.mark.parametrize("framing", ["Content-Length: 99999999", "Transfer-Encoding: chunked"])
def test_an_upload_that_breaks_off_is_not_kept(web, shared_server, framing, name):
    def broken():
        return [each for each in shared_server.events("call") if each.get("network") == name]

    before, body = ok(web.get("/v1/datasets?page_size=1000")), TABLE * 300
    body = b"%x\r\n%s\r\n" % (len(body), body) if "chunked" in framing else body
    with connected(
        shared_server,
        head("POST", f"/v1/networks/{name}/train?target=churned", framing, "Content-Type: text/csv"),
        body,
    ):
        time.sleep(0.05)
    assert wait_for(broken)[0]["code"] == "CANCELLED"
    assert ok(web.get("/v1/datasets?page_size=1000")) == before
    assert web.get(f"/v1/networks/{name}").status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "expected", "remedy"),
    [
        ("GET", "/v1/nothing", None, (404, "NOT_FOUND", ""), "/openapi.json"),
        ("DELETE", "/v1/networks/a/", None, (404, "NOT_FOUND", ""), "the last slash"),
        ("GET", "/v1/jobs?state=running", None, (400, "INVALID_INPUT", "state"), "the fields are "),
        ("POST", "/v1/networks/a/train?ignore=a", {}, (400, "INVALID_INPUT", "ignore"), "/openapi.json"),
        ("POST", "/v1/networks/a/train?waits", {}, (400, "INVALID_INPUT", "waits"), "mean wait?"),
        ("POST", "/v1/networks/a/train", {"wait": True}, (400, "INVALID_INPUT", "wait"), "in the query"),
        (
            "POST",
            "/v1/networks/a/predict?dateorder=dmy",
            [],
            (400, "INVALID_INPUT", "dateorder"),
            "date_order?",
        ),
        ("GET", "/v1/networks/a/train", None, (405, "INVALID_INPUT", ""), "takes POST"),
        ("GET", "/v1/networks?page_size=1_0", None, (400, "INVALID_INPUT", "page_size"), "whole number"),
        ("GET", "/v1/networks?pagesize=1", None, (400, "INVALID_INPUT", "pagesize"), "mean page_size?"),
        ("GET", "/v1/networks?page_size=1&page_size=2", None, (400, "INVALID_INPUT", "page_size"), "once"),
        ("GET", "/v1/networks?page_token=%ff", None, (400, "INVALID_INPUT", ""), "UTF-8"),
        ("DELETE", "/v1/networks/a/versions/live", None, (400, "INVALID_INPUT", "version"), "whole number"),
        ("POST", "/v1/networks/a/train?columns=a", {}, (400, "INVALID_INPUT", "columns"), "KEY=VALUE"),
        ("POST", "/v1/networks/a/train", {"settings": 1}, (400, "INVALID_INPUT", "settings"), "an object"),
        ("POST", "/v1/networks/a/train", {"hidden": ["x"]}, (400, "INVALID_INPUT", "hidden"), "each item"),
        ("POST", "/v1/networks/a/rollback", [1], (400, "INVALID_INPUT", ""), "an object"),
    ],
)
def test_a_mistake_gets_its_remedy(web, method, path, body, expected, remedy):
    response = web.request(method, path, json=body)
    assert refusal(response) == expected and remedy in response.json()["error"]


@pytest.mark.slow
def test_a_backup_restores_and_one_that_fails_midway_is_broken_off(tmp_path):
    with Daemon(tmp_path / "a") as a, Daemon(tmp_path / "b") as b, client_of(a) as old, client_of(b) as new:
        for name, size in (("large", 600), ("small", 1)):
            ok(old.post("/v1/networks", json={"name": name, "layers": f"600,{size}"}))
            ok(old.post(f"/v1/networks/{name}/reset"))
        ok(new.post("/v1/store/restore", content=old.get("/v1/store/backup").content))
        assert new.get("/v1/networks/large/save").content == old.get("/v1/networks/large/save").content
        largest = max((a.home / "blobs").iterdir(), key=lambda path: path.stat().st_size)
        largest.chmod(0o600)
        largest.write_bytes(largest.read_bytes()[:-1] + b"?")
        assert "large@1" in old.post("/v1/store/check").text
        with pytest.raises((httpx.TransportError, httpx.HTTPStatusError)):
            old.get("/v1/store/backup").raise_for_status()
