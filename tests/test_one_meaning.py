"""Whatever trains also predicts its own rows, with the same answers however they arrive."""

import json
import unicodedata
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl

import nearvote
from nearvote.commands.predict import TablePrediction
from nearvote.options import PredictOptions
from nearvote_client import Client, InvalidInputError
from samples import assert_same
from servers import serving

DRAWS, ROWS = 60, 48
START = datetime(2021, 3, 13, 5, 6, 7)


def nfd(text):
    return unicodedata.normalize("NFD", text)


# Each is: the role, a cell made from a whole number from 0 to 19, its pandas dtype, and its polars dtype.
COLUMNS = {
    "int": ("number", lambda n: n * 7 - 20, "Int64", pl.Int16),
    "float": ("number", lambda n: n / 7, "float64", pl.Float64),
    "float32": ("number", lambda n: n / 10 + 0.1, "float32", pl.Float32),
    "nullable float32": ("number", lambda n: n / 3, "Float32", pl.Float32),
    "decimal": ("number", lambda n: Decimal(n) / 4, "object", pl.Decimal(6, 2)),
    "numeral": ("number", lambda n: "-" if n == 3 else f"{n * 1234.5:,}", "str", pl.String),
    "money": ("number", lambda n: f"(${n}.25)" if n % 5 == 0 else f"${n},000.50", "object", pl.String),
    "weight": ("number", lambda n: "tbd" if n == 4 else f"{n / 4}{' ' * (n % 2)}kg", "string", pl.String),
    "boolean": ("category", lambda n: n % 2 == 0, "boolean", pl.Boolean),
    "long code": ("category", lambda n: 2**60 + n % 3, "Int64", pl.Int64),
    "postcode": ("category", lambda n: ("02139", "07030", "10001")[n % 3], "str", pl.String),
    "town": (
        "category",
        lambda n: ("Köln", nfd("Köln"), "köln", "NA", "St  Ives", "'Oslo'")[n % 6],
        "str",
        pl.Categorical,
    ),
    "declared": ("category", lambda n: n % 4, "category", None),
    "enum": ("category", lambda n: str(n % 3), None, pl.Enum(["0", "1", "2"])),
    "bytes": ("category", lambda n: (b"left", b"right")[n % 2], None, pl.Binary),
    "bins": ("category", lambda n: pd.Interval(n % 3, n % 3 + 1), "interval", None),
    "date": ("date", lambda n: date(2020, 1, 1) + timedelta(n * 9), "object", pl.Date),
    "moment": ("date", lambda n: START + timedelta(hours=n * 7.1), "datetime64[ns]", pl.Datetime("ms")),
    "zoned": (
        "date",
        lambda n: START + timedelta(hours=n * 5),
        "datetime64[us, Asia/Kolkata]",
        pl.Datetime("us", "Europe/Oslo"),
    ),
    "day first": ("date", lambda n: f"{n + 9}/04/2020", "str", pl.String),
    "month": ("date", lambda n: pd.Period("2019-11") + n, "period[M]", None),
    "quarter": ("date", lambda n: pd.Period("2019Q3") + n, "period[Q]", None),
    "time": ("time of day", lambda n: time(n + 3, n, n, n * 1000), "object", pl.Time),
    "clock": ("time of day", lambda n: f"{n % 12 + 1}:{n:02} {'AP'[n % 2]}M", "str", pl.String),
    "wait": (
        "duration",
        lambda n: timedelta(hours=(n - 2) * 3.7, milliseconds=n),
        "timedelta64[ns]",
        pl.Duration("us"),
    ),
    "flight": ("duration", lambda n: f"{n}h {n * 3}m", "str", pl.String),
}
TARGETS = [lambda n: n % 2, lambda n: n % 2 == 0, lambda n: ("yes", "Yes", "no")[n % 3], lambda n: n * 1.5 + 0.25]


def draw(seed):
    """A frame, the roles that its columns should get, and the options to train it with."""
    chance, in_pandas = np.random.default_rng(seed), seed % 2 == 0
    names = chance.choice([name for name, each in COLUMNS.items() if each[2 if in_pandas else 3]], 5, replace=False)
    columns = {}
    for name in names.tolist():
        _, cell, pandas_type, polars_type = COLUMNS[name]
        gap_share = chance.choice([0, 0.15])
        cells = [None if chance.random() < gap_share else cell(n) for n in chance.integers(20, size=ROWS).tolist()]
        columns[name] = pd.Series(cells, dtype=pandas_type) if in_pandas else pl.Series(cells, dtype=polars_type)
    columns["y"] = list(map(TARGETS[chance.integers(4)], chance.integers(20, size=ROWS).tolist()))
    frame = pd.DataFrame(columns) if in_pandas else pl.DataFrame(columns)
    if in_pandas and (index := chance.integers(3)):
        frame = frame.set_index(names[0]) if index == 1 else frame.set_axis(np.arange(ROWS)[::-1] * 3)
    options = {"k": 3, "folds": 2, "weights": "distance", "metric": str(chance.choice(["euclidean", "manhattan"]))}
    return frame, {name: COLUMNS[name][0] for name in names}, options


def other_forms(frame, folder):
    """Its rows as dicts, as a CSV file and as a Parquet file."""
    csv, parquet = folder / "rows.csv", folder / "rows.parquet"
    if isinstance(frame, pd.DataFrame):
        frame.to_csv(csv)
        frame.to_parquet(parquet)
        return frame.reset_index(drop=frame.index.name is None).to_dict("records"), csv, parquet
    frame.with_columns(pl.col(pl.Duration).dt.to_string(), pl.col(pl.Binary).cast(pl.String)).write_csv(csv)
    frame.write_parquet(parquet)
    return frame.to_dicts(), csv, parquet


def test_whatever_trains_gives_its_own_rows_the_same_answers_in_every_form(tmp_path):
    trained = {}
    for seed in range(DRAWS):
        frame, roles, options = draw(seed)
        try:
            result = nearvote.train(frame, target="y", out=tmp_path / str(seed), **options)
        except InvalidInputError:
            continue
        assert {each["column"]: each["role"] for each in result["columns"]} == roles | {"y": "target"}, seed
        trained[str(seed)] = frame
    assert len(trained) >= 0.9 * DRAWS

    with serving(*(tmp_path / name for name in trained)) as address:
        for name, frame in trained.items():
            model, (dicts, *files) = nearvote.load(tmp_path / name), other_forms(frame, tmp_path)
            expected = model.predict(frame)
            assert_same(model.predict(dicts), expected)
            with Client(address, model=name) as client:
                assert_same(client.predict(frame), expected)
                assert_same(client.predict(dicts), expected)
            columns = expected.to_dict()
            if expected.classes:
                sets = [json.dumps(labels, ensure_ascii=False) for labels in expected.label_sets]
                columns |= {"prediction": expected.labels, "label_set": sets}
            for file in files:
                for place in ({"model": tmp_path / name}, {"server": address, "name": name}):
                    written = pl.concat(TablePrediction(file, PredictOptions(**place))).fill_null("")
                    wanted = {key: columns[key] for key in written.columns}
                    assert written.to_dict(as_series=False) == wanted, (name, file)
