"""The table of permissions, and patterns of names."""

import random
from fnmatch import fnmatchcase
from itertools import product

import pytest

from neurond.v1 import service_pb2
from neurond.v1.data_pb2 import Table
from neurond_server.common.patterns import NamePattern
from neurond_server.service.permissions import RULES
from neurond_server.transports.grpc.reflection import REFLECTION
from neurond_server.transports.open_inference import SERVICE
from nn_core import InputError

SERVICES = service_pb2.DESCRIPTOR.services_by_name["NetworkService"], SERVICE, REFLECTION
METHODS = {method.name: method for service in SERVICES for method in service.methods}


def text_fields(message, path="", seen=()):
    """The path and the descriptor of every string in a message, however deep."""
    for field in message.fields:
        if field.type == field.TYPE_STRING:
            yield path + field.name, field
        elif field.message_type and field.message_type not in seen:
            yield from text_fields(field.message_type, f"{path}{field.name}.", (*seen, message))


def test_every_rpc_has_a_rule():
    assert RULES.keys() == METHODS.keys() | {"GetSchema"}  # which only HTTP has


def test_the_rules_name_every_field_that_holds_a_network_a_job_or_a_dataset():
    for name, method in METHODS.items():
        rule, fields = RULES[name], dict(text_fields(method.input_type))
        assert {*rule.networks, *rule.jobs, *rule.datasets} <= fields.keys(), name
        for path, field in fields.items():
            assert field.name not in ("network", "model_name") or path in rule.networks, (name, path)
            assert field.name != "job_id" or path in rule.jobs, (name, path)
            if field.containing_type == Table.DESCRIPTOR:
                assert path in rule.datasets + rule.networks, (name, path)


def test_patterns_match_as_the_shell_does_and_cover_what_they_match():
    chance = random.Random(0)
    names = ["".join(letters) for size in range(1, 6) for letters in product("aA.z", repeat=size)]

    def term():
        start, end = (chance.choice(["", "a", "A", "a.", "aa"]) for _ in range(2))
        return chance.choice([f"{start}*{end}", f"a{end}"])

    matched = {}
    for _ in range(40):
        terms = [term() for _ in range(chance.randint(1, 2))]
        pattern = NamePattern(",".join(terms))
        matched[pattern] = set(filter(pattern.matches, names))
        assert matched[pattern] == {name for name in names if any(fnmatchcase(name, t) for t in terms)}
    for wide, narrow in product(matched, repeat=2):
        assert wide.covers(narrow) == (matched[wide] >= matched[narrow]), (wide.text, narrow.text)


@pytest.mark.parametrize(
    "text", ["", "a,", "a b", "*a*", "a?", "[a]", "a@1", "-*", "é*", "a\nb", ",".join(map(str, range(21)))]
)
def test_a_bad_pattern_is_refused(text):
    with pytest.raises(InputError, match="is not a pattern"):
        NamePattern(text)
