"""`--text` in any script, and what it says of a text whose words it does not know."""

import numpy as np
import polars as pl
import pytest

import nearvote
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
    drifts = [
        nearvote.evaluate(messages(each, 400, seed=1), model=result["out"])["drift"] for each in ("English", "Thai")
    ]
    assert drifts[0]["message"] < 0.1 < 1 < drifts[1]["message"]
