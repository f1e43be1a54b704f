"""Finding a token's caller, with a database that answers and with one that does not."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from neurond.protocol.server_options import ServerOptions
from neurond_server.common.errors import Reason, ServiceError
from neurond_server.service import access
from neurond_server.service.access import Keyring, OwnTokens, new_secret
from neurond_server.store import Store


@pytest.fixture
def store(tmp_path):
    yield (store := Store.from_options(ServerOptions(home=tmp_path)))
    store.close()


def refusal(keyring, header):
    with pytest.raises(ServiceError) as caught:
        keyring.identify(header)
    return caught.value


def test_strangers_do_not_queue_behind_a_silent_database(store, monkeypatch):
    def silent(read=store.read):
        asked.set(), answered.wait(60)
        return read()

    keyring, asked, answered = Keyring(store, OwnTokens("a", "p")), threading.Event(), threading.Event()
    monkeypatch.setattr(access, "_STALE_SECONDS", 0.05)
    monkeypatch.setattr(store, "read", silent)
    with ThreadPoolExecutor() as pool:
        pool.submit(keyring.refresh), asked.wait(60)
        assert refusal(keyring, f"Bearer {new_secret()}").reason is Reason.UNAVAILABLE
        assert keyring.identify("Bearer p").name == "predict"
        answered.set()
    assert refusal(keyring, f"Bearer {new_secret()}").reason is Reason.NO_TOKEN


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ("a", "must have the form"),
        ("Bearer", "needs a token"),
        ("", "needs a token"),
        ("Bearer b", "is wrong"),
    ],
)
def test_a_refusal_says_what_is_amiss(store, header, problem):
    assert problem in str(refusal(Keyring(store, OwnTokens("a", "p")), header))
