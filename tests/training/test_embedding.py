"""`--embed`: callers send text, and the model holds the embedder. Only the last test downloads a real one."""

import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import polars as pl
import pytest

import nearvote
import oracle
from embedders import WORD_VECTORS, WORDS, tickets, write_embedder
from nearvote.commands.predict import TablePrediction
from nearvote.model.embedder import MOST_TOKENS, Embedder
from nearvote.options import PredictOptions
from nearvote.store.manifest import DamagedModelError
from nearvote.training.data.embedders import embedder_named
from nearvote_client import Client, InvalidInputError, InvalidRowError
from samples import ABALONE_ROWS, assert_same
from servers import call_http, serving, serving_both


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return write_embedder(tmp_path_factory.mktemp("embedder"))


def embedded(messages):
    return np.array([WORD_VECTORS[[WORDS.index(word) for word in text.split()]].mean(axis=0) for text in messages])


@pytest.fixture
def router(train, embedder, tmp_path):
    """The embedder's own folder is gone, so the directory must hold all that it needs."""
    own = shutil.copytree(embedder, tmp_path / "embedder")
    out = train(tickets(200), embed="message", embedder=own, k=5)[1]["out"]
    shutil.rmtree(own)
    return out


def test_neighbours_are_the_nearest_embeddings_by_cosine(router):
    asked = tickets(40, seed=1)
    points, queries = (oracle.to_unit_length(embedded(table["message"])) for table in (tickets(200), asked))
    found = nearvote.load(router).predict(asked, neighbors=True).neighbors
    np.testing.assert_allclose(found.distances, oracle.neighbors(points, queries, 5, "cosine")[1], atol=1e-6)


def test_every_interface_takes_text_and_a_row_is_the_same_alone(router):
    asked = tickets(150, seed=1)
    expected, messages = nearvote.load(router).predict(asked), asked["message"].to_list()
    assert expected.labels == asked["y"].to_list()
    with serving_both(router) as (address, http), Client(address) as client:
        assert_same(client.predict(asked), expected)
        assert_same(client.predict([[messages[9].upper()]]), expected.take(9, 10))
        answers = call_http(http, "/v1/predict", {"rows": asked.to_dicts()})[1]["predictions"]
        assert [each["novelty"] for each in answers] == expected.novelty.tolist()
        [tensor] = call_http(http, f"/v2/models/{router.name}")[1]["inputs"]
        request = {"inputs": [tensor | {"shape": [150], "data": messages}]}
        assert call_http(http, f"/v2/models/{router.name}/infer", request)[1]["outputs"][0]["data"] == expected.labels
        for place in ({"model": router}, {"server": address}):
            assert (
                pl.concat(TablePrediction(asked, PredictOptions(**place)))["novelty"].to_list()
                == expected.novelty.tolist()
            )


def test_beside_other_columns_with_gaps_and_odd_cells(fit, embedder):
    table = tickets(120).with_columns(plan=pl.Series(["basic", "pro"] * 60), age=pl.int_range(120) % 7)
    table[0, "message"] = None
    model, summary = fit(table, embed="message", embedder=embedder, test_fraction=0.2)
    assert [each["role"] for each in summary["columns"]] == ["embedding", "target", "category", "number"]
    cells = [None, " ", 42, "42", "float32:AAAA", "\ud800", "NA"]
    novelty = model.predict([[cell, "pro", 3] for cell in cells]).novelty
    assert novelty[0] == novelty[1]
    assert len(set(novelty[2:])) == 1  # Each is made of words that the tokenizer does not know.


@pytest.mark.parametrize("length", [0, 1, 3])
def test_a_vector_of_another_length_is_refused(router, length):
    message = rf'row 1, feature "message": expected a list of \d+ numbers, got one of {length}'
    with pytest.raises(InvalidRowError, match=message):
        nearvote.load(router).predict([["my card"], [[0.1] * length]])


def test_an_embedding_means_the_same_as_a_list_and_as_a_cell_of_a_file(router, embedder, tmp_path):
    model, [vector] = nearvote.load(router), embedder_named(str(embedder)).embed(["my card"]).tolist()
    expected = model.predict([["my card"]])
    assert_same(model.predict([[vector]]), expected)
    assert_same(model.predict([[str(vector)]]), expected)
    pl.DataFrame({"message": [str(vector)]}).write_csv(tmp_path / "rows.csv")
    [batch] = TablePrediction(tmp_path / "rows.csv", PredictOptions(model=router)).batches()
    assert_same(batch.prediction, expected)


def test_a_long_text_is_read_up_to_its_limit(router):
    model, start = nearvote.load(router), "card " * MOST_TOKENS
    assert_same(model.predict([[start + "loan " * 100_000]]), model.predict([[start]]))


def test_a_new_topic_is_novel_until_update_adds_it_and_the_embedder_is_kept_once(router):
    asked = tickets(400, ["travel"], seed=2)
    assert nearvote.load(router).predict(asked).needs_review.all()
    assert nearvote.evaluate(pl.concat([asked, tickets(50, seed=3)]), model=router)["drift"]["message"] > 0.25
    nearvote.update(router, add=tickets(10, ["travel"], seed=1))
    assert np.mean(nearvote.load(router).predict(asked).predictions == "travel") > 0.9
    assert len(list(router.glob("shared/*"))) == 2
    nearvote.prune(router)
    assert nearvote.load(router).predict([["euro trip"]]).labels == ["travel"]

    nearvote.train(tickets(100), target="y", text="message", out=router, promote=True)
    nearvote.prune(router)
    assert not list(router.glob("shared/*"))


def test_the_rows_of_a_new_class_count_more_until_it_has_caught_up(router):
    asked = tickets(300, seed=1).with_columns(pl.col("message") + " " + tickets(300, ["travel"], seed=2)["message"])
    for added, weight in ((2, 6), (48, 2), (70, 1)):
        nearvote.update(router, add=tickets(added, ["travel"], seed=added))
        model = nearvote.load(router)
        answer = model.predict(asked, neighbors=True)
        is_new = answer.neighbors.rows >= 200
        shares = np.average(is_new, axis=1, weights=np.where(is_new, weight, 1))
        assert ((shares > 0) & (shares < 1)).any()
        np.testing.assert_allclose(answer.probabilities[:, -1], shares)


def test_a_damaged_embedder_is_named(router):
    path = max(router.glob("shared/*"), key=lambda each: each.stat().st_size)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DamagedModelError, match=r"embedder\.onnx, is damaged"):
        nearvote.load(router)


def test_a_slow_embedding_holds_up_no_other_caller(router, abalone, monkeypatch):
    began, may_end, embed = threading.Event(), threading.Event(), Embedder.embed

    def slowly(*arguments):
        began.set()
        may_end.wait(60)
        return embed(*arguments)

    with serving(router, abalone) as address, Client(address) as slow, Client(address, model="abalone") as other:
        monkeypatch.setattr(Embedder, "embed", slowly)
        caller = threading.Thread(target=slow.predict, args=([["lost card"]],))
        caller.start()
        try:
            assert began.wait(30)
            assert len(other.predict(ABALONE_ROWS[:1])) == 1
        finally:
            may_end.set()
            caller.join()


def test_an_unusable_embedder_is_named(fit, embedder, tmp_path):
    with pytest.raises(InvalidInputError, match=r"must hold tokenizer\.json"):
        fit(tickets(30), embed="message", embedder=tmp_path)
    shutil.copy(embedder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(InvalidInputError, match="cannot embed a text"):
        fit(tickets(30), embed="message", embedder=tmp_path)
    with pytest.raises(InvalidInputError, match="--embedder needs --embed"):
        fit(tickets(30), embedder=embedder)


def test_a_quantised_embedder_gives_a_text_the_same_bits_in_any_batch(tmp_path):
    embedder, texts = embedder_named(str(write_embedder(tmp_path, quantized=True))), WORDS[1:]
    np.testing.assert_array_equal(embedder.embed(texts), [embedder.embed([text])[0] for text in texts])


def test_onnx_runtime_is_told_to_send_no_telemetry_before_it_is_imported(embedder):
    program = (
        "import os, sys\n"
        "def watch(event, details):\n"
        "    if event == 'import' and details[0] == 'onnxruntime':\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'))\n"
        "sys.addaudithook(watch)\n"
        "from nearvote.training.data.embedders import embedder_named\n"
        "embedder_named(sys.argv[1])"
    )
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program, embedder], env=unset, text=True) == "1\n"


def test_without_the_extra_the_install_command_is_printed(router, tmp_path):
    tickets(3).write_csv(tmp_path / "rows.csv")
    program = "import sys; sys.modules['onnxruntime'] = None; from nearvote.cli.main import main; main()"
    command = [sys.executable, "-c", program, "predict", tmp_path / "rows.csv", "--model", router]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 2
    assert 'pip install ".[embed]"' in ended.stderr


@pytest.mark.skipif(not os.environ.get("NEARVOTE_TEST_DOWNLOADS"), reason="NEARVOTE_TEST_DOWNLOADS is not set")
def test_the_default_embedder_goes_by_meaning_whatever_the_batch(fit):
    messages = {
        "cards": ["I lost my card", "My card was stolen", "The cash machine kept my card", "Please block my card"],
        "loans": ["I need a loan", "What is the interest on a loan?", "Can I repay my loan early?", "Extend my loan"],
    }
    table = pl.DataFrame(
        [(text, label) for label in messages for text in messages[label]], ["message", "y"], orient="row"
    )
    model, _ = fit(table, embed="message", k=3, folds=2)
    asked = [["A thief took my wallet"], ["I want to borrow money"], ["How big a mortgage could we afford?"]] * 20
    asked += [[f"{text} number {number}"] for number, [text] in enumerate(asked)]
    together = model.predict(asked, neighbors=True)
    assert together.labels[:3] == ["cards", "loans", "loans"]
    for row in (0, 1, 2, 70, 119):
        assert_same(model.predict([asked[row]], neighbors=True), together.take(row, row + 1))
