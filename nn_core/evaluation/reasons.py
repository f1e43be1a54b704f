"""Reasons for an answer: how far each column of a row moved it from the model's typical answer.

The effects are Shapley values, estimated along paths (Štrumbelj and Kononenko, 2014). A path starts at a
background row and takes on the explained row's columns one at a time. Each change in the answer goes to the
column that made it, so the effects add up to the answer less the background's weighted mean. Every
order of columns is also walked backwards, which shares the joint effect of two columns exactly. All rows take
the same paths.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.data.columns import UNNAMED, Categories, Column, Doubles, Kind, Label, Table, as_table, place
from nn_core.data.vocabulary import Vocabulary
from nn_core.errors import InputError, listed, quoted
from nn_core.evaluation.background import Background, background_of
from nn_core.evaluation.words import MOST_STEPS, Words
from nn_core.features.encoder import Encoded
from nn_core.features.terms import bags_from, joined_bags, terms_in
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.model.model import Model
from nn_core.model.outputs import NO_CLASS, Task, decide
from nn_core.resources import run_in_parallel

MOST_OUTPUTS = 100  # that are explained together
MOST_WORDS = 5  # that are given for a text
MOST_WORK = 200_000_000_000  # multiplications for one row, which take several seconds

_BACKGROUND_CELLS = 896  # rows times columns, within the bounds below
_LEAST_BACKGROUND, _MOST_BACKGROUND, _MOST_WITH_TEXT = 8, 160, 32
_BLOCK_CELLS = 1 << 19  # of the probes, and their outputs, that are held at once
# What it costs, in multiplications, to handle a cell of a probe, a row, and a text of a few hundred words.
_CELL_WORK, _ROW_WORK, _TEXT_WORK = 100, 10**7, 10**9


@dataclass(frozen=True)
class Reason:
    """How far one column moved an answer."""

    column: str
    value: Any  # the row's, as a Python value; None if it is missing
    effect: float
    words: dict[str, float]  # of a text: those with the largest parts of its effect, the largest first


@dataclass(frozen=True)
class Explanation:
    """One output of one row. `answer` is `typical`, plus the reasons' effects, plus `rest`."""

    output: Label  # a target's name, or the class whose probability this is
    answer: float
    typical: float
    reasons: list[Reason]  # the largest first
    rest: float  # the effects of all the other columns


def explain(
    model: Model, inputs: Any, reasons: int = 3, *, output: Label | None = None
) -> list[list[Explanation]]:
    """For each row, an explanation of each output that `Explainer.explain` chooses, or of `output` alone."""
    return Explainer(model).explain(as_table(inputs), reasons, output=output)


class _Paths(NamedTuple):
    """Paths 2i and 2i + 1 start at background row i, and take the columns in opposite orders."""

    background: Background
    answers: Doubles  # (background rows, outputs)
    orders: Indices  # (paths, columns): the column that each step takes
    steps: NDArray[np.unsignedinteger[Any]]  # (paths, slots): the step that takes each slot of an encoded row


class Explainer:
    """Explains one model's answers. Threads can share it."""

    def __init__(self, model: Model, sources: Mapping[str, str] | None = None) -> None:
        """`sources` names the original column of inputs that were derived from one, and so count as one."""
        self._model, encoder = model, model.encoder
        first, *others = encoder.features
        self._is_matrix = first.name == UNNAMED and first.kind is Kind.VECTOR and not others
        self._inputs: dict[str, list[str]] = {}  # by column
        if self._is_matrix:
            self.columns = [f"input_{index}" for index in range(first.width)]
            owners = [*range(first.width), *(encoder.scaling.with_missing if encoder.scaling else ())]
        else:
            for feature in encoder.features:
                source = (sources or {}).get(feature.name, feature.name) or "input_0"
                self._inputs.setdefault(source, []).append(feature.name)
            self.columns = list(self._inputs)
            indices = {name: index for index, names in enumerate(self._inputs.values()) for name in names}
            owners = [indices[name] for name in encoder.owners()]
        self._owners = np.array(owners)  # the column of each slot
        self._step_type = np.min_scalar_type(len(self.columns))
        most = _MOST_WITH_TEXT if encoder.terms else _MOST_BACKGROUND
        self._background_size = min(max(_BACKGROUND_CELLS // len(self.columns), _LEAST_BACKGROUND), most)

    @cached_property
    def work(self) -> int:
        """Roughly the most multiplications that one row takes."""
        model = self._model
        probes = 2 * self._background_size * (len(self.columns) + MOST_STEPS * len(model.encoder.terms))
        networks = sum(member.architecture.work for member in model.members)
        handling = _ROW_WORK + _TEXT_WORK * len(model.encoder.terms)
        return handling + probes * (networks + _CELL_WORK * (len(self._owners) + model.outputs))

    @property
    def kept_bytes(self) -> int:
        """About how much memory it will keep once it has explained a row."""
        model, slots = self._model, len(self._owners)
        terms = sum(float(each.shares.sum()) for each in model.encoder.terms.values())
        path = 8 * len(self.columns) + self._step_type.itemsize * slots
        return int(self._background_size * (4 * (slots + terms) + 8 * (model.outputs + 1) + 2 * path))

    def check(self, reasons: int, output: Label | None, *, classifying: bool = False) -> int:
        """Raise unless `explain` can take these. Returns how many outputs it will explain for each row."""
        if reasons < 1:
            raise InputError(f"must be 1 or more, not {reasons}", "reasons")
        if self.work > MOST_WORK:
            problem = f"with {len(self.columns):,} columns, this model is too large to explain"
            raise InputError(f"{problem}; train it on fewer, or with related ones as a vector", "reasons")
        fixed = self._fixed_outputs(output, classifying)
        if fixed and len(fixed) > MOST_OUTPUTS:
            problem = f"at most {MOST_OUTPUTS} outputs are explained at once, and there are {len(fixed):,}"
            raise InputError(f"{problem}; name one", "explain")
        return len(fixed) if fixed else 1

    def explain(
        self,
        table: Table,
        reasons: int,
        *,
        output: Label | None = None,
        picked: Indices | None = None,
        first_row: int = 0,
    ) -> list[list[Explanation]]:
        """For each row, its explanations, each with at most this many reasons.

        They are of `output` if it is given, or else of the class that was `picked` for the row. Failing
        those, they are of the positive one of two classes, the likeliest of more, or each target.
        """
        model, classifying = self._model, picked is not None
        self.check(reasons, output, classifying=classifying)
        table = model.encoder.bind(table)
        x, _, bags = model.encoder.encode(table, first_row)
        names, fixed = self._names(classifying), self._fixed_outputs(output, classifying)
        answers = self._scores(model.answer(x, first_row, None, bags), classifying)
        starts, weights = self._scores(self._paths.answers, classifying), self._paths.background.weights
        found: list[list[Explanation]] = [[] for _ in x]

        def explain_row(row: int) -> None:
            best = answers[row].argmax() if picked is None or picked[row] == NO_CLASS else picked[row]
            outputs = fixed or [int(best)]
            probe = partial(self._probe, outputs, classifying, first_row + row)
            own = self._beside_background(x[row], bags)
            effects = self._effects(own, probe, starts[:, outputs], answers[row, outputs])
            words: dict[int, tuple[list[str], Doubles]] = {}
            for index, (chosen, column_effects) in enumerate(zip(outputs, effects.T, strict=True)):
                ranking, given = np.argsort(-np.abs(column_effects), kind="stable"), []
                for column in ranking[:reasons].tolist():
                    if column not in words:
                        words[column] = self._word_effects(table, row, column, own, probe, len(outputs))
                    largest = _largest_words(words[column][0], words[column][1][:, index])
                    value, effect = self._value(table, row, column), float(column_effects[column])
                    given.append(Reason(self.columns[column], value, effect, largest))
                answer, typical = float(answers[row, chosen]), float((weights * starts[:, chosen]).sum())
                rest = float(column_effects[ranking[reasons:]].sum())
                found[row].append(Explanation(names[chosen], answer, typical, given, rest))

        run_in_parallel(explain_row, range(len(x)))
        return found

    def _names(self, classifying: bool) -> tuple[Label, ...]:
        model = self._model
        if classifying:
            return model.head.classes or tuple(range(max(model.outputs, 2)))
        return model.output_names

    def _scores(self, outputs: Doubles, classifying: bool) -> Doubles:
        """The values that `_names` names. In classifying, a lone output stands for two classes."""
        is_lone = classifying and self._model.outputs == 1
        return decide(outputs, self._model.head).probabilities if is_lone else outputs

    def _fixed_outputs(self, output: Label | None, classifying: bool) -> list[int] | None:
        """The outputs to explain, or None if each row has its own."""
        names = self._names(classifying)
        if output is not None:
            if (index := Vocabulary(names).find(output)) < 0:
                raise InputError(f"there is no {quoted(output)}; choose from {listed(names)}", "explain")
            return [index]
        if classifying:
            return None
        head = self._model.head
        if head.task is not Task.CLASSIFICATION or len(names) == 1:
            return list(range(len(names)))
        return [head.positive()] if len(names) == 2 else None

    @cached_property
    def _paths(self) -> _Paths:
        rng, count = np.random.default_rng(0), self._background_size
        background = background_of(self._model, count, rng)
        forwards = rng.permuted(np.tile(np.arange(len(self.columns)), (count, 1)), axis=1)
        orders = np.stack([forwards, forwards[:, ::-1]], axis=1).reshape(2 * count, -1)
        answers = self._model.answer(background.x, bags=background.bags)
        return _Paths(
            background, answers, orders, orders.argsort(axis=1).astype(self._step_type)[:, self._owners]
        )

    def _beside_background(self, x: Floats, bags: Bags) -> Encoded:
        """One encoded row, with bags that are the background's followed by its own."""
        if not (texts := len(self._model.encoder.terms)):
            return Encoded(x, {})
        background, x = self._paths.background.bags, x.copy()
        own = [terms_in(bags, bag) for bag in x[-texts:]]
        x[-texts:] = len(background.starts) - 1 + np.arange(texts)
        return Encoded(x, {}, joined_bags([background, bags_from(own, bags.weights)]))

    def _probe(self, outputs: list[int], classifying: bool, row: int, x: Floats, bags: Bags) -> Doubles:
        """The explained outputs for rows along the paths to `row`."""
        try:
            return self._scores(self._model.answer(x, bags=bags), classifying)[:, outputs]
        except InputError:  # which would name a row that the caller never sent
            raise InputError(f"{place(UNNAMED, row)} has values too large to explain; scale them") from None

    def _effects(
        self, row: Encoded, probe: Callable[[Floats, Bags], Doubles], starts: Doubles, answer: Doubles
    ) -> Doubles:
        """(columns, explained outputs). `starts` are the background's answers."""
        background, _, orders, steps = self._paths
        # A step to a value that the background row already has changes nothing, so it needs no probe.
        differs = np.zeros((len(starts), len(self.columns)), bool)
        rows, slots = np.nonzero(background.x != row.x)
        differs[rows, self._owners[slots]] = True
        path, step = np.nonzero(np.take_along_axis(differs.repeat(2, axis=0), orders, axis=1))
        after = np.tile(answer, (len(path), 1))  # which is right for the last step of each path
        inner = np.flatnonzero(path[:-1] == path[1:])
        height = max(1, _BLOCK_CELLS // (len(row.x) + self._model.outputs))
        for block in np.split(inner, range(height, len(inner), height)):
            taken = steps[path[block]] <= step[block, None].astype(self._step_type)
            after[block] = probe(np.where(taken, row.x, background.x[path[block] // 2]), row.bags)
        before = starts[path // 2]
        before[inner + 1] = after[inner]
        effects = np.zeros((len(self.columns), len(answer)))
        np.add.at(effects, orders[path, step], (after - before) * background.weights[path // 2, None])
        return effects / 2

    def _word_effects(
        self,
        table: Table,
        row: int,
        column: int,
        own: Encoded,
        probe: Callable[[Floats, Bags], Doubles],
        outputs: int,
    ) -> tuple[list[str], Doubles]:
        """A text's words, and their effects as (words, explained outputs). Other columns have no words.

        Each path's step for the column is cut into smaller ones, so the words share the effect of its terms.
        """
        name, known = self.columns[column], self._model.encoder.terms
        if name not in known or not isinstance(text := _cell(table[name], row), str):
            return [], np.empty((0, outputs))
        background, _, _, steps = self._paths
        place_in_row = list(known).index(name)
        slot, first = place_in_row - len(known), sum(map(len, list(known.values())[:place_in_row]))
        words = Words(known[name], text, terms_in(own.bags, own.x[slot]), first, own.bags.weights)
        effects = np.zeros((len(words.spellings), outputs))
        if not words.steps:
            return [], effects
        orders, size = words.orders(len(steps)), words.steps + 1
        # A probe holds its row, its outputs, and at most the terms of two texts.
        cells = size * (len(own.x) + self._model.outputs + 2 * int(np.diff(own.bags.starts).max()))
        height = max(1, _BLOCK_CELLS // cells)
        for paths in np.split(np.arange(len(steps)), range(height, len(steps), height)):
            starts, order = background.x[paths // 2], orders[paths]
            between = words.bags_between([terms_in(own.bags, bag) for bag in starts[:, slot]], order)
            x = np.where(steps[paths] <= steps[paths, slot, None], own.x, starts).repeat(size, axis=0)
            x[:, slot] = len(own.bags.starts) - 1 + np.arange(len(x))
            answers = probe(x, joined_bags([own.bags, between])).reshape(len(paths), size, outputs)
            changes = np.take_along_axis(np.diff(answers, axis=1), order[:, :, None], axis=1)
            sharing = np.array([np.bincount(each)[each] for each in order])  # words in each word's step
            effects += (changes * (background.weights[paths // 2, None] / sharing)[:, :, None]).sum(axis=0)
        return words.spellings, effects / 2

    def _value(self, table: Table, row: int, column: int) -> Any:
        """A column that became several inputs has a dict of their values."""
        if self._is_matrix:
            return _cell(np.asarray(table[UNNAMED][row]).reshape(-1), column)
        name = self.columns[column]
        values = {each: _cell(table[each], row) for each in self._inputs[name]}
        return values.popitem()[1] if self._inputs[name] in ([name], [UNNAMED]) else values


def _largest_words(words: list[str], effects: Doubles) -> dict[str, float]:
    largest = np.argsort(-np.abs(effects), kind="stable")[:MOST_WORDS]
    return {words[index]: float(effects[index]) for index in largest if effects[index]}


def _cell(column: Column, row: int) -> Any:
    if isinstance(column, Categories):
        return None if (code := column.codes[row]) < 0 else column.levels[code]
    cell = column[row]
    if np.all(cell != cell):
        return None
    return (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "Mm" else cell).tolist()
