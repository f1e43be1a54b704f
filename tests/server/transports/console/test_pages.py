"""The console's pages and files over plain HTTP, and the parts that they are made of."""

import json
import random
import re
import urllib.error
import urllib.request
from contextlib import ExitStack
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup

from neurond import Client, InvalidInputError
from neurond.results import Progress
from neurond.results.messages import convert
from neurond.v1 import training_pb2
from neurond.v1.resources_pb2 import JobEvent
from neurond_server.transports.console import plots
from neurond_server.transports.console.job_events import JobEvents
from support.samples import TINY, constant, customers, line, rows_of, unique_name
from support.servers import wait_for
from support.web import connected, head

TABS = ["", "/try", "/drift", "/history", "/compare"]


def fetch(server, path, authorization="", method=None, body=None):
    headers = {"Authorization": authorization} if authorization else {}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(server.url + path, data, headers, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode(), response.headers


def page(server, path, **more):
    status, text, _ = fetch(server, f"/console/pages/{path}", **more)
    assert status == 200, text
    return BeautifulSoup(text, "html.parser")


def recent_calls(client, name):
    return next(each for each in client.list_traffic() if each.network == name).recent_calls


def test_the_shell_and_its_files_are_public_and_load_only_one_another(closed_server):
    status, text, headers = fetch(closed_server, "/")
    policies = " ".join(headers.get_all("content-security-policy"))
    assert status == 200 and "default-src 'none'" in policies and "unsafe" not in policies
    assert headers["referrer-policy"] == "no-referrer" and not headers["set-cookie"]
    files = re.findall(r'(?:href|src)="([^#"]+)"', text)
    assert len(files) >= 4 and {fetch(closed_server, f"/{each}")[0] for each in files} == {200}
    assert fetch(closed_server, "/console/files/..%2Fapp.py")[0] == 404
    assert {fetch(closed_server, f"/console/pages/{path}")[0] for path in ("", "train", "jobs")} == {401}


def test_pages_keep_to_the_viewers_networks(closed_server):
    ours, theirs = unique_name(), unique_name()
    with Client(closed_server.address, home=closed_server.home) as admin:
        constant(admin, ours, 1), constant(admin, theirs, 1)
        token = admin.create_token(ours, role="read", networks=ours).secret
        page(closed_server, "", authorization=f"Bearer {(closed_server.home / 'admin.token').read_text()}")
    session = json.loads(fetch(closed_server, "/console/session", f"Bearer {token}", "POST")[1])["session"]
    viewer = f"Bearer {session}"
    listed = page(closed_server, "", authorization=viewer).select("#networks .named a")
    assert [each.text for each in listed] == [ours]
    for tab in [*TABS, "/report"]:
        assert fetch(closed_server, f"/console/pages/networks/{theirs}{tab}", viewer)[0] == 403
    assert fetch(closed_server, "/console/session", viewer, "POST")[0] == 403
    assert fetch(closed_server, "/console/session", viewer, "DELETE")[0] == 200
    assert fetch(closed_server, "/console/pages/", viewer)[0] == 401
    assert token not in closed_server.log and session not in closed_server.log


def test_a_tried_row_gets_the_clients_answer_and_is_not_traffic(shared_server, remote, name):
    remote.train(name, line(), target="y", **TINY)
    form = {"version": "1", "0": "2.5", "1": "7"}
    shown = page(shared_server, f"networks/{name}/answer", body=form)
    assert not remote.monitor(name).rows
    expected = remote.predictions(name, [{"x": 2.5, "z": 7}], reasons=2)
    assert float(shown.select_one(".value").text) == pytest.approx(expected.values[0, 0], rel=1e-3)
    effects = [float(each.text.replace("\N{MINUS SIGN}", "-")) for each in shown.select(".reasons .n")]
    assert effects == pytest.approx([each.effect for each in expected.explanations[0][0].reasons], rel=1e-3)
    refused = page(shared_server, f"networks/{name}/answer", body=form | {"0": "many"})
    assert "'many'" in refused.select_one(".problem").text
    wait_for(lambda: recent_calls(remote, name))
    assert (recent_calls(remote, name).calls, recent_calls(remote, name).failed) == (1, 0)


def test_the_list_shows_errors_and_latency_and_flags_a_network_whose_calls_fail(shared_server, remote, name):
    def cells():
        row = page(shared_server, f"?find={name}").select_one(f"#network-{name}")
        return [row.select_one(each).text.strip() for each in (".errors", ".latency", ".health")]

    constant(remote, name, 1, inputs=2)
    assert cells() == ["\N{EN DASH}", "\N{EN DASH}", "idle"]
    for _ in range(5):
        remote.predict(name, [[1, 2]])
        with pytest.raises(InvalidInputError):
            remote.predict(name, [[1, 2, 3]])
    wait_for(lambda: recent_calls(remote, name).calls == 10)
    errors, latency, health = cells()
    assert (errors, health) == ("50.0%", "calls failing") and re.fullmatch(r"≤ [\d.]+ ms", latency)


@pytest.mark.slow
def test_a_network_is_not_blamed_for_the_job_of_a_deleted_namesake(shared_server, remote, name):
    def health():
        return page(shared_server, f"?find={name}").select_one(f"#network-{name} .health").text.strip()

    constant(remote, name, 1)
    with pytest.raises(InvalidInputError):
        remote.train(name, line(), target="absent")
    assert health() == "training failed"
    remote.delete_network(name)
    constant(remote, name, 1)
    assert health() == "idle"


def test_a_token_that_only_predicts_is_told_which_role_signs_in(closed_server):
    token = (closed_server.home / "predict.token").read_text()
    status, text, _ = fetch(closed_server, "/console/session", f"Bearer {token}", "POST")
    assert status == 403
    assert json.loads(text)["error"].endswith("has the role predict, and this needs the role read")


@pytest.mark.slow
def test_no_drift_is_not_claimed_from_a_few_rows(shared_server, remote, name):
    def all_say(words):
        remote.monitor(name)  # which saves the counts at once
        row = page(shared_server, f"?find={name}").select_one(f"#network-{name} .health")
        tabs = [page(shared_server, f"networks/{name}{tab}") for tab in ("", "/drift")]
        return all(words in each.text for each in (row, *tabs))

    rows = rows_of(line())
    remote.train(name, rows, target="y", **TINY)
    remote.predict(name, rows[:2])
    wait_for(lambda: all_say("too few rows to judge"))
    remote.predict(name, rows * 2)
    wait_for(lambda: all_say("no drift"))


@pytest.mark.parametrize("query", ["version=x", "version=99999999999", "hours=-1"])
def test_a_bad_parameter_is_named(shared_server, remote, name, query):
    status, text, _ = fetch(
        shared_server, f"/console/pages/networks/{constant(remote, name, 1)}/drift?{query}"
    )
    assert (status, json.loads(text)["field"]) == (400, query.partition("=")[0])


@pytest.mark.slow
def test_every_page_renders_for_every_kind_of_network(shared_server, remote, tmp_path):
    rows = [
        row
        | {"flag": n % 2 == 0, "day": f"2024-02-{n % 28 + 1:02}", "note": f"word{n % 50} and more {n} words"}
        for n, row in enumerate(customers())
    ]
    tagged = [row | {"tags": ["a", "b", "c"][: n % 3], "v": [n, -n], "id": n} for n, row in enumerate(rows)]
    makers = [
        lambda name: remote.create_network(name),
        lambda name: remote.create_network(name, "2,1"),
        lambda name: constant(remote, name, 3, inputs=2),
        lambda name: remote.train(name, tagged, target="plan", promote=False, **TINY),
        lambda name: remote.train(name, rows, target=["flag", "churned"], **TINY),
        lambda name: remote.train(name, line(), target=["y", "z"], **TINY),
        lambda name: remote.tune(name, line(), target="y", hidden=[4], trials=2),
        lambda name: [remote.create_network(name, "2,3:tanh,1"), remote.train(name, line(), target="y")],
        lambda name: [remote.train(name, rows, target="churned", **TINY), remote.threshold(name, recall=0.9)],
    ]
    for make in makers:
        make(name := unique_name())
        for version in remote.list_versions(name):
            form = page(shared_server, f"networks/{name}/try?version={version.number}").select_one(".fields")
            fields = {each["name"]: each.get("value", "") for each in form.select("input, textarea")}
            fields |= {
                each["name"]: each.option.get("value", each.option.text) for each in form.select("select")
            }
            answer = page(shared_server, f"networks/{name}/answer", body=fields)
            assert answer.select(".value") and not answer.select(".problem"), answer.text
        for tab in [*TABS, "/report"]:
            assert page(shared_server, f"networks/{name}{tab}").h1.text.startswith(name)
        for job in remote.list_jobs(name):
            assert "succeeded" in page(shared_server, f"jobs/{job.id}").text
    assert page(shared_server, f"?find={name}").select("#networks .named a")[0].text == name


def test_a_long_jobs_reports_are_thinned_evenly_however_they_arrive():
    chance = random.Random(0)
    events = [JobEvent(sequence=n, progress={"rows": n}) for n in range(1, 5001)]
    kept = JobEvents()
    while kept.sequence < len(events):
        kept = kept.followed_by(events[kept.sequence :][: chance.randint(0, 90)])
        rows = [each.rows for each in kept.reports]
        assert rows[:-1] == list(range(1, kept.sequence, kept.stride)) and len(rows) <= 400
    assert rows[-1] == 5000 and len(rows) > 200 and kept == JobEvents().followed_by(events)


@pytest.mark.parametrize(
    "losses", [[3, 2, 1], [0], [5, 5], [1e30, 1e-30], [1, float("nan"), 0.5], [1e-320, 0]]
)
def test_a_curve_stays_in_its_box_and_in_order(losses):
    history = [
        convert(training_pb2.Progress(epoch=n, rows=n, loss=loss, attempt=1), Progress)
        for n, loss in enumerate(losses, 1)
    ]
    (curve,) = plots.learning_curves(history)
    drawn = ElementTree.fromstring(curve.picture).find("polyline").get("points").split()
    xs, ys = zip(*(map(float, point.split(",")) for point in drawn), strict=True)
    assert len(xs) == sum(loss == loss for loss in losses)
    assert (
        list(xs) == sorted(xs) and list(ys) == sorted(ys) and max(xs) <= 331 and 0 <= ys[0] <= ys[-1] <= 205
    )


def test_forms_that_never_arrive_hold_up_no_other_page(shared_server):
    unfinished = head("POST", "/console/pages/train/columns", "Content-Length: 2", "Expect: 100-continue")
    with ExitStack() as stack:
        callers = [stack.enter_context(connected(shared_server, unfinished)) for _ in range(12)]
        for caller in callers:
            caller.settimeout(30)  # less than the server waits for a body
            assert caller.recv(100).startswith(b"HTTP/1.1 100")
        assert page(shared_server, "train").h1.text == "Train"


def test_a_rollback_goes_only_to_the_version_that_its_question_named(shared_server, remote, name):
    def button():
        return page(shared_server, f"networks/{name}/history").select_one("[data-post]")["data-post"]

    constant(remote, name, 1), remote.reset(name)
    stale = button()
    remote.reset(name)
    status, text, _ = fetch(shared_server, f"/v1/{stale}", body={})
    assert status == 409 and "would now go back to version 2, not 1" in text
    assert remote.get_network(name).aliases["live"] == 3
    assert fetch(shared_server, f"/v1/{button()}", body={})[0] == 200
    assert remote.get_network(name).aliases["live"] == 2


def test_a_remedy_suits_the_page_that_shows_it(shared_server, remote, web, name):
    remote.train(name, line(), target="y", **TINY)
    tried = page(shared_server, f"networks/{name}/answer", body={"version": "1", "0": "3,700"}).text
    assert "write it like 1234" in tried and "--" not in tried and "row 1" not in tried
    dataset = web.post("/v1/datasets", content="name\n Дмитрий\n Людмила \n".encode("cp1251")).json()[
        "dataset"
    ]
    read = page(shared_server, "train/columns", body={"dataset": dataset["id"]}).text
    assert "--encoding" in read and "under “How to read the file”" in read


def test_a_column_that_cannot_be_read_as_found_can_still_be_corrected(shared_server, web):
    def shown(**columns):
        choices = json.dumps({"target": ["y"], "columns": columns})
        return page(shared_server, "train/columns", body={"dataset": dataset["id"], "choices": choices})

    rows = "".join(f"{row + 0.5},{row / 4},{row % 7},{row % 2}\n" for row in range(40))
    dataset = web.post("/v1/datasets", content=f"it's odd,ratio,x,y\n{rows}inf,inf,1,1\n").json()["dataset"]
    stuck = shown()
    assert "choose “category” under “Read as”" in stuck.select_one(".problem").text
    assert len(stuck.select("[data-column]")) == 4 and stuck.select_one("#go").has_attr("disabled")
    corrected = shown(**{"it's odd": "category", "ratio": "ignored"})
    assert not corrected.select(".problem") and not corrected.select_one("#go").has_attr("disabled")
