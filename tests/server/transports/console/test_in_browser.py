"""The console in a real Chromium."""

import json
import os
import pty
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from neurond import Client
from support.samples import ENDLESS, TINY, as_csv, constant, customers
from support.servers import NEUROND, Daemon, clean_environment, wait_for

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
pytestmark = pytest.mark.slow

XOR = Path(__file__).parents[4] / "examples" / "xor.csv"
TABS = ["", "/report", "/try", "/drift", "/history", "/compare"]
HOSTILE = ['"><img src=x id=planted>', "</script><b id=planted>{{ 7*7 }}", "'\u202e<i id=planted>"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It asks for tokens, and a browser's requests may reach either of its processes."""
    with Daemon(tmp_path_factory.mktemp("console") / "home", "--processes", 2, closed=True) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def admin(server):
    with Client(server.address, home=server.home) as client:
        yield client


@pytest.fixture(scope="module")
def watched(admin):
    """A classifier with two versions, drifted traffic and outcomes."""
    for seed in range(2):
        admin.train("watched", customers(600, seed), target="churned", promote=True, **TINY)
    admin.set_log("watched", id_column="id", days=1)
    rows = [row | {"id": n, "age": row["age"] + 30} for n, row in enumerate(customers(1500, 2))]
    admin.classify("watched", rows)
    wait_for(lambda: admin.monitor("watched").rows and admin.record_outcomes("watched", rows).matched)
    return "watched"


@pytest.fixture
def visit(browser):
    """Opens a link in a new profile. The test fails if a script does, or if a request leaves the origin."""

    @contextmanager
    def visiting(link, width):
        page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
        page.set_default_timeout(60_000)
        origin = re.match("http://[^/]+/", link)[0]
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda said: is_fault(said) and faults.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        page.on("response", lambda reply: reply.status == 500 and faults.append(reply.url))
        page.goto(link)
        page.wait_for_selector(".page")
        yield page
        assert not faults and not page.context.cookies()
        page.close()

    with ExitStack() as stack:
        yield lambda link, width=1100: stack.enter_context(visiting(link, width))


def is_fault(message):
    """Chromium also logs each refusal from the server as an error."""
    return message.type == "error" and not message.text.startswith("Failed to load")


def go(page, path):
    page.evaluate("path => { document.querySelector('.page').remove(); location.hash = '#/' + path }", path)
    page.wait_for_selector(".page[data-section]")


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard cannot reach {target}")


def press(page, role, name, key="Enter"):
    tab_to(page, page.get_by_role(role, name=name).first)
    page.keyboard.press(key)


def run(*words, **environment):
    return subprocess.run(
        [*NEUROND, *words], env=clean_environment(**environment), capture_output=True, text=True
    )


def test_from_empty_to_trained_tried_promoted_and_rolled_back_by_keyboard(server, admin, visit, tmp_path):
    for network in admin.list_networks():
        admin.delete_network(network.name)
    rows = [row | {"zip": 10_000 + n % 5} for n, row in enumerate(customers())]
    (file := tmp_path / "My customers.csv").write_bytes(as_csv(rows))
    page = visit(run("console", NEUROND_HOME=str(server.home)).stdout.strip())
    # Playwright does not wait for its first such listener to take effect, and a key could overtake it.
    page.on("filechooser", lambda chooser: None)
    expect(page.locator("h1")).to_have_text("No networks yet")

    def choose_file():
        tab_to(page, page.locator("input[type=file]"))
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Space")
        chooser.value.set_files(file)

    press(page, "link", "Train on a file")
    choose_file()
    expect(page.locator("#go")).to_be_disabled()
    press(page, "checkbox", "Predict churned", "Space")
    expect(page.locator("#intent")).to_contain_text("churned, one of 2 classes, from 3 columns")
    press(page, "combobox", "Read zip as", "b")  # a boolean, which it cannot be
    expect(page.locator("#trouble")).to_contain_text("zip")
    expect(page.get_by_label("Read zip as")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#go")).to_be_enabled()
    press(page, "button", "Train")
    expect(page.locator(".notice")).to_contain_text("Version 1 went live")
    version = admin.get_version(name := "My-customers")
    assert {each.name: each.kind for each in version.columns}["zip"] == "category"
    assert version.lineage.file == file.name

    press(page, "link", "Try a row")
    tab_to(page, page.get_by_label("plan"))
    page.keyboard.type("pro")
    for age, label in (("20", "yes"), ("60", "no")):
        tab_to(page, page.get_by_label("age"))
        page.keyboard.press("Control+a"), page.keyboard.type(age + "\n")
        expect(page.locator(".reasons")).to_contain_text(f"age {age}")
        expect(page.locator("#label")).to_have_text(label)

    press(page, "link", "Retrain")
    choose_file()
    expect(page.get_by_label("Predict churned")).to_be_checked()
    tab_to(page, page.get_by_text("More settings"))
    page.keyboard.press("Enter")
    press(page, "checkbox", "Do not make it live", "Space")
    press(page, "button", "Train")
    press(page, "button", "Promote")
    page.keyboard.press("Enter")  # which declines
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert admin.get_network(name).aliases == {"live": 1}
    press(page, "button", "Promote")
    tab_to(page, page.get_by_label("Why"))
    page.keyboard.type("It looks right\n")
    expect(page.locator("#message")).to_have_text(f"{name}@2 is live.")
    assert "It looks right" in admin.history(name).moves[0].reason

    press(page, "link", name)
    press(page, "link", "History")
    expect(page.locator("#moves li")).to_have_count(2)
    press(page, "button", "Roll back")
    tab_to(page, page.locator("#confirm"))
    page.keyboard.press("Enter")
    expect(page.locator("#moves li").first).to_contain_text("rolled back to version 1")
    assert admin.get_network(name).aliases == {"live": 1}


def test_a_dropped_file_trains_a_plain_network_whose_regions_play(admin, visit):
    page = visit(admin.console_link())
    page.evaluate(
        """text => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], "gate.csv"));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        "a,b,y\n0,0,0\n0,1,1\n1,0,0\n1,1,0\n",  # no flip or turn of the picture looks the same
    )
    page.get_by_label("Predict y").check()
    page.get_by_label("Use a small plain network").check()
    page.click("#go")
    expect(page.locator(".player span")).to_have_text("epoch 400")
    is_blue = """dot => {
        const [place, canvas] = [dot.getBoundingClientRect(), document.querySelector("canvas")];
        const box = canvas.getBoundingClientRect(), scale = canvas.width / box.width;
        const at = [scale * (place.x - box.x), scale * (place.y - box.y)];
        const [red, , blue] = canvas.getContext("2d").getImageData(...at, 1, 1).data;
        return [dot.classList.contains("fill-hue0"), blue > red];
    }"""
    colours = page.eval_on_selector_all("plane-film circle", f"dots => dots.map({is_blue})")
    assert sorted(colours) == [[False, False], *[[True, True]] * 3]
    page.get_by_role("slider").press("Home")
    expect(page.locator(".player span")).to_have_text("epoch 1")


def test_after_a_refused_training_the_page_shows_the_layers_that_it_will_train(admin, visit, name):
    page = visit(admin.console_link())
    go(page, f"train?network={name}")
    page.set_input_files("input[type=file]", XOR)
    page.get_by_label("Predict y").check()
    page.get_by_label("Use a small plain network").check()
    page.get_by_label("Layers").fill("2,4:tanh,1:sigmoid")
    page.get_by_label("Learning rate").fill("0")
    page.click("#go")
    expect(page.locator("#message")).to_contain_text("must be a number above 0")
    assert page.get_by_label("Layers").is_disabled()  # since the network has been made
    expect(page.locator("#intent")).to_contain_text("2,4:tanh,1:sigmoid")
    page.get_by_label("Learning rate").fill("0.05")
    page.click("#go")
    expect(page.locator(".notice")).to_contain_text("Version 1 went live")


def test_a_running_job_is_followed_and_cancelled(admin, visit, name):
    admin.create_network(name, "2,3:tanh,1:sigmoid")
    job = admin.start_training(name, XOR, target="y", **ENDLESS)
    page = visit(admin.console_link())
    page.locator(".cards").get_by_role("link", name=name).click()
    expect(page.locator("h1")).to_contain_text(name)  # the page before has such a button too
    (button := page.get_by_role("button", name="Cancel")).focus()
    for part, attribute in (("#curve-loss polyline", "points"), ("plane-film input", "max")):
        before = page.locator(part).first.get_attribute(attribute)
        expect(page.locator(part).first).not_to_have_attribute(attribute, before)
    expect(button).to_be_focused()
    button.click()
    page.get_by_role("button", name="Stop training", exact=True).click()
    expect(page.locator("#standing")).to_contain_text("cancelled")
    assert job.status().state == "cancelled"


def test_drift_accuracy_and_comparisons_are_the_services(server, admin, watched, visit, tmp_path):
    page = visit(admin.console_link())
    page.get_by_role("link", name="age drifted").click()
    monitoring = admin.monitor(watched)
    expect(page.locator(".histogram").first).to_contain_text(monitoring.columns[0].change)
    expect(page.locator("#real-scores")).to_contain_text(
        f"{monitoring.accuracy.versions[0].scores.accuracy:.2%}"
    )
    expect(page.locator(".strips tr").first.locator(".moved")).not_to_have_count(0)

    (file := tmp_path / "new.csv").write_bytes(as_csv(customers(200, 5)))
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".caution")).to_contain_text("do not compare")
    page.set_input_files("input[type=file]", file)
    compared = admin.compare(f"{watched}@1", f"{watched}@2", file)
    expect(page.locator("#difference")).to_contain_text(f"log loss is {compared.first_loss:#.4g}")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("#confusion")).to_be_visible()
    page.set_input_files("input[type=file]", file)
    expect(page.locator("#importance")).to_be_visible()
    expect(page.locator("#accuracy")).to_have_text(f"{compared.second_scores.accuracy:.2%}")
    family = psutil.Process(server.process.pid)
    assert not [
        m for each in (family, *family.children()) for m in each.memory_maps() if "matplotlib" in m.path
    ]


def test_hostile_text_stays_text_and_fits_a_narrow_window(admin, visit, tmp_path):
    name, (first, second, third) = "n" * 100, HOSTILE
    rows = [
        {first: HOSTILE[n % 3], second: n % 7, third: HOSTILE[n % 2], "w" * 300: n % 3} for n in range(300)
    ]
    (file := tmp_path / "<u id=planted>.csv").write_bytes(as_csv(rows))
    admin.train(name, file, target=third, note=first, **TINY)
    page = visit(admin.console_link(), width=340)

    def check():
        assert not page.locator("#planted").count()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
        return page.locator("main").text_content()

    go(page, f"train?network={name}")
    page.set_input_files("input[type=file]", file)
    expect(page.locator("#go")).to_be_enabled()
    assert all(each in check() for each in (first, second, file.name))
    page.click("#go")  # the target's name has to reach the server exactly
    expect(page.locator(".notice")).to_be_visible()
    assert second in check()
    admin.classify(name, [row | {first: second} for row in rows * 4])
    wait_for(lambda: admin.monitor(name).drifted)
    for path in ["", "jobs", *(f"networks/{name}{tab}" for tab in TABS)]:
        go(page, path)
        if path.endswith("/try"):
            expect(page.locator(".reasons")).to_contain_text("planted")
        assert "planted" in check() or path in ("", "jobs")
    for path in (f"../../v1/networks/{name}/versions/1", "%2e%2e/%2e%2e/v1/jobs", f"networks/{first}"):
        go(page, "jobs")
        page.evaluate("path => location.hash = '#/' + path", path)
        expect(page.locator("h1")).to_have_text("This cannot be shown")
        check()


def test_signing_in_and_out_with_a_token_that_only_reads(server, admin, watched, visit, name):
    token = admin.create_token(name, role="read", networks=watched).secret
    with Client(server.address, token=token) as reader:
        link = reader.console_link()
    page = visit(link)
    assert page.url == f"{server.url}/#/"
    expect(page.locator("#viewer")).to_have_text(f"{name}, read only")
    expect(page.locator("#networks tbody tr")).to_have_count(1)
    for path in (f"networks/{watched}", f"networks/{watched}/compare", "train"):
        go(page, path)
        assert not page.locator("main button, main input[type=file]").count()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")

    page = visit(link)
    expect(page.locator("main .problem")).to_contain_text("has been used")
    page.keyboard.type("wrong\n")
    expect(page.locator("main .problem")).to_contain_text("is wrong")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Networks")
    page.reload()
    expect(page.locator("h1")).to_have_text("Networks")
    assert token not in json.dumps(page.context.storage_state()) + page.url + server.log
    assert link.partition("=")[2] not in server.log
    admin.revoke_token(name)
    wait_for(lambda: page.reload() and page.wait_for_selector("h1").text_content() == "Sign in")


def test_slow_then_disconnected_then_back_with_500_networks(tmp_path, visit):
    with Daemon(tmp_path / "home", "--processes", 1, closed=True) as server, ExitStack() as stack:
        client = stack.enter_context(Client(server.address, home=server.home))
        for number in range(499):
            client.create_network(f"net-{number:03}")
        client.predict(constant(client, "zebra", 1), [[0]])
        client.monitor("zebra")
        page = visit(client.console_link())
        rows = page.locator("#networks tbody tr")
        expect(rows).to_have_count(25)
        expect(rows.first).to_contain_text("zebra")
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".pager")).to_contain_text("Page 2 of 20")
        page.get_by_role("searchbox").press_sequentially("t-49", delay=150)
        expect(rows).to_have_count(9)
        expect(page.get_by_role("searchbox")).to_be_focused()

        held = []
        page.route("**/pages/jobs", lambda route: held.append(route))
        page.get_by_role("link", name="Jobs").click()
        expect(page.locator("main")).to_have_attribute("aria-busy", "true")
        wait_for(lambda: page.title() and held)  # Playwright runs handlers only during its own calls
        page.get_by_role("link", name="Train").click()  # which overtakes the slow page
        expect(page.locator("h1")).to_have_text("Train")
        held[0].continue_()
        page.unroute("**/pages/jobs")

        server.stop()
        expect(page.locator("h1")).to_have_text("Train")
        page.get_by_role("link", name="Networks").click()
        expect(page.locator("#offline")).to_contain_text("cannot be reached")
        same_port = "--http", server.url.removeprefix("http://")
        with Daemon(server.home, "--processes", 1, *same_port, closed=True):
            expect(page.locator("#serving")).to_have_text("1")
            expect(page.locator("#offline")).to_be_hidden()


def test_serve_gives_a_terminal_a_link_and_a_log_none(server, tmp_path, visit):
    assert "#code" not in server.log and "`neurond console`" in server.log
    assert "run `neurond serve`" in run("console", NEUROND_HOME=str(tmp_path)).stderr
    terminal, its_end = pty.openpty()
    command = [*NEUROND, "serve", "--home", tmp_path, "--listen", "127.0.0.1:0", "--processes", "1"]
    with (
        subprocess.Popen(command, stderr=its_end, env=clean_environment()) as process,
        os.fdopen(terminal) as lines,
    ):
        os.close(its_end)
        try:
            link = next(found[0] for line in lines if (found := re.search(r"http://\S+#code=\w+", line)))
            expect(visit(link).locator("h1")).to_have_text("No networks yet")
        finally:
            process.terminate()
            process.wait()


def test_the_browser_is_handed_its_link_in_a_private_file(server, browser, tmp_path):
    terminal, its_end = pty.openpty()
    variables = {"NEUROND_HOME": str(server.home), "XDG_CACHE_HOME": str(tmp_path), "BROWSER": "echo"}
    subprocess.run([*NEUROND, "console"], stdout=its_end, env=clean_environment(**variables), check=True)
    os.close(its_end)
    with os.fdopen(terminal) as lines:
        link, opened = next(lines).strip(), next(lines).strip()
    (file,) = tmp_path.rglob("*.html")
    assert "#code=" in link and opened == file.as_uri() and file.stat().st_mode & 0o777 == 0o600
    with browser.new_page() as page:
        page.goto(opened, wait_until="commit")
        expect(page.locator("#viewer")).to_have_text("admin")


def test_a_choice_made_during_an_outage_takes_effect_after_it(admin, visit, tmp_path):
    page = visit(admin.console_link())
    go(page, "train")
    (tmp_path / "empty.csv").touch()
    page.set_input_files("input[type=file]", tmp_path / "empty.csv")
    expect(page.locator("#message")).to_have_text("That file is empty.")
    page.set_input_files("input[type=file]", XOR)
    expect(page.locator("#kinds")).to_be_visible()
    page.route("**/train/columns", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_role("checkbox", name="Predict y").check()
    expect(page.locator("#message")).to_have_text("The server cannot be reached.")
    page.unroute("**/train/columns")
    expect(page.get_by_role("button", name="Train")).to_be_enabled()
    expect(page.locator("#message")).to_be_empty()


def test_the_owner_of_a_self_signed_server_gets_a_link_with_no_settings(tmp_path, browser):
    with Daemon(tmp_path / "home", "--self-signed", "localhost", closed=True) as server:
        environment = clean_environment(NEUROND_HOME=str(server.home))
        link = subprocess.check_output([*NEUROND, "console"], env=environment, text=True).strip()
        with browser.new_context(ignore_https_errors=True) as context:
            (page := context.new_page()).goto(link)
            expect(page.locator("#viewer")).to_have_text("admin")
