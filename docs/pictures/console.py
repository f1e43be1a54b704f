"""Fills a new store with a few networks and a day of made-up traffic, and takes pictures of its console.

The `make` script runs it, as: python console.py STORE
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
from playwright.sync_api import sync_playwright

from neurond import Client
from neurond.protocol.server_records import running_servers

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
HOUR = 3600

random = np.random.default_rng(0)


def customers(count, older=0):
    plan, age = random.choice(["free", "pro", "team"], count), random.normal(40 + older, 11, count).round()
    tickets, spend = random.poisson(1.5, count), random.lognormal(3.5, 0.6, count).round(2)
    risk = 3 * (plan == "free") + 1.4 * tickets - (age - 40 - 2 * older) / 6 - spend / 20 - 2.5
    churned = np.where(risk + random.logistic(size=count) > 0, "yes", "no")
    return {"plan": plan, "age": age, "tickets": tickets, "spend": spend, "churned": churned}


def deliveries(count):
    distance, stops = random.gamma(3, 4, count).round(1), random.integers(1, 9, count)
    minutes = 8 + 2.1 * distance + 4 * stops + random.normal(0, 5, count)
    return {"distance_km": distance, "stops": stops, "minutes": minutes.round()}


def payments(count):
    amount, abroad = random.lognormal(4, 1, count).round(2), random.random(count) < 0.15
    fraud = np.log(amount) + 2 * abroad + random.logistic(0, 0.3, count) > 6.8
    return {"amount": amount, "abroad": abroad, "fraud": fraud}


def spiral(count=600):
    turn, arm = random.uniform(0.3, 5, count), random.integers(3, size=count)
    x, y = turn / 3 * [np.cos(turn + arm * 2.094), np.sin(turn + arm * 2.094)] + random.normal(
        0, 0.05, (2, count)
    )
    return {"x": x, "y": y, "arm": np.array(["north", "east", "west"])[arm]}


def fill(home):
    with Client(home=home) as client:
        for rows in (1500, 3000, 6000):
            client.train("churn", customers(rows), target="churned", promote=True)
        for rows in (1000, 4000):
            client.train("delivery-time", deliveries(rows), target="minutes", promote=True)
        client.train("fraud", payments(5000), target="fraud")
        client.train("penguins", PENGUINS, target="species")
        client.set_log("churn", id_column="id", days=30)
    now = time.time()
    for back in range(23, -1, -1):
        busy = 1.15 + np.sin((23 - back) / 24 * 2 * np.pi - 2)
        clock = Mock(wraps=time, time=Mock(return_value=now - back * HOUR))
        with patch("neurond_server.prediction.watching.watcher.time", clock), Client(home=home) as client:
            rows = customers(count := int(900 * busy), older=9 if back < 7 else 0)
            rows["id"] = np.arange(count) + 10_000 * back
            client.classify("churn", rows)
            client.record_outcomes("churn", rows)
            client.classify("fraud", payments(int(2500 * busy * random.uniform(0.8, 1.2))))
            client.predict("delivery-time", deliveries(int(300 + 700 * (busy - 1) ** 2)))


def photograph(home):
    with Client(running_servers(home)[0].address, home=home) as client, sync_playwright() as playwright:
        for name, rows in (("churn", customers), ("delivery-time", deliveries), ("fraud", payments)):
            for _ in range(300):
                client.predict(name, rows(1))
        job = client.start_tuning("delivery-time", deliveries(20_000), target="minutes", time_limit=40)
        next(each for each in job if each.fraction > 0.35)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 560}, device_scale_factor=1.5)
        page.goto(client.console_link())
        page.wait_for_selector("#networks")
        page.screenshot(path="console.png")
        job.cancel()

        client.create_network("spiral", "2,8:silu,8:silu,3:softmax")
        done = client.train("spiral", spiral(), target="arm", epochs=120, learning_rate=0.01, report_epochs=1)
        page.set_viewport_size({"width": 1000, "height": 1200})
        page.goto(f"{page.url}jobs/{done.job_id}")
        page.get_by_text("epoch 120").wait_for()
        top = page.locator("#learning").bounding_box()["y"] - 20
        page.screenshot(path="learning.png", clip={"x": 0, "y": top, "width": 1000, "height": 730})


if __name__ == "__main__":
    home = Path(sys.argv[1])
    fill(home)
    command = [sys.executable, "-m", "neurond", "serve", "--home", home, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not running_servers(home) and server.poll() is None:
                time.sleep(0.1)
            photograph(home)
        finally:
            server.terminate()
