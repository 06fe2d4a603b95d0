import pytest

from nearvote.tables import read_table

# The kinds of the columns: number, category or date.
TABLES = [
    ("abalone.csv", 4177, True, "c" + "n" * 8),
    ("abalone.data", 4177, False, "c" + "n" * 8),
    ("adult.data.gz", 32561, False, "ncncncccccnnncc"),
    ("adult.test.gz", 16281, False, "ncncncccccnnncc"),
    ("auto-mpg.data", 398, False, "n" * 8 + "c"),
    ("bank.csv", 4521, True, "nccccncccncnnnncc"),
    ("diamonds.csv.gz", 53940, True, "ncccnnnnnn"),
    ("housing.csv.gz", 20640, True, "n" * 9 + "c"),
    ("letter-recognition.data", 20000, False, "c" + "n" * 16),
    ("magic04.csv.gz", 19020, True, "n" * 10 + "c"),
    ("occupancy-datatest.txt", 2665, True, "d" + "n" * 6),
    ("occupancy-datatraining.txt", 8143, True, "d" + "n" * 6),
    ("optdigits.tes", 1797, False, "n" * 65),
    ("optdigits.tra", 3823, False, "n" * 65),
    ("pendigits.tes", 3498, False, "n" * 17),
    ("pendigits.tra", 7494, False, "n" * 17),
    ("penguins.csv", 344, True, "ccnnnncn"),
    ("shuttle.trn.gz", 43500, False, "n" * 10),
    ("shuttle.tst", 14500, False, "n" * 10),
    ("Skin_NonSkin.txt.gz", 245057, False, "n" * 4),
    ("SMSSpamCollection", 5574, False, "cc"),
    ("spambase.data", 4601, False, "n" * 58),
    ("Telco-Customer-Churn.csv", 7043, True, "ccnccnccccccccccccnnc"),
    ("titanic.csv", 891, True, "nnnccnnncncc"),
    ("winequality-red.csv", 1599, True, "n" * 12),
]


@pytest.mark.parametrize(("name", "rows", "has_header", "kinds"), TABLES, ids=[table[0] for table in TABLES])
def test_reads_as_published(public_tables, values, name, rows, has_header, kinds):
    path = public_tables / name
    table = read_table(path)
    assert table.has_header == has_header
    assert "".join(table.kind(column)[0] for column in table.columns) == kinds
    assert {len(cells) for cells in values(table).values()} == {rows}
    with_target = read_table(path, expect=table.columns[-1:])
    assert (len(with_target), with_target.columns) == (rows, table.columns)
