import gzip
from itertools import accumulate

import polars as pl
import pytest

from nearvote_client.errors import InvalidInputError

CLEAN = "size,mass,city\n1.5,1234.5,Köln\n-2,20,Oslo\n3.25,30,Köln\n"
ROWS = CLEAN.partition("\n")[2]
VALUES = {"size": [1.5, -2, 3.25], "mass": [1234.5, 20, 30], "city": ["Köln", "Oslo", "Köln"]}

SPELLINGS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "runs of spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n "),
    "space after commas": CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "bare title": "Survey of 2020\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "export details": "Exported,2020-01-01\nBy,Ann\n\n" + CLEAN,
    "wordy title": "Sizes, masses, cities, and more\n" + CLEAN,
    "group names": "measures,,place\n" + CLEAN,
    "blank rows": CLEAN.replace("Oslo\n", "Oslo\n\n  \n") + ",,\n\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator on data": "size,mass,city\n" + ROWS.replace("\n", ",\n"),
    "last separator on header": "size,mass,city,\n" + ROWS,
    "R row names": 'size,mass,city\n"1",1.5,1234.5,Köln\n"2",-2,20,Oslo\n"3",3.25,30,Köln\n',
    "pandas index": ",size,mass,city\n0,1.5,1234.5,Köln\n1,-2,20,Oslo\n2,3.25,30,Köln\n",
}


@pytest.mark.parametrize("expect", [(), ["city"]])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_reads_the_same_as_the_clean_file(read, values, spelling, expect):
    assert values(read(SPELLINGS[spelling], expect)) == VALUES


@pytest.mark.parametrize(
    ("content", "expect", "columns"),
    [
        ("1,5;2,25;a\n2,5;3,5;b\n", (), {"c1": [1.5, 2.5], "c2": [2.25, 3.5], "c3": ["a", "b"]}),
        ("A title\n1,2,a\n3,4,b\n", (), {"c1": [1, 3], "c2": [2, 4], "c3": ["a", "b"]}),
        ("a,,\na,1,2\nb,3,4\n", (), {"c1": ["a", "a", "b"], "c2": [None, 1, 3], "c3": [None, 2, 4]}),
        ("1,2,\n3,4,\n", (), {"c1": [1, 3], "c2": [2, 4]}),
        ("1,a\n", (), {"c1": [1], "c2": ["a"]}),
        ("red,big\n", ["c1", "c2"], {"c1": ["red"], "c2": ["big"]}),
        ("a,x\nb,y\na,z\n", (), {"c1": ["a", "b", "a"], "c2": ["x", "y", "z"]}),
        ("hue,size\nred,big\n", (), {"hue": ["red"], "size": ["big"]}),
        ("2019,2020\n1,2\n", ["2020"], {"2019": [1], "2020": [2]}),
        ("0,1,2\n5,6,7\n", ["2"], {"0": [5], "1": [6], "2": [7]}),
        ("x\n1,5\n2,25\n", ["x"], {"x": [1.5, 2.25]}),
        ("note\nso far, so good\nnot at all\n", ["note"], {"note": ["so far, so good", "not at all"]}),
        ("y\nx,y\n1,2\n3,4\n", ["y"], {"x": [1, 3], "y": [2, 4]}),
        ("^a$,*\n1,x\n", (), {"^a$": [1], "*": ["x"]}),
        ("a,b\n1,−\n", (), {"a": [1], "b": ["−"]}),
        ("a,,c\n1,2,3\n", (), {"a": [1], "c2": [2], "c": [3]}),
        ("a,b\n1,x|y|z\n2,u|v|w\n", (), {"a": [1, 2], "b": ["x|y|z", "u|v|w"]}),
        ('a,b\n1,"x,\n""y"""\n2,5" nail\n', (), {"a": [1, 2], "b": ['x,\n"y"', '5" nail']}),
        ('a\tb\n1\t"so\n2\t"x" y\n3\tz\n', (), {"a": [1, 2, 3], "b": ['"so', '"x" y', "z"]}),
        ('1  2\t"a b"\n3  4\t"c"\n', (), {"c1": [1, 3], "c2": [2, 4], "c3": ["a b", "c"]}),
        ("a,b\nTotal,1\nPart,2\nTotal,3\n", (), {"a": ["Total", "Part", "Total"], "b": [1, 2, 3]}),
    ],
)
def test_finds_the_layout(read, values, content, expect, columns):
    table = read(content, expect)
    assert values(table) == columns
    assert table.has_header == ("c1" not in columns)


def test_options_overrule_the_file(read, values):
    assert values(read("1,2\n3,4\n", header=True)) == {"1": [3], "2": [4]}
    assert values(read("a,b\nc,d\n", header=False)) == {"c1": ["a", "c"], "c2": ["b", "d"]}
    assert values(read("a:b\n1:2\n", separator=":")) == {"a": [1], "b": [2]}
    assert values(read("a,b\tc\nx,y\tz\n", separator="tab")) == {"a,b": ["x,y"], "c": ["z"]}
    assert values(read("a,b\n1,Омск\n".encode("cp1251"), encoding="cp1251"))["b"] == ["Омск"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "x.csv is empty"),
        ("\n,,\n", "x.csv is empty"),
        ("a,b\n", "line 1: there are no rows"),
        ("a,a\n1,2\n", 'line 1: 2 columns are named "a"'),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: expected 3 fields, got 2"),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n6,7,8\n", "line 4: expected 3 fields, got 4"),
        ("a,b,c\n1,2,3\n4,5,6,\n6,7,8\n", "line 3: expected 3 fields, got 4"),
        ("a,b,c\n1,2\n3,4\n", "line 2: expected 3 fields, got 2"),
        ("a,b,c\n1,2,3,4\n5,6,7\n", "line 2: expected 3 fields, got 4"),
        ("a,b,c\n1,2,3\n5,6,7,8\n", "line 3: expected 3 fields, got 4"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: expected 3 fields, got 2"),
        ('a,b,c\n1,"x,y",\n2,"z"\n3,z,4\n', "line 3: expected 3 fields, got 2"),
        ('a,b\n1,"x\ny"\n2\n3,z\n', "line 4: expected 2 fields, got 1"),
        ("a,b\n" + "1,2,\n" * 600 + "1,2,3\n", 'line 602: "3" lies beyond the last column'),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a field opens with a quote"),
        ("x,1,2\n3,4,5\n6,7,8\n", "line 1 could be column names or data.*--no-header"),
        ("a,b,c\n,kg,-\n" + "x,1,2\n" * 3, "line 2 holds units"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 holds totals"),
        (bytes(range(256)), "x.csv is not text.*--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "NUL bytes.*--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], "x.csv is damaged or cut short"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refuses_with_the_place_and_the_remedy(read, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


@pytest.mark.parametrize("option", [{"separator": ";;"}, {"encoding": "nonesuch"}, {"encoding": "ascii"}])
def test_refuses_an_unusable_option(read, option):
    with pytest.raises(InvalidInputError, match=f"--{next(iter(option))}"):
        read(CLEAN, **option)


def test_rows_know_their_lines(read):
    table = read('Title\n\na,b\n1,"x\ny"\n\n2,z\n')
    assert [table.where(row) for row in range(len(table))] == ["x.csv, line 4", "x.csv, line 7"]


def test_fields_of_many_lines_may_cross_blocks(read, small_batches):
    messages = ['Dear "team",\n' + "and so on\n" * (row % 7) + f"\nfrom {row}" for row in range(400)]
    table = read(pl.DataFrame({"row": range(400), "message": messages}).write_csv())
    assert table.texts("message").to_list() == messages
    starts = accumulate((1 + message.count("\n") for message in messages[:-1]), initial=2)
    assert [table.where(row) for row in range(400)] == [f"x.csv, line {line}" for line in starts]
