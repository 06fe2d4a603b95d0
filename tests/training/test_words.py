"""`--text` in any script, and what it says of a text whose words it does not know."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearvote
import oracle
from nearvote.commands.predict import TablePrediction
from nearvote.model.features.term_counts import count_terms
from nearvote.model.features.words import words_of
from nearvote.options import PredictOptions
from nearvote_client import InvalidInputError

LANGUAGES = {
    "English": (" ", "card lost stolen blocked", "loan rate repay debt", "please help my the today"),
    "Chinese": ("", "卡片 丢失 被盗 冻结", "贷款 利率 还款 债务", "请 帮助 我的 今天 谢谢"),
    "Thai": ("", "บัตร หาย ขโมย ระงับ", "เงินกู้ ดอกเบี้ย ชำระ หนี้", "กรุณา ช่วย ฉัน วันนี้ ขอบคุณ"),
    "Hindi, told apart by vowel signs": (" ", "काम दिन बाल मेल", "कमी दान बोल माल", "कृपया मदद मेरा आज धन्यवाद"),
}


def messages(language, rows=200, seed=0):
    joint, *topics, fillers = LANGUAGES[language]
    chance = np.random.default_rng(seed)
    codes = chance.integers(2, size=rows)
    texts = [
        joint.join(chance.permutation([*chance.choice(topics[code].split(), 3), *chance.choice(fillers.split(), 3)]))
        for code in codes
    ]
    return pl.DataFrame({"message": texts, "y": np.array(["cards", "loans"])[codes]})


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_table_of_messages_alone_trains_in_any_script(fit, language):
    _, summary = fit(messages(language), test=messages(language, seed=1))
    assert summary["columns"][0]["role"] == "text"
    assert summary["test"]["accuracy"] > 0.95


def test_addresses_are_no_prose(fit):
    table = pl.DataFrame({"home": [f"{n} High Street, New York" for n in range(40)], "y": ["a", "b"] * 20})
    with pytest.raises(InvalidInputError, match="no column to learn from"):
        fit(table)


def test_a_text_of_unknown_words_is_flagged_and_seen_by_drift(train):
    wordless = pl.DataFrame({"message": ["ok", "hmm", "?!"], "y": "cards"})
    model, result = train(pl.concat([messages("English"), wordless]))
    answer = model.predict([["Ваша карта заблокирована, перейдите по ссылке today"], ["xkqj vbnm"], ["my card lost"]])
    assert answer.unseen == {0: ["message"], 1: ["message"]}
    assert answer.needs_review[:2].all()
    [written] = TablePrediction(pl.DataFrame({"message": ["xkqj", "my card"]}), PredictOptions(model=result["out"]))
    assert written["unseen"].to_list() == ["message", None]
    drifts = [
        nearvote.evaluate(messages(each, 400, seed=1), model=result["out"])["drift"] for each in ("English", "Thai")
    ]
    assert drifts[0]["message"] < 0.1 < 1 < drifts[1]["message"]


def test_texts_that_share_nothing_are_far_apart_and_novel(fit):
    model, _ = fit(pl.concat([messages("English"), pl.DataFrame({"message": [":-)"], "y": "cards"})]))
    answer = model.predict([["Ваша карта заблокирована"], ["xkqj vbnm"], ["%%%"]], neighbors=True)
    np.testing.assert_allclose(answer.neighbors.distances, 1, atol=1e-6)
    assert (answer.novelty == 100).all()


@pytest.mark.parametrize("options", [{"model": "linear"}, {"tune": "learned", "folds": 2}, {"max_words": 50}])
def test_unknown_words_are_novel_to_any_model(fit, options):
    answer = fit(messages("English"), **options)[0].predict([["xkqj vbnm"], ["card lost please help"]])
    assert (answer.novelty[0], answer.needs_review[0], answer.labels[1]) == (100, True, "cards")


def test_drift_sees_a_new_mix_of_topics(train):
    chance = np.random.default_rng(0)
    topics = [[f"t{topic}w{word}" for word in range(4)] for topic in range(12)]

    def table(codes):
        texts = [" ".join(["please", "help", *chance.choice(topics[code], 3)]) for code in codes]
        return pl.DataFrame({"message": texts, "y": [f"t{code}" for code in codes]})

    out = train(table(chance.integers(12, size=1500)), text="message")[1]["out"]
    same, narrow = (nearvote.evaluate(table(chance.integers(most, size=600)), model=out)["drift"] for most in (12, 2))
    assert same["message"] < 0.1 < 0.25 < narrow["message"]


SENTENCES = st.lists(st.sampled_from(["a", "card", "Card", "cards", "lost", "my", "?!", "42"]), max_size=5).map(
    " ".join
)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(SENTENCES, SENTENCES, st.integers(0, 2)), min_size=24, max_size=40),
    st.sampled_from(["euclidean", "manhattan", "cosine"]),
    st.sampled_from([1, 4]),
)
def test_two_texts_beside_a_number_have_the_oracles_distances(rows, metric, k):
    rows = [(f"row{n} {first}", second, number + n / 100) for n, (first, second, number) in enumerate(rows)]
    rows[0] = ("", "my card", 0.0)
    table = pl.DataFrame(rows, ["a", "b", "x"], orient="row").with_columns(y=pl.int_range(pl.len()) % 2)
    options = {"text": ["a", "b"], "optional": "b", "metric": metric, "k": k, "folds": 2, "test_fraction": 0}
    model, asked = nearvote.fit(table, target="y", **options), [*rows, ("new words", "", 1.0)]
    columns, known = list(zip(*asked, strict=True)), len(rows)
    numbers = oracle.standardize(np.array(columns[2][:known])[:, None], np.array(columns[2])[:, None])[1]
    points = np.hstack([*(oracle.tf_idf(texts[:known], texts) for texts in columns[:2]), numbers])
    points = oracle.to_unit_length(points) if metric == "cosine" else points
    found = model.predict(asked, neighbors=True).neighbors
    np.testing.assert_allclose(found.distances, oracle.neighbors(points[:known], points, k, metric)[1], atol=1e-5)
    assert (found.distances[:known, 0] == 0).all()
    alone = [model.predict([row], neighbors=True).neighbors.distances[0] for row in asked]
    np.testing.assert_array_equal(alone, found.distances)


@pytest.mark.parametrize("options", [{}, {"tune": "learned", "folds": 2}])
def test_the_terms_of_erased_rows_leave_every_file(train, options):
    secret = pl.DataFrame({"message": ["zyxwv qponm", "qponm zyxwv"], "y": "cards"})
    out = train(pl.concat([secret, messages("English")]), **options)[1]["out"]
    keys = [key.tobytes() for key in count_terms(["zyxwv qponm"], 0).keys]

    def traces():
        return sum(key in path.read_bytes() for path in Path(out).rglob("*.npy") for key in keys)

    assert traces() >= len(keys)
    nearvote.update(out, remove=[0, 1])
    nearvote.prune(out)
    assert traces() == 0
    assert nearvote.load(out).predict([["zyxwv qponm"]]).unseen == {0: ["message"]}


def test_the_words_of_a_new_class_count_at_once(train):
    _, result = train(messages("English"))
    tickets = [f"please unlock the {thing} password" for thing in ("app", "phone", "website", "tablet", "login")]
    updated = nearvote.update(result["out"], add=pl.DataFrame({"message": [*tickets, "reset login"], "y": "access"}))
    assert not [note for note in updated["notes"] if "training again" in note]
    answer = nearvote.load(result["out"]).predict([["unlocking passwords"], ["unlock password"]])
    assert answer.labels == ["access", "access"]
    assert 1 not in answer.unseen


def test_prose_is_text_beside_other_columns_too_and_names_are_not(fit):
    table = messages("English").with_columns(
        age=pl.int_range(pl.len()) % 50,
        name=pl.format("Smith, Mr. John Henry {}", pl.int_range(pl.len())),
        photo=pl.format("https://example.org/players/large/{}.png", pl.int_range(pl.len())),
    )
    roles = {column["column"]: column["role"] for column in fit(table)[1]["columns"]}
    assert roles == {"message": "text", "y": "target", "age": "number", "name": "left out", "photo": "left out"}


def test_memory_follows_the_words_and_not_the_vocabulary(fit):
    chance = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in chance.integers(50_000, size=6)) for _ in range(3000)]
    _, summary = fit(pl.DataFrame({"message": texts, "y": ["a", "b"] * 1500}), text="message", k=3, folds=2)
    assert summary["size_bytes"] < 250 * 6 * 3000


def test_a_text_in_ascii_has_the_words_that_it_has_beside_other_letters():
    text = " ".join(f"a{chr(code)}B" for code in range(128))
    assert [*words_of(text), "é"] == words_of(f"{text} é")
