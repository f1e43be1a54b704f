import json
import os
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from nn_core import ModelFileError, create, load, save, train
from nn_core.model import file as modelfile
from support.core import blobs, same_weights


@pytest.fixture(params=["model.safetensors", "model.json"])
def path(request, tmp_path):
    return tmp_path / request.param


def edited(model, folder, change):
    """A JSON model file that was changed by hand, and has no checksum."""
    fields = json.loads(modelfile.dump(model, readable=True))
    del fields["checksum"]
    change(fields)
    (folder / "edited.json").write_text(json.dumps(fields))
    return folder / "edited.json"


def test_a_round_trip_is_exact(trained, path):
    model, table = trained
    model = replace(model, notes={"by": "Zoë", "code": 2**62 + 1})
    save(model, path)
    copy = load(path)
    assert np.array_equal(copy.predict(table), model.predict(table))
    assert modelfile.dump(copy, readable=True) == modelfile.dump(model, readable=True)
    assert same_weights(copy, model) and copy.notes == model.notes
    assert repr(copy.head.classes) == repr(model.head.classes)


def test_a_loaded_model_trains_on_as_the_original_does(models, path):
    model = models["plain"][0]
    save(model, path)
    assert same_weights(*(train(*blobs(), model=each, epochs=1).model for each in (model, load(path))))


def test_every_kind_of_float_survives(path):
    values = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32).view(np.float32)
    values = [*values[np.isfinite(values)], -0.0, 1e-45, 7.038531e-26]  # the last is harmed by rounding twice
    model = create(f"{len(values)},1", weights=[([values], [0])])
    save(model, path)
    assert same_weights(load(path), model)


def test_a_truncated_file_is_refused(models, path):
    save(models["regression"][0], path)
    whole = path.read_bytes().rstrip()
    for length in {*range(12), *range(0, len(whole), len(whole) // 40), len(whole) - 1}:
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError):
            load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(models, path):
    model, rng = models["classification"][0], np.random.default_rng(0)
    save(model, path)
    whole = path.read_bytes()
    for place in [*rng.integers(2000, size=100), *rng.integers(len(whole), size=100)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            copy = load(path)
        except ModelFileError:
            continue
        assert modelfile.dump(copy, readable=True) == modelfile.dump(model, readable=True)


def test_a_newer_format_says_to_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(modelfile, "FORMAT_VERSION", modelfile.FORMAT_VERSION + 1)
        save(create("1,1"), path)
    with pytest.raises(ModelFileError, match="upgrade"):
        load(path)


@pytest.mark.parametrize(
    "content",
    [b"a,b\n1,2\n", b"[]", b"{}", b"[" * 10**5, safetensors.numpy.save({"w": np.ones(2)})],
    ids=range(5),
)
def test_a_foreign_file_is_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(ModelFileError):
        load(path)


def test_weights_can_be_edited_by_hand(tmp_path):
    path = edited(create("2,1"), tmp_path, lambda f: f["arrays"]["member1.weights1"].update(values=[[2, 3]]))
    assert load(path).predict([[1, 10]]).item() == 32


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f["arrays"]["member1.biases2"].update(values=[0, 0]),
        lambda f: f["arrays"]["member1.biases2"].update(values=[1e39]),
        lambda f: f["arrays"]["member1.biases2"].update(values=[None]),
        lambda f: f["arrays"]["member1.biases2"].update(type="object"),
        lambda f: f["arrays"].pop("member2.gates"),
        lambda f: f["model"].update(members=[]),
        lambda f: f["model"].update(blend=[1.0] * 9),
        lambda f: f["model"]["head"].update(centres=[]),
        lambda f: f["model"]["head"].pop("task"),
        lambda f: f["model"]["encoder"]["features"].pop(),
        lambda f: f["model"]["encoder"]["features"][1]["levels"].append("extra"),
        lambda f: f["model"]["members"][0]["embeddings"][0].update(column=999),
    ],
)
def test_parts_that_do_not_fit_are_refused(models, tmp_path, change):
    with pytest.raises(ModelFileError):
        load(edited(models["regression"][0], tmp_path, change))


def test_a_full_disk_leaves_the_earlier_file_whole(path, monkeypatch):
    def fail_after_a_little(descriptor):
        os.ftruncate(descriptor, 4)
        raise OSError("No space left on device")

    save(first := create("2,1"), path)
    monkeypatch.setattr(os, "fsync", fail_after_a_little)
    with pytest.raises(OSError, match="No space"):
        save(create("2,1", seed=1), path)
    assert same_weights(load(path), first) and list(path.parent.iterdir()) == [path]


def test_a_temperature_is_stored_and_divides_the_logits(models, tmp_path):
    model, table = models["classification"]
    alone = replace(model, members=model.members[:1], blend=(1.0,), temperatures=(2.0,))
    save(alone, tmp_path / "model")
    halved = alone.members[0].copy()
    for name in list(halved.arrays)[-2:]:  # the last layer's weights and biases
        halved.arrays[name] /= 2
    expected = replace(alone, members=(halved,), temperatures=()).predict(table)
    np.testing.assert_allclose(load(tmp_path / "model").predict(table), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("temperatures", [0.0]),
        ("temperatures", [1.0, 1.0]),
        ("member_kinds", ["forest"]),
        ("member_kinds", ["mlp"] * 2),
    ],
)
def test_members_that_are_described_wrongly_are_refused(models, tmp_path, key, value):
    model, path = models["classification"][0], tmp_path / "model.json"
    alone = replace(model, members=model.members[:1], blend=(1.0,), temperatures=(1.0,))
    fields = json.loads(modelfile.dump(alone, readable=True))
    del fields["checksum"]
    path.write_text(json.dumps(fields))
    assert load(path).temperatures == (1.0,)
    fields["model"][key] = value
    path.write_text(json.dumps(fields))
    with pytest.raises(ModelFileError):
        load(path)


def test_saving_keeps_a_files_permissions_and_follows_a_link(path):
    save(create("2,1"), path)
    path.chmod(0o600)
    (link := path.with_stem("link")).symlink_to(path)
    save(second := create("2,1", seed=1), link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and same_weights(load(path), second)
