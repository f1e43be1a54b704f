"""Text, from choosing its columns to the model file."""

import json
import re
import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nn_core
from nn_core import ModelFileError
from nn_core.data.columns import Categories, as_table
from nn_core.evaluation.evaluate import evaluate_batches
from nn_core.evaluation.probing import reliance
from nn_core.features.encoder import Encoder
from nn_core.features.kinds.text import TextFeature
from nn_core.features.rows import RowEncoder
from nn_core.features.selection import choose_features
from nn_core.features.terms import LEAST_ROWS, Terms
from nn_core.kernels.terms import LONGEST_TEXT
from nn_core.model.file import dump
from nn_core.tuning import tune
from support.core import BRIEF, reviews

LANGUAGES = {
    "latin": {},
    "cyrillic": {"letters": "абвгдежзиклмнопр"},
    "devanagari": {"letters": "कखगचजटडतदनपमािीु"},
    "chinese": {"letters": "".join(map(chr, range(0x4E00, 0x4F00))), "gap": ""},
    "thai": {"letters": "กขคงจชดตทนบปมยรลวสหอาเแโ", "gap": ""},
    "tags": {"gap": "|"},
}


@pytest.fixture(scope="module")
def model():
    texts, praised = reviews(600)
    texts[7] += " Zbigniew zz 555-0199 𐐷"
    return nn_core.train({"review": texts, "noise": np.cos(np.arange(600))}, praised, **BRIEF).model


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_table_of_only_text_is_learned_in_any_script(language):
    (texts, praised), (later, truth) = (reviews(800, seed, **LANGUAGES[language]) for seed in (0, 1))
    trained = nn_core.train({"review": texts}, praised, members=2).model
    assert nn_core.evaluate(trained, {"review": later}, truth).accuracy > 0.95


def test_korean_words_of_two_syllables_are_words():
    words = ["만족", "추천", "별로", "환불", "고장", "실망", "제품", "배송", "포장", "가격"]
    texts = [" ".join(each) for each in np.random.default_rng(0).choice(words, (200, 4))]
    assert [each.kind for each in choose_features(as_table({"tags": texts}))[0]] == ["text"]


def test_a_misspelt_level_is_answered_by_its_words():
    rng = np.random.default_rng(0)
    trades = [f"{trade} {unit}" for trade in reviews(20, words=1)[0] for unit in ("north", "south", "east")]
    senior, trade = rng.random(900) < 0.5, rng.choice(trades, 900)
    titles = np.char.add(np.where(senior, "Senior ", "Junior "), trade)
    trained = nn_core.train({"title": titles}, 50.0 + 30 * senior + rng.normal(size=900), members=2).model
    assert trained.encoder.features[0].kind == "category"
    low, high = trained.predict({"title": ["juniorr baker", "SENIOR  bakker"]})[:, 0]
    assert high - low > 10


def test_text_that_says_nothing_does_little_harm():
    def table(seed):
        x = np.random.default_rng(seed).normal(size=(1000, 3))
        return {"a": x[:, 0], "b": x[:, 1], "note": reviews(1000, seed + 5)[0]}, x[:, 0] * x[:, 1] + x[
            :, 2
        ] / 2

    (inputs, y), (later, truth) = table(0), table(1)
    read, unread = (
        nn_core.evaluate(nn_core.train({name: inputs[name] for name in names}, y).model, later, truth)
        for names in (["a", "b", "note"], ["a", "b"])
    )
    assert read.rmse < 1.03 * unread.rmse


IDS = {
    "uuid": lambda rng, row: str(uuid.UUID(bytes=rng.bytes(16))),
    "hex": lambda rng, row: rng.bytes(6).hex(),
    "prefixed": lambda rng, row: f"ORDER-{rng.choice(['USA', 'EUR', 'GBR'])}-{row:06}",
    "spaced": lambda rng, row: f"Customer number {row}",
    "mail": lambda rng, row: f"user{row}@example.com",
    "letters": lambda rng, row: "".join(rng.choice(list("ABCDEFGHJKLMNPQRSTUVWXYZ"), 8)),
    "plate": lambda rng, row: f"{''.join(rng.choice(list('ABCDEFGH'), 2))} {row}",
    "chinese": lambda rng, row: f"订单编号{row}",
}


@pytest.mark.parametrize("rows", [40, 5000])
@pytest.mark.parametrize("style", IDS)
def test_ids_are_left_out(style, rows):
    rng = np.random.default_rng(0)
    features, ignored = choose_features(as_table({"key": [IDS[style](rng, row) for row in range(rows)]}))
    assert not features and ignored["key"].startswith("an id")


def test_what_the_caller_asks_for_comes_first_and_common_levels_need_no_terms():
    texts = reviews(60)[0]
    table = as_table({"free": texts * 2, "kept": texts * 2, "asked": ["a b", "b c"] * 60})
    features, _ = choose_features(table, forced={"kept", "asked"}, texts={"asked"})
    features += choose_features(as_table({"common": texts * 30}))[0]
    found = [(each.kind, bool(each.terms)) for each in features]
    assert found == [("category", True), ("category", False), ("text", True), ("category", False)]


def test_long_texts_are_never_kept_whole_even_if_they_recur():
    (feature,), _ = choose_features(as_table({"ticket": reviews(60, words=15)[0] * 2}))
    assert feature.kind == "text" and not feature.known_values


def terms_of(text):
    """The terms of a text of ASCII and Chinese, by regular expressions."""
    text = " ".join(text.lower().split())
    words = re.findall(r"[a-z0-9]+|\S", text)
    runs = re.findall(r"(?=(.\S.))", f" {text} ") + re.findall(r"(?=(.\S\S.))", f" {text} ")
    return {*((word,) for word in words), *zip(["", *words], words, strict=False), *runs}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.text("abAB1 \n,好吃", max_size=14), min_size=1, max_size=6).filter(
        lambda t: "".join(t).strip()
    )
)
def test_texts_share_the_terms_that_their_spellings_do(texts):
    column = Categories.of(texts * LEAST_ROWS)
    x, _, bags = Encoder.fit([TextFeature("t", terms=Terms.fit(column))], {"t": column}).encode({"t": column})
    found = [bags.terms[bags.starts[bag] : bags.starts[bag + 1]] for bag in x[: len(texts), 0].astype(int)]
    for one, bag in zip(texts, found, strict=True):
        assert len(bag) == len(terms_of(one))
        for other, other_bag in zip(texts, found, strict=True):
            assert len(np.intersect1d(bag, other_bag)) == len(terms_of(one) & terms_of(other))


def test_a_row_gets_the_same_bits_alone_in_a_batch_or_joined_with_others(model):
    texts = [*reviews(5, 3)[0], None, "", "\ud800 \0", 17, "a" * 50_000]
    together, encoder = model.predict({"review": texts, "noise": np.zeros(len(texts))}), model.encoder
    rows = [RowEncoder(encoder).encode([{"review": text, "noise": 0.0}]) for text in texts]
    joined = encoder.joined(rows)
    assert np.array_equal(together, np.vstack([model.answer(row.x, bags=row.bags) for row in rows]))
    assert np.array_equal(together, model.answer(joined.x, bags=joined.bags))


def test_case_spacing_width_and_what_lies_past_the_limit_do_not_matter(model):
    text = reviews(1, 3)[0][0]
    wide = "".join(chr(ord(each) + 0xFEE0) if each != " " else "\u3000" for each in text)
    same = [text, f"\t{text.upper().replace(' ', '  ')}\n", wide, text.ljust(LONGEST_TEXT) + "more"]
    answers = model.predict({"review": [*same, "other"], "noise": np.zeros(5)})
    assert (answers[:4] == answers[0]).all() and (answers[4] != answers[0]).all()


def test_the_file_holds_no_word_and_cannot_confirm_a_rare_one(model):
    file, terms = dump(model, readable=True).decode().lower(), model.encoder.terms["review"]
    assert not any(word in file for word in ["zbigniew", "555-0199", *reviews(600)[0][0].split()])
    assert ord("𐐷") not in terms.characters
    assert not np.isin(Terms.fit(Categories.of(["zz", "0199"] * LEAST_ROWS)).keys, terms.keys).any()


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_saved_model_answers_as_before(model, name, tmp_path):
    nn_core.save(model, tmp_path / name)
    rows = {"review": reviews(20, 3)[0], "noise": np.zeros(20)}
    assert np.array_equal(nn_core.load(tmp_path / name).predict(rows), model.predict(rows))


def test_a_file_whose_terms_do_not_fit_its_networks_is_refused(model, tmp_path):
    file = json.loads(dump(model, readable=True))
    del file["checksum"]
    for part in ("keys", "weights"):
        file["arrays"][file["model"]["encoder"]["features"][0]["terms"][part]]["values"].append(5.0)
    (tmp_path / "model.json").write_text(json.dumps(file))
    with pytest.raises(ModelFileError, match="do not fit"):
        nn_core.load(tmp_path / "model.json")


def test_importance_shuffles_texts_across_batches(model):
    batches = [
        (as_table({"review": texts, "noise": np.ones(100)}), as_table(praised))
        for texts, praised in (reviews(100, seed) for seed in (1, 2, 3))
    ]
    rises = dict(evaluate_batches(model, batches, importance=True).importance)
    assert rises["review"] > 0.2 and rises["noise"] == 0


def test_a_warm_start_goes_on_with_the_same_terms(model):
    texts, praised = reviews(600, 4)
    table = {"review": texts, "noise": np.zeros(600)}
    further = nn_core.train(table, ~praised, model=model, epochs=30).model
    assert further.encoder is model.encoder
    assert nn_core.evaluate(further, table, ~praised).accuracy > 0.8


def test_amounts_with_text_have_links_quantiles_and_a_trend():
    (texts, praised), days = reviews(400), np.arange(400)
    table = {"review": texts, "day": np.datetime64("2024-01-01") + days}
    y = np.exp(2 * praised + days / 400 + np.random.default_rng(0).normal(size=400) / 4)
    trained = nn_core.train(table, y, members=2, epochs=20).model
    medians = trained.predict_quantiles(table, [0.5])[:, 0, 0]
    assert medians[praised].mean() > 3 * medians[~praised].mean()


def test_a_blank_column_of_text_is_known_to_matter(model):
    x, _, bags = model.encoder.encode(as_table({"review": [""] * 50, "noise": np.cos(np.arange(50))}))
    assert reliance(model, x, ["review"], bags) > 0.5


def test_a_search_varies_the_choices_for_text_unless_they_are_given():
    texts, praised = reviews(150)
    result = tune({"review": texts}, praised, trials=7, epochs=1, hidden=[8], text_dropout=0.25)
    tried = [trial.settings for trial in result.progress.leaderboard.best if trial.settings]
    assert tried and all("text_width" in each and "text_dropout" not in each for each in tried)
