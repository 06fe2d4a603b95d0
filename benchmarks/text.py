"""Routing Banking77's messages: accuracy, teaching new intents while serving, and what embedding costs."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from huggingface_hub import hf_hub_download
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from tokenizers import Padding, Tokenizer

import nearvote
from load import PREDICT, nearvote_command, predict_request, running, train_command
from measure import WORK, fastest, heading, row, run_parts, trained
from nearvote.training.data.embedders import DEFAULT_EMBEDDER
from nearvote_client import Client
from scaling import served, time_and_peak_mb
from tables import PUBLIC

WAYS = [way for way in ("text", "embed") if f"--{way}" in sys.argv] or ["text", "embed"]
DRAWS, NEW_INTENTS, EXAMPLES = 5, 7, 10


def banking(part: str) -> pl.DataFrame:
    assert PUBLIC
    return pl.read_csv(PUBLIC / f"banking77-{part}.csv")


def accuracy() -> None:
    test = banking("test")
    heading("Banking77's official test file", "Model", "accuracy", "k", "training s")
    for options in ({way: "text", "tune": tune} for way in WAYS for tune in ("k", "learned")):
        started = time.perf_counter()
        out, result = trained("banking", banking("train"), "category", **options)
        seconds, answers = time.perf_counter() - started, nearvote.load(out).predict(test).predictions
        row(options, f"{np.mean(answers == test['category'].to_numpy()):.1%}", result["k"], seconds)


@contextmanager
def under_load(out: Path) -> Iterator[tuple[Client, list[int]]]:
    """Yields a client, and afterwards the calls of each of two busy callers. A call that fails ends the benchmark."""
    message, done, calls = [["Where is my card?"]], threading.Event(), list[int]()
    with (
        running(nearvote_command(out, "--reload-seconds", 0.2), PREDICT, predict_request(message)) as server,
        Client(f"127.0.0.1:{server.port}") as client,
        ThreadPoolExecutor() as threads,
    ):

        def call_until_done() -> int:
            count, deadline = 0, time.monotonic() + 120
            while not done.is_set() and time.monotonic() < deadline:
                count += len(client.predict(message))
            return count

        callers = [threads.submit(call_until_done) for _ in range(2)]
        try:
            yield client, calls
        finally:
            done.set()
        calls += (caller.result() for caller in callers)


def one_draw(way: str, seed: int) -> tuple[float, float, int]:
    train, test = banking("train"), banking("test")
    is_new = pl.col("category").is_in(train["category"].unique().sort().sample(NEW_INTENTS, seed=seed).to_list())
    out, _ = trained("banking", train.filter(~is_new), "category", **{way: "text"})
    area = roc_auc_score(test.select(is_new).to_series(), nearvote.load(out).predict(test).novelty)
    examples = train.filter(is_new).sample(fraction=1, shuffle=True, seed=seed)
    with under_load(out) as (client, calls):
        version = nearvote.update(out, add=examples.group_by("category", maintain_order=True).head(EXAMPLES))["version"]
        while client.get_model().version != version:
            time.sleep(0.1)
        asked = test.filter(is_new)
        recall = np.mean(client.predict(asked).predictions == asked["category"].to_numpy())
    return area, recall, sum(calls)


def new_intents() -> None:
    columns = ("novelty's ROC AUC before", "range", "recall after", "range", "calls meanwhile, none failed")
    heading(f"{NEW_INTENTS} new intents of {EXAMPLES} examples each, over {DRAWS} draws", "Option", *columns)
    for way in WAYS:
        areas, recalls, calls = np.transpose([one_draw(way, seed) for seed in range(DRAWS)])
        area, recall = f"{areas.min():.3f} to {areas.max():.3f}", f"{recalls.min():.0%} to {recalls.max():.0%}"
        row(f"--{way}", areas.mean(), area, f"{recalls.mean():.1%}", recall, calls.sum())


def words() -> None:
    """scikit-learn's sparse k-NN gets the same three kinds of term, and also just the words."""
    train, test = banking("train"), banking("test")
    started = time.perf_counter()
    out, result = trained("banking", train, "category", text="text")
    seconds, model, texts = time.perf_counter() - started, nearvote.load(out), test["text"].to_list()
    tf_idf = partial(TfidfVectorizer, sublinear_tf=True, dtype=np.float32)
    features = {
        "scikit-learn, words": tf_idf(),
        "scikit-learn, the same terms": make_union(
            tf_idf(ngram_range=(1, 2)), tf_idf(analyzer="char_wb", ngram_range=(3, 3))
        ),
    }
    calls = {"nearvote": lambda texts: model.predict([[text] for text in texts]).predictions}
    for name, vectorizer in features.items():
        peer = make_pipeline(vectorizer, KNeighborsClassifier(result["k"], metric="cosine", n_jobs=-1))
        calls[name] = peer.fit(train["text"].to_list(), train["category"].to_list()).predict
    batch, one = (fastest({name: partial(call, asked) for name, call in calls.items()}) for asked in (texts, texts[:1]))
    heading(
        f"`--text` on Banking77, trained in {seconds:.1f} s",
        "Model",
        "accuracy",
        "batch µs/row",
        "one row ms",
        "ratios",
    )
    for name, call in calls.items():
        ratios = f"{batch[name] / batch['nearvote']:.1f}×, {one[name] / one['nearvote']:.0f}×"
        right = np.mean(call(texts) == test["category"].to_numpy())
        row(name, f"{right:.1%}", batch[name] / len(texts) * 1e6, one[name] * 1e3, ratios)


def growth() -> None:
    """Each message is the halves of two real ones and a made-up word, so the vocabulary grows with the table."""
    heading(
        "`--text` on many messages", "Messages", "words", "train s", "train MB", "model MB", "server MB", "one row ms"
    )
    train, chance = banking("train"), np.random.default_rng(0)
    real = [text.split() for text in train["text"]]
    for count in (10_000, 100_000):
        firsts, seconds = chance.integers(len(real), size=(2, count))
        texts = [
            " ".join([*real[a][: len(real[a]) // 2 + 1], *real[b][len(real[b]) // 2 :], f"ref{chance.integers(count)}"])
            for a, b in zip(firsts, seconds, strict=True)
        ]
        path, out = WORK / "messages.parquet", WORK / "models" / f"messages-{count}"
        pl.DataFrame({"text": texts, "y": train["category"].gather(firsts)}).write_parquet(path)
        shutil.rmtree(out, ignore_errors=True)
        cost = time_and_peak_mb(train_command(path, "y", out, "--text", "text"))
        size = sum(each.stat().st_size for each in out.rglob("*")) / 1e6
        [(latency, memory)] = served([(out, [texts[:1]])])
        row(f"{count:,}", f"{sum(len(text.split()) for text in texts):,}", *cost, size, memory, latency)


def overhead() -> None:
    """The embedder alone has both cores, and batches of 32 texts sorted by length, as sentence-transformers does."""
    texts = banking("test")["text"].sample(1000, seed=0).to_list()
    model = nearvote.load(trained("banking", banking("train"), "category", embed="text", k=5, folds=2)[0])
    import onnxruntime  # Only now, when nearvote has turned its telemetry off.

    session = onnxruntime.InferenceSession(hf_hub_download(DEFAULT_EMBEDDER, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(DEFAULT_EMBEDDER, "tokenizer.json")).compile()

    def embed(batch: list[str]) -> None:
        ids = np.array([each.ids for each in tokenizer.encode_batch(batch, padding=Padding())])
        session.run(None, {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": 0 * ids})

    ordered, rows = sorted(texts, key=len), [[text] for text in texts]
    vectors = [[vector] for vector in model.encoder.schema.features[0].prepared(texts[:100], None)]
    runs = {
        "Batch": (
            lambda: [embed(ordered[start : start + 32]) for start in range(0, 1000, 32)],
            lambda: model.predict(rows),
        ),
        "Batch, against its own batches, which have no padding": (
            lambda: model.encoder.schema.features[0].embedder.embed(texts, None),
            lambda: model.predict(rows),
        ),
        "One row": (
            lambda: [embed([text]) for text in texts[:100]],
            lambda: [model.predict([each]) for each in rows[:100]],
        ),
        "One row, against embedding it first and sending the vector": (
            lambda: [
                (embed([text]), model.predict([vector])) for text, vector in zip(texts[:100], vectors, strict=True)
            ],
            lambda: [model.predict([each]) for each in rows[:100]],
        ),
    }
    heading("`predict` beside the embedder alone, ms per text", "Call", "embedder", "nearvote", "ratio")
    for (name, (theirs, ours)), count in zip(runs.items(), (1000, 1000, 100, 100), strict=True):
        times = fastest({"theirs": theirs, "ours": ours})
        row(name, *(1000 * seconds / count for seconds in times.values()), f"{times['ours'] / times['theirs']:.2f}×")


if __name__ == "__main__":
    if not PUBLIC:
        sys.exit("Set NEARVOTE_DATA to a folder that holds banking77-train.csv and banking77-test.csv.")
    run_parts(accuracy, words, growth, new_intents, overhead)
