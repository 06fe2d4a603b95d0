"""Trains one network by neighbourhood components analysis.

Each step draws some rows, and predicts a part of them by a vote of the others with the weights softmax(-distance).
The gradient of that vote's loss moves the coordinates. A row never votes on one that belongs with it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearvote.model.arrays import Float32s, Ints
from nearvote.training.data.splits import Split
from nearvote.training.learning.ramps import Ramps

COORDINATES = 32
_HIDDEN = 128
_MOST_STEPS = 1000
_VOTERS, _QUERIES = 1024, 256
_STOPPING_VOTERS, _STOPPING_QUERIES = 2000, 1000

_LEARNING_RATE, _WARM_UP_STEPS = 0.008, 10
_HIDDEN_DROPOUT = 0.15
_DECAY_ROWS, _MOST_DECAY = 6000, 4.0
_DROPOUT_ROWS, _MOST_INPUT_DROPOUT = 750, 0.25
"""Weight decay and the dropout of inputs are these numbers divided by the rows, since few rows overfit sooner."""
_TERM_DECAY, _LEAST_TERM_DROPOUT, _FIRST_TERM_WEIGHT = 0.3, 0.2, 0.006
"""Most terms are in few of a step's rows, so a strong decay would wipe out what they have learnt."""
_LEAST_PROBABILITY = 1e-3
"""Keeps a mislabelled row, which no space can place, from taking over the gradient."""


class Weights(NamedTuple):
    direct: Float32s
    """Inputs x coordinates."""
    hidden: Float32s
    bias: Float32s
    output: Float32s
    terms: Float32s
    """Terms x coordinates."""

    def coordinates(self, inputs: Float32s, terms: Any) -> Float32s:
        return inputs @ self.direct + np.maximum(inputs @ self.hidden + self.bias, 0) @ self.output + terms @ self.terms


@dataclass(frozen=True, eq=False)
class Examples:
    ramps: Ramps
    points: Float32s
    terms: Any
    """A sparse matrix, which has no columns if there is no text."""
    targets: Any
    """Classes, or standardised float32 values."""
    weights: Float32s
    units: Ints
    classify: bool


def train_network(examples: Examples, split: Split, chance: np.random.Generator) -> Weights:
    """Learns from `split.train`, and returns the weights that did best on `split.test`."""
    queries, voters = (
        chance.permutation(split.test)[:_STOPPING_QUERIES],
        chance.permutation(split.train)[:_STOPPING_VOTERS],
    )
    query_inputs, voter_inputs = (examples.ramps.inputs(examples.points[rows]) for rows in (queries, voters))
    query_terms, voter_terms = examples.terms[queries], examples.terms[voters]
    decay = min(_DECAY_ROWS / len(examples.points), _MOST_DECAY)
    optimizer = _AdamW(
        _random_weights(voter_inputs, voter_terms.shape[1], chance), [*[decay] * 4, min(decay, _TERM_DECAY)]
    )
    best, least_loss, best_step = optimizer.averaged, np.inf, 0
    for step in range(1, _MOST_STEPS + 1):
        rows = chance.choice(split.train, min(_VOTERS, len(split.train)), replace=False)
        optimizer.step(_gradient(examples, rows, optimizer.weights, chance))
        if step % (10 if step < 100 else 25 if step < 300 else 50) == 0:
            weights = optimizer.averaged
            distances = _distances(
                weights.coordinates(query_inputs, query_terms), weights.coordinates(voter_inputs, voter_terms)
            )
            loss, _ = vote_loss(examples, queries, voters, distances)
            if loss < least_loss:
                best, least_loss, best_step = weights, loss, step
            elif step > 1.5 * best_step + 50:
                break
    return best


def _random_weights(inputs: Float32s, term_count: int, chance: np.random.Generator) -> Weights:
    """Scaled so that the first distances are about 1."""
    width, size = inputs.shape[1], float(np.sqrt(inputs.var(axis=0).sum())) or 1.0
    return Weights(
        direct=chance.standard_normal((width, COORDINATES), np.float32) / (size * COORDINATES**0.5),
        hidden=chance.standard_normal((width, _HIDDEN), np.float32) / size,
        bias=np.zeros(_HIDDEN, np.float32),
        output=chance.standard_normal((_HIDDEN, COORDINATES), np.float32) / (_HIDDEN * COORDINATES) ** 0.5,
        terms=chance.standard_normal((term_count, COORDINATES), np.float32) * np.float32(_FIRST_TERM_WEIGHT),
    )


def _gradient(examples: Examples, rows: Ints, weights: Weights, chance: np.random.Generator) -> Weights:
    inputs = examples.ramps.inputs(examples.points[rows])
    dropped = min(_DROPOUT_ROWS / len(examples.points), _MOST_INPUT_DROPOUT)
    inputs *= _dropout(inputs.shape, dropped, chance)
    hidden = inputs @ weights.hidden + weights.bias
    gates = _dropout(hidden.shape, _HIDDEN_DROPOUT, chance) * (hidden > 0)
    hidden *= gates
    coordinates, terms = inputs @ weights.direct + hidden @ weights.output, None
    if weights.terms.size:
        terms = examples.terms[rows]
        terms.data *= _dropout((1, terms.nnz), max(dropped, _LEAST_TERM_DROPOUT), chance)[0]
        coordinates += terms @ weights.terms
    by_coordinate = coordinate_gradient(examples, rows, coordinates)[1]
    by_term = weights.terms if terms is None else terms.T @ by_coordinate
    by_hidden = (by_coordinate @ weights.output.T) * gates
    return Weights(
        inputs.T @ by_coordinate, inputs.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_coordinate, by_term
    )


def coordinate_gradient(examples: Examples, rows: Ints, voters: Float32s) -> tuple[float, Float32s]:
    """The loss of the first rows, and its gradient by the coordinates of all rows."""
    queries = voters[:_QUERIES]
    distances = _distances(queries, voters)
    loss, pulls = vote_loss(examples, rows[:_QUERIES], rows, distances)
    pulls /= distances
    gradient = voters * pulls.sum(axis=0)[:, np.newaxis] - pulls.T @ queries
    gradient[:_QUERIES] += queries * pulls.sum(axis=1, keepdims=True) - pulls @ voters
    return loss, gradient


def vote_loss(examples: Examples, queries: Ints, voters: Ints, distances: Float32s) -> tuple[float, Float32s]:
    """The log loss or the RMSE of the queries, and its gradient by their distances to the voters."""
    votes = np.where(examples.units[queries, np.newaxis] == examples.units[voters], np.float32(-1e4), -distances)
    votes -= votes.max(axis=1, keepdims=True)
    np.maximum(votes, -40, out=votes)  # Smaller weights would be subnormal numbers, which are slow.
    np.exp(votes, out=votes)
    votes *= examples.weights[voters]
    votes /= votes.sum(axis=1, keepdims=True)

    truth, shares = examples.targets[queries], examples.weights[queries] / examples.weights[queries].sum()
    said = truth[:, np.newaxis] == examples.targets[voters] if examples.classify else examples.targets[voters]
    answers = (votes * said).sum(axis=1)
    if examples.classify:
        loss, by_answer = -shares @ np.log(answers + _LEAST_PROBABILITY), -shares / (answers + _LEAST_PROBABILITY)
    else:
        loss = np.sqrt(shares @ np.square(answers - truth) + 1e-6)
        by_answer = shares * (answers - truth) / loss
    votes *= answers[:, np.newaxis] - said
    votes *= by_answer[:, np.newaxis]
    return float(loss), votes


def _distances(queries: Float32s, voters: Float32s) -> Float32s:
    squares = queries @ (-2 * voters.T)
    squares += np.square(queries).sum(axis=1, keepdims=True)
    squares += np.square(voters).sum(axis=1)
    np.maximum(squares, 1e-4, out=squares)  # The gradient divides by the distance.
    return np.sqrt(squares, out=squares)


def _dropout(shape: tuple[int, ...], share: float, chance: np.random.Generator) -> Float32s:
    """0 for that share of the entries, and for the rest what keeps the mean at 1. Bytes are the quickest to draw."""
    count, dropped = shape[0] * shape[1], round(256 * share)
    lots = chance.bit_generator.random_raw(count // 8 + 1).view(np.uint8)[:count].reshape(shape)
    return (lots >= dropped) * np.float32(256 / (256 - dropped))


class _AdamW:
    """It also keeps a running average of the weights, which is steadier than the last of them."""

    def __init__(self, weights: Weights, decays: list[float]) -> None:
        self.weights, self._decays, self._steps = weights, decays, 0
        self._averages = [each.copy() for each in weights]
        self._means, self._squares = ([np.zeros_like(each) for each in weights] for _ in range(2))

    @property
    def averaged(self) -> Weights:
        return Weights(*(each.copy() for each in self._averages))

    def step(self, gradients: Weights) -> None:
        self._steps += 1
        rate, newest = _LEARNING_RATE * min(1, self._steps / _WARM_UP_STEPS), min(1, max(0.02, 8 / self._steps))
        parts = zip(self.weights, gradients, self._means, self._squares, self._averages, self._decays, strict=True)
        for weights, gradient, mean, square, average, decay in parts:
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            weights *= 1 - rate * decay
            weights -= rate / (1 - 0.9**self._steps) * mean / (np.sqrt(square / (1 - 0.99**self._steps)) + 1e-8)
            average += newest * (weights - average)
