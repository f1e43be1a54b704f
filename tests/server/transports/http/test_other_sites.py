"""Another site's page can neither call the server nor read from it, even with --no-token."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.samples import constant
from support.web import client_of


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:8080"}, 200),  # a mapped port, or a tunnel
        ({"host": "[::1]"}, 200),
        ({"sec-fetch-site": "none"}, 200),
        ({"sec-fetch-site": "same-origin", "origin": "https://ml.example.com"}, 200),  # behind a proxy
        ({"origin": "http://ml.example.com", "x-forwarded-host": "ml.example.com"}, 200),
        ({"origin": "http://localhost:8080", "host": "localhost:8080"}, 200),
        ({"origin": "http://localhost:8081", "host": "localhost:8080"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        (
            {"host": "rebound.example.com", "sec-fetch-site": "same-origin", "x-forwarded-host": "localhost"},
            403,
        ),
        ({"host": "127.0.0.1.example.com"}, 403),
        ({"host": "0.0.0.0"}, 403),
    ],
)
def test_what_a_browser_says_decides(web, headers, status):
    for path in ("/v1/networks", "/v2", "/openapi.json"):
        response = web.get(path, headers=headers)
        assert response.status_code == status
        assert response.headers["x-content-type-options"] == "nosniff"
        assert not any(name.startswith("access-control") for name in response.headers)


def test_with_tokens_a_proxy_may_pass_on_any_host(closed_server):
    with client_of(closed_server, (closed_server.home / "admin.token").read_text()) as web:
        own = {"host": "ml.example.com", "origin": "http://ml.example.com"}
        assert web.get("/v1/networks", headers=own).status_code == 200
        assert web.get("/v1/networks", headers=own | {"origin": "http://example.com"}).status_code == 403


class _BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><body>")

    def log_message(self, *_):
        pass


@pytest.fixture
def other_port():
    with ThreadingHTTPServer(("127.0.0.1", 0), _BlankPage) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


ATTEMPTS = """async ([url, name]) => {
  const tried = (promise) => promise.then((value) => value, () => "failed");
  const loads = (tag, fields) => new Promise((resolve) => {
    const element = Object.assign(document.createElement(tag), fields);
    element.onload = () => resolve("loaded");
    element.onerror = () => resolve("failed");
    document.body.append(element);
  });
  const create = {method: "POST", body: JSON.stringify({name: name + "-made"})};
  await tried(fetch(url + "/v1/networks", {...create, mode: "no-cors"}));
  await tried(fetch(`${url}/v1/networks/${name}`, {method: "DELETE"}));
  navigator.sendBeacon(`${url}/v1/networks/${name}/reset`);
  await loads("iframe", {src: url + "/v1/networks", name: "shown"});
  document.body.insertAdjacentHTML("beforeend",
    `<form method=post enctype=text/plain target=shown action="${url}/v1/networks/${name}/reset"></form>`);
  await new Promise((resolve) => {
    document.querySelector("iframe").onload = resolve;
    document.forms[0].submit();
  });
  await loads("script", {src: url + "/v1/networks"});
  return tried(fetch(url + "/v1/networks?page_size=1000").then((response) => response.text()));
}"""


@pytest.mark.slow
def test_in_a_real_browser(browser, shared_server, remote, other_port, name):
    def changes():
        return [each.name for each in remote.list_networks() if each.name.startswith(name)], len(
            remote.list_versions(name)
        )

    constant(remote, name, 1)
    url, page = shared_server.url, browser.new_page()
    for site in (f"http://localhost:{other_port}", f"http://127.0.0.1:{other_port}"):
        page.goto(site)
        assert page.evaluate(ATTEMPTS, [url, name]) == "failed"
        with page.expect_navigation() as followed:
            page.evaluate("(url) => location = url", url + "/v1/store/backup")
        assert followed.value.status == 403

    # A page stays open while its name comes to mean this server. Chromium takes *.localhost for loopback.
    rebound = url.replace("127.0.0.1", "rebound.localhost")
    page.route(rebound + "/page", lambda route: route.fulfill(content_type="text/html", body="<body>"))
    page.goto(rebound + "/page")
    assert "NOT_ALLOWED" in page.evaluate(ATTEMPTS, [rebound, name])
    assert changes() == ([name], 1)

    # The same script works from the server's own origin, so the refusals above were the guard's.
    page.route(url + "/page", lambda route: route.fulfill(content_type="text/html", body="<body>"))
    page.goto(url + "/page")
    assert f"{name}-made" in page.evaluate(ATTEMPTS, [url, name])
    page.close()
