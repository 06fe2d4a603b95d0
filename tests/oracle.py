"""A slow, obvious k-NN. It shares no code with the product."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np


def standardize(train, queries):
    mean, std = train.mean(axis=0), train.std(axis=0)
    varies = train.min(axis=0) < train.max(axis=0)
    return [np.where(varies, (x - mean) / np.where(varies, std, 1), 0).astype(np.float32) for x in (train, queries)]


def to_unit_length(points):
    """For cosine. A zero vector points along an axis of its own."""
    points = np.column_stack([points, ~points.any(axis=1)]).astype(np.float64)
    return (points / np.sqrt((points**2).sum(axis=1, keepdims=True))).astype(np.float32)


def neighbors(points, queries, k, metric="euclidean"):
    points, rows, distances = points.astype(np.float64), [], []
    for query in queries.astype(np.float64):
        gaps = points - query
        if metric == "manhattan":
            distance = np.abs(gaps).sum(axis=1)
        else:
            distance = np.sqrt((gaps**2).sum(axis=1)) if metric == "euclidean" else (gaps**2).sum(axis=1) / 2
        rows.append(np.argsort(distance, kind="stable")[:k])
        distances.append(distance[rows[-1]])
    return np.array(rows), np.array(distances)


def weights(distances, by_distance):
    return 1 / (distances + 1e-12) if by_distance else np.ones(distances.shape)


def vote(labels, weights):
    """The winner and the shares, for one query's neighbours, nearest first."""
    tally = {}
    for label, weight in zip(labels, weights, strict=True):
        tally[label] = tally.get(label, 0) + weight
    winner = next(label for label in labels if tally[label] == max(tally.values()))
    return winner, {label: total / sum(weights) for label, total in tally.items()}


def winners(labels, rows):
    return [vote(labels[each].tolist(), [1] * len(each))[0] for each in rows]


def mean_and_spread(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def terms(text):
    """Of a text in ASCII: words, runs of three letters, and pairs of words, each with its weight."""
    words = re.findall(r"\w+", text.lower()) or text.split()
    found = [("word", word, 1.0) for word in words]
    found += [
        ("letters", re.sub("[0-9]", "0", f" {word} ")[start : start + 3], 1.0)
        for word in words
        for start in range(len(word))
    ]
    return Counter(found + [("pair", pair, 0.7) for pair in pairwise(words)])


def tf_idf(training, texts):
    """Dense and of unit length, over the terms of `texts`. A last column marks an empty text."""
    rows_with = Counter(term for text in training for term in terms(text))
    columns = list({term: None for text in texts for term in terms(text)})
    idf = [term[2] * (1 + np.log((1 + len(training)) / (1 + rows_with[term]))) for term in columns]
    counts = np.array([[found[term] for term in columns] + [not found] for found in map(terms, texts)], float)
    matrix = np.where(counts > 0, 1 + np.log(np.maximum(counts, 1)), 0) * [*idf, 1]
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
