import pytest

from nearvote.fields import validated
from nearvote.options import ReadOptions
from nearvote.tables import decoding, parquet, read_table


@pytest.fixture
def save(tmp_path):
    def save(content, name="x.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, expect=(), **options: read_table(
        save(content), validated(ReadOptions, options), expect=expect
    )


@pytest.fixture
def values():
    """Every column of a table as its kind, with None for missing."""

    def column(table, name):
        if table.kind(name) in ("category", "empty"):
            return table.texts(name).to_list()
        numbers = table.numbers(name)
        return [number if number == number else None for number in numbers.tolist()]

    return lambda table: {name: column(table, name) for name in table.columns}


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 200)
