"""The search among sparse terms gives the neighbours that the oracle finds in the same points written out densely."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle
from nearvote.model.points import Points, Terms
from nearvote.model.search.choice import exact_search
from nearvote.model.search.distance import METRICS, StoredPoints


def split(matrix, dense_width):
    rows, columns = np.nonzero(sparse := matrix[:, dense_width:])
    terms = Terms.of(rows, (columns * 1_000_003).astype(np.uint32), sparse[rows, columns], len(matrix))
    return Points(matrix[:, :dense_width].copy(), terms)


@settings(max_examples=300)
@given(
    st.sampled_from([1, 2, 7, 60, 500]),
    st.sampled_from([1, 3, 9]),
    st.sampled_from([1, 4, 60]),
    st.sampled_from([0.0, 0.03, 0.3, 1.0]),
    st.sampled_from(METRICS),
    st.sampled_from([1, 3, 40, 500]),
    st.integers(0, 999),
)
def test_it_equals_the_oracle_with_ties_empty_rows_and_dense_columns(rows, width, terms, filled, metric, k, seed):
    """The values are eighths, whose sums are exact in any order. So ties are true ties, and the bits must agree."""
    chance, count = np.random.default_rng(seed), rows + 10
    shares = filled * chance.random(terms) ** 2 * 2
    sparse = chance.integers(1, 4, (count, terms)) * (chance.random((count, terms)) < shares)
    matrix = (np.c_[chance.integers(-2, 3, (count, width)) * chance.integers(2), sparse] / 8).astype(np.float32)
    stored, queries, k = matrix[:rows], matrix[-13:], min(k, rows)
    found = exact_search(StoredPoints.of(split(stored, width), metric), "auto", k).nearest(split(queries, width), k)
    np.testing.assert_array_equal(found, oracle.neighbors(stored, queries, k, metric))
