"""What `--tune learned` costs: the whole command at two sizes, and one row over gRPC beside the plain model."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from load import train_command
from measure import WORK, heading, row
from scaling import served, time_and_peak_mb
from tables import public

TABLES = {"adult": ("adult.data.gz", "c15"), "diamonds": ("diamonds.csv.gz", "price")}


def ten_times(table: pl.DataFrame, target: str) -> pl.DataFrame:
    """Each number but 0 moves by about 1%, so that the rows are no copies, which would be searched only once."""
    table, chance = pl.concat([table] * 10), np.random.default_rng(0)
    numbers = table.select(pl.selectors.numeric() - pl.selectors.by_name(target))
    return table.with_columns(column * chance.normal(1, 0.01, len(table)) for column in numbers)


def train(table: pl.DataFrame, target: str, tune: str) -> tuple[Path, float, float]:
    path, out = WORK / "learning.parquet", WORK / "models" / f"learning-{tune}"
    table.write_parquet(path)
    shutil.rmtree(out, ignore_errors=True)
    return out, *time_and_peak_mb(train_command(path, target, out, "--tune", tune))


def cost() -> None:
    columns = ("training s", "MB", "at ten times the rows, s", "MB", "plain row ms", "learned row ms", "ratio")
    heading("The cost of `--tune learned`", "Table", *columns)
    for name, (file, target) in TABLES.items():
        table = public(file)
        (plain, *_), (learned, *usual) = (train(table, target, tune) for tune in ("k", "learned"))
        rows = table.drop(target).drop_nulls().head(1).rows()
        (plain_ms, _), (learned_ms, _) = served([(plain, rows), (learned, rows)])
        _, *larger = train(ten_times(table, target), target, "learned")
        row(name, *usual, *larger, plain_ms, learned_ms, f"{learned_ms / plain_ms:.2f}×")
