"""A slow, obvious k-NN. It shares no code with the product."""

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


def weights(rows, distances, by_distance=False, row_weights=None):
    each = np.ones(rows.shape) if row_weights is None else row_weights[rows]
    return each / (distances + 1e-12) if by_distance else each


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
