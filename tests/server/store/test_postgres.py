"""A real PostgreSQL as hosts provide it: with extensions, several addresses and failovers."""

import re
import secrets
from contextlib import closing, suppress

import psycopg
import pytest

from neurond_server.common.errors import ServiceError
from neurond_server.store.postgres import Postgres
from nn_core import InputError
from support.backends import PASSWORD, free_ports


@pytest.fixture
def url(new_shared):
    return new_shared().database


@pytest.fixture
def superuser(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def role(superuser):
    """Made read-only, it disturbs no other test."""
    name = f"role_{secrets.token_hex(4)}"
    superuser.execute(f"CREATE ROLE {name} SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
    return name


def write(database):
    with database.write() as session:
        session.connection.exec_driver_sql("UPDATE overall SET dataset_hours = 1")


def read(database):
    with database.read() as session:
        return session.connection.exec_driver_sql("SELECT dataset_hours FROM overall").scalar_one()


def with_hosts(url, hosts):
    return re.sub(r"(?<=@)127.0.0.1:\d+", lambda real: hosts.format(real[0], *free_ports(1)), url)


@pytest.mark.parametrize("last", [read, write])
def test_writes_succeed_as_soon_as_a_read_only_spell_is_over(url, superuser, role, last):
    with closing(Postgres(url.replace("//neurond:", f"//{role}:"))) as database:
        superuser.execute(f"ALTER ROLE {role} SET default_transaction_read_only = on")
        superuser.execute(
            "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = %s", [role]
        )
        with pytest.raises(ServiceError):
            read(database)
        assert read(database) == 168
        with pytest.raises(ServiceError, match="read-only"):
            write(database)
        with suppress(ServiceError):
            last(database)
        superuser.execute(f"ALTER ROLE {role} RESET default_transaction_read_only")
        write(database)
        assert read(database) == 1


@pytest.mark.parametrize("hosts", ["127.0.0.1:{1},{0}", "{0},127.0.0.1:{1}", "{0},[::1]:{1}", "{0},{0},{0}"])
def test_any_of_several_hosts_may_be_the_one_that_answers(url, hosts):
    with closing(Postgres(with_hosts(url, hosts))) as database:
        write(database)
        assert read(database) == 1


def test_of_several_hosts_a_read_only_one_is_passed_over(url, superuser, role):
    superuser.execute(f"ALTER ROLE {role} SET default_transaction_read_only = on")
    Postgres(url).close()
    with pytest.raises(ServiceError, match="the database cannot be used"):
        Postgres(with_hosts(url.replace("//neurond:", f"//{role}:"), "{0},{0}"))


def test_a_wrong_list_of_hosts_is_refused(url):
    with pytest.raises(InputError, match="write postgresql://"):
        Postgres(with_hosts(url, "{0},127.0.0.1:port"))


def test_an_extensions_table_is_accepted(url, superuser):
    superuser.execute("CREATE TABLE spatial_ref_sys (); ALTER EXTENSION plpgsql ADD TABLE spatial_ref_sys")
    for _ in range(2):
        with closing(Postgres(url)) as database:
            assert read(database) == 168
