"""Turning a background text into a row's own a few words at a time, to find what each word does."""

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
        self.steps = min(len(self.spellings), MOST_STEPS)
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

    def orders(self, paths: int) -> Indices:
        """(paths, words): the step that takes each word. Every second path reverses the one before it."""
        count = len(self.spellings)
        places = np.random.default_rng(0).permuted(np.tile(np.arange(count), (paths // 2, 1)), axis=1)
        forwards = places * self.steps // count
        return np.stack([forwards, self.steps - 1 - forwards], axis=1).reshape(paths, count)

    def bags_between(self, backgrounds: list[Int32s], orders: Indices) -> Bags:
        """For each path, its background's bag and then the bag after each step. The last is the text's own.

        A term arrives with the first phrase that holds it. The background's terms leave at an even pace,
        since a bag is scaled to a fixed length, and a first word alone would seem far stronger than it is.
        """
        own, paths = len(self._terms), np.arange(len(orders))[:, None]
        # Each path has a row of terms: the text's own, and then its background's, padded with -1.
        terms = np.full((len(orders), own + max(map(len, backgrounds))), -1, np.int32)
        terms[:, :own] = self._terms
        for row, background in zip(terms, backgrounds, strict=True):
            row[own : own + len(background)] = background
        first, last = np.zeros((2, *terms.shape), np.int8)
        first[:, :own] = last[:, :own] = self.steps
        arrivals = (1 + orders[:, self._phrase_words.T].max(axis=1)).astype(np.int8)[:, self._phrases]
        np.minimum.at(first.ravel(), (paths * terms.shape[1] + self._places).ravel(), arrivals.ravel())
        theirs = terms[:, own:]
        is_shared = np.isin(theirs, self._terms)
        first[np.nonzero(is_shared)[0], self._terms.searchsorted(theirs[is_shared])] = 0
        leaves = ~is_shared & (theirs >= 0)
        last[:, own:] = np.where(leaves, (leaves.cumsum(axis=1) + paths) % self.steps, -1)
        bag = np.arange(self.steps + 1, dtype=np.int8)[:, None]
        held = (first[:, None] <= bag) & (bag <= last[:, None])  # (paths, bags, terms)
        starts = np.append(0, np.count_nonzero(held, axis=2).cumsum())
        return Bags(starts, np.broadcast_to(terms[:, None], held.shape)[held], self._weights)
