"""The model file: a JSON description and named arrays, as safetensors or as readable JSON."""

import hashlib
import json
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from nn_core.errors import InputError, ModelFileError
from nn_core.features.encoder import Encoder
from nn_core.features.statistics import Statistics
from nn_core.model.members import MEMBER_TYPES, Member
from nn_core.model.model import Model
from nn_core.model.outputs import OutputHead
from nn_core.model.profile import DataProfile
from nn_core.model.writing import write_durably
from nn_core.networks.architecture import Architecture
from nn_core.networks.initializers import Initialiser
from nn_core.networks.network import Network
from nn_core.networks.optimizer_state import OptimizerState

FORMAT_VERSION = 2

_KEY = "neurond"
_TYPES = ("float32", "float64")
_Arrays = dict[str, NDArray[Any]]


class _Optimizer(msgspec.Struct):
    name: str
    first_mass: float
    second_mass: float


class _Description(msgspec.Struct, omit_defaults=True):
    members: list[Architecture]
    encoder: Encoder
    head: OutputHead
    blend: tuple[float, ...] = ()
    initialiser: Initialiser | None = None
    untouched: bool = False
    optimizer: _Optimizer | None = None
    notes: dict[str, Any] = {}
    folds: int = 0
    member_kinds: tuple[str, ...] = ()  # format 1 has none, and holds only MLPs
    temperatures: tuple[float, ...] = ()  # format 1 has none: they are folded into the last layers
    statistics: Statistics | None = None
    profile: DataProfile | None = None


class _JsonArray(msgspec.Struct):
    type: str
    values: list[Any]


class _Envelope(msgspec.Struct, omit_defaults=True):
    format_version: int
    checksum: str = ""
    model: dict[str, Any] = {}
    arrays: dict[str, _JsonArray] = {}  # only in the JSON form


def save(model: Model, path: str | Path) -> None:
    """Write a model file, as JSON if its name ends in .json. A failure leaves an earlier file whole."""
    write_durably(Path(path), dump(model, readable=Path(path).suffix.lower() == ".json"))


def dump(model: Model, *, readable: bool = False) -> bytes:
    description, arrays = _take_apart(model)
    envelope = msgspec.json.encode(_Envelope(FORMAT_VERSION, _checksum(description, arrays), description))
    if not readable:
        return safetensors.numpy.save(arrays, {_KEY: envelope.decode()})
    opening = msgspec.json.format(envelope).decode().removesuffix("\n}")
    entries = ",\n".join(f'    "{name}": {_readable(array)}' for name, array in arrays.items())
    return f'{opening},\n  "arrays": {{\n{entries}\n  }}\n}}\n'.encode()


def load(path: str | Path | bytes) -> Model:
    """Read a model file of either form, or its bytes, checking all of it. Nothing is ever unpickled."""
    try:
        envelope, arrays = _read(path if isinstance(path, bytes) else Path(path))
        return _put_together(envelope.model, arrays)
    except ModelFileError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        RecursionError,
        safetensors.SafetensorError,
    ) as error:
        problem = "this is not a whole neurond model file"
        raise ModelFileError(f"{problem} ({str(error)[:200]}); save or copy it again") from error


def _read(source: Path | bytes) -> tuple[_Envelope, _Arrays]:
    with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        opening = file.read(8)
    readable = b"\0" not in opening  # safetensors opens with the 64-bit length of its header
    if readable:
        envelope = _open_envelope(source if isinstance(source, bytes) else source.read_bytes())
        with np.errstate(over="ignore"):
            arrays = {name: np.array(each.values, _type(each.type)) for name, each in envelope.arrays.items()}
    elif isinstance(source, bytes):
        arrays = safetensors.numpy.load(source)
        header = json.loads(source[8 : 8 + int.from_bytes(opening, "little")])
        envelope = _open_envelope(header["__metadata__"][_KEY].encode())
    else:
        with safetensors.safe_open(source, "numpy") as tensors:
            envelope = _open_envelope((tensors.metadata() or {})[_KEY].encode())
            arrays = {name: tensors.get_tensor(name) for name in tensors.offset_keys()}
    if (envelope.checksum or not readable) and envelope.checksum != _checksum(envelope.model, arrays):
        remedy = (
            "if you edited it on purpose, delete its checksum line" if readable else "save or copy it again"
        )
        raise ModelFileError(f"the model file does not match its checksum, so it has been altered; {remedy}")
    for name, array in arrays.items():
        if not np.isfinite(array.astype(_type(array.dtype.name), copy=False)).all():
            raise ModelFileError(f"the model file's array {name[:60]!r} holds a value that is not finite")
    return envelope, arrays


def _open_envelope(text: bytes) -> _Envelope:
    fields = msgspec.json.decode(text)
    if fields["format_version"] > FORMAT_VERSION:
        found = f"the model file has format {fields['format_version']}"
        raise ModelFileError(f"{found}, and this release reads up to {FORMAT_VERSION}; upgrade neurond")
    return msgspec.convert(fields, _Envelope)


def _type(name: str) -> str:
    if name not in _TYPES:
        raise InputError(f"an array has the type {name}")
    return name


def _checksum(description: dict[str, Any], arrays: _Arrays) -> str:
    """Covers the content and not its spelling, so reformatting the JSON does no harm."""
    shapes = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([description, shapes], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _readable(array: NDArray[Any]) -> str:
    digits = array.astype(str)  # the fewest that identify each value
    # JSON is read through float64, and rounding twice can land on a neighbouring float32.
    for index in np.argwhere(digits.astype(np.float64).astype(array.dtype) != array):
        digits[tuple(index)] = repr(float(array[tuple(index)]))

    def nested(part: NDArray[Any]) -> str:
        return (
            f"[{', '.join(part)}]"
            if part.ndim == 1
            else "[\n      " + ",\n      ".join(map(nested, part)) + "]"
        )

    return f'{{"type": "{array.dtype.name}", "values": {nested(digits)}}}'


def _networks(model: Model) -> Iterator[tuple[str, Member]]:
    """Everything that is shaped like a network, with the prefix of its arrays' names."""
    for number, member in enumerate(model.members, 1):
        yield f"member{number}.", member
    if model.optimizer:
        for prefix, moments in (
            ("first", model.optimizer.first_moments),
            ("second", model.optimizer.second_moments),
        ):
            mirror = Network(model.architecture)
            mirror.parameters[:] = moments
            yield f"{prefix}_moments.", mirror


def _take_apart(model: Model) -> tuple[dict[str, Any], _Arrays]:
    arrays: _Arrays = {
        prefix + name: array
        for prefix, network in _networks(model)
        for name, array in network.by_neuron().items()
    }

    def set_aside(array: NDArray[Any]) -> str:
        arrays[name := f"array{len(arrays)}"] = np.ascontiguousarray(array)
        return name

    state = model.optimizer
    description = _Description(
        members=[member.architecture for member in model.members],
        encoder=model.encoder,
        head=model.head,
        blend=model.blend,
        initialiser=model.initialiser,
        untouched=model.untouched,
        optimizer=_Optimizer(state.name, state.first_mass, state.second_mass) if state else None,
        notes=dict(model.notes),
        folds=model.folds,
        member_kinds=tuple(member.kind for member in model.members),
        temperatures=model.temperatures,
        statistics=model.statistics,
        profile=model.profile,
    )
    return msgspec.json.decode(msgspec.json.encode(description, enc_hook=set_aside)), arrays


def _put_together(fields: dict[str, Any], arrays: _Arrays) -> Model:
    found = msgspec.convert(fields, _Description, dec_hook=lambda _, name: arrays[name])

    def arrays_of(prefix: str) -> _Arrays:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    kinds = found.member_kinds or (Network.kind,) * len(found.members)
    members = tuple(
        MEMBER_TYPES[kind].of(architecture, arrays_of(f"member{number}."))
        for number, (kind, architecture) in enumerate(zip(kinds, found.members, strict=True), 1)
    )
    optimizer = None
    if state := found.optimizer:
        first, second = (
            Network.of(found.members[0], arrays_of(f"{which}_moments.")).parameters
            for which in ("first", "second")
        )
        optimizer = OptimizerState(state.name, first, second, state.first_mass, state.second_mass)
    return Model(
        found.encoder,
        members,
        found.head,
        found.blend,
        found.initialiser,
        found.untouched,
        optimizer,
        found.notes,
        found.folds,
        found.temperatures,
        statistics=found.statistics,
        profile=found.profile,
    )
