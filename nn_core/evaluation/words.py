"""Turning a background text into a row's own a few words at a time, to find what each word does."""

from collections.abc import Iterator

import numpy as np

from nn_core.features.terms import Terms, bags_of
from nn_core.kernels.layout import Bags, Floats, Indices
from nn_core.kernels.terms import RUNS, Int32s

MOST_STEPS = 32  # a text with more words takes several in a step, and they share its change

_LONGEST_PHRASE = max(RUNS)  # the words that one term can span, where each character is a word


class Words:
    """The distinct words of one text, and the terms that each run of them brings."""

    def __init__(self, known: Terms, text: str, terms: Int32s, first: int, weights: Floats) -> None:
        """`terms` are the text's own. They are numbered from `first`, as in a row's bags."""
        spans, indices = known.word_spans(text), dict[str, int]()
        self.spellings: list[str] = []
        words = []
        for start, end in spans:
            words.append(indices.setdefault(text[start:end].casefold(), len(indices)))
            if len(indices) > len(self.spellings):
                self.spellings.append(text[start:end])
        phrases = {
            text[spans[start][0] : spans[end - 1][1]]: (words[start:end] * _LONGEST_PHRASE)[:_LONGEST_PHRASE]
            for start in range(len(spans))
            for end in range(start + 1, min(start + _LONGEST_PHRASE, len(spans)) + 1)
        }
        bags = bags_of([(known, list(phrases))], weights)
        self._terms, self._weights = np.sort(terms), weights
        self._phrase_words = np.array(list(phrases.values()), np.int64)
        # Each term that a phrase brings is a pair of entries here: the phrase, and the term's place.
        is_own = np.isin(bags.terms + first, terms)
        self._phrases = np.repeat(np.arange(len(phrases)), np.diff(bags.starts))[is_own]
        self._places = np.searchsorted(self._terms, bags.terms[is_own] + first)

    def orders(self, paths: int) -> Iterator[Indices]:
        """For each path, the step that takes each word. Every second path reverses the one before it."""
        rng, count = np.random.default_rng(0), len(self.spellings)
        steps = min(count, MOST_STEPS)
        for _ in range(paths // 2 if count else 0):
            yield (forwards := rng.permutation(count) * steps // count)
            yield steps - 1 - forwards

    def bags_between(self, background: Int32s, word_steps: Indices) -> Bags:
        """The background's bag, then the bag after each step. The last is the text's own.

        A term arrives with the first phrase that holds it. The background's terms leave at an even pace,
        since a bag is scaled to a fixed length, and a first word alone would seem far stronger than it is.
        """
        steps = int(word_steps.max()) + 1
        arrivals = np.full(len(self._terms), steps)
        np.minimum.at(arrivals, self._places, 1 + word_steps[self._phrase_words].max(axis=1)[self._phrases])
        terms = np.union1d(background, self._terms)
        first, last = np.zeros(len(terms), np.int64), np.arange(len(terms)) % steps
        own = np.searchsorted(terms, self._terms)
        first[own], last[own] = arrivals, steps
        first[np.searchsorted(terms, background)] = 0
        bag = np.arange(steps + 1)[:, None]
        held = (first <= bag) & (bag <= last)
        return Bags(np.append(0, held.sum(axis=1).cumsum()), terms[np.nonzero(held)[1]], self._weights)
