"""Fits boosted trees with XGBoost, and keeps them as a `Forest`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import xgboost

from nearvote.model.arrays import Bools, Float32s, Floats, Ints
from nearvote.model.forest import DEPTH, Forest
from nearvote.training.data.splits import Split

_MOST_ROUNDS, _PATIENCE = 600, 30
_PARAMETERS = {"eta": 0.08, "max_depth": DEPTH, "colsample_bytree": 0.6, "subsample": 0.8, "lambda": 2, "nthread": 1}


class _Tree(msgspec.Struct):
    """A tree in XGBoost's JSON format. A leaf has -1 for its children, and its value in place of a condition."""

    left_children: list[int]
    right_children: list[int]
    split_indices: list[int]
    split_conditions: list[float]
    default_left: list[int]


class _Trees(msgspec.Struct):
    trees: list[_Tree]
    tree_info: list[int]


@dataclass(frozen=True, eq=False)
class Boosting:
    points: Float32s
    targets: Any
    """Classes, or standardised values."""
    weights: Floats
    class_count: int
    seed: int

    def stopped_early(self, split: Split) -> xgboost.Booster:
        """Trees that learnt from `split.train` for as long as that helped on `split.test`."""
        training = self.matrix(split.train)
        booster = xgboost.train(
            self._parameters,
            training,
            _MOST_ROUNDS,
            evals=[(self.matrix(split.test), "held_out")],
            early_stopping_rounds=_PATIENCE,
            verbose_eval=False,
        )
        return booster[: booster.best_iteration + 1]

    def of_all_rows(self, rounds: int) -> xgboost.Booster:
        return xgboost.train(self._parameters, self.matrix(np.arange(len(self.points))), rounds)

    def matrix(self, rows: Ints) -> xgboost.DMatrix:
        points = self.points[rows]
        points[(points == 0) & self.is_sparse] = np.nan
        return xgboost.DMatrix(points, self.targets[rows], weight=self.weights[rows], nthread=1)

    def forest_of(self, booster: xgboost.Booster) -> Forest:
        """Its scores are a value, the log-odds of the second of two classes, or a logit for each class."""
        model = msgspec.json.decode(booster.save_raw("json"), type=dict[str, msgspec.Raw])["learner"]
        for key in ("gradient_booster", "model"):
            model = msgspec.json.decode(model, type=dict[str, msgspec.Raw])[key]
        saved = msgspec.json.decode(model, type=_Trees)
        left, right, columns, conditions, default_left = (
            np.array([entry for tree in saved.trees for entry in getattr(tree, field)])
            for field in _Tree.__struct_fields__
        )
        roots = np.cumsum([0, *(len(tree.left_children) for tree in saved.trees[:-1])])[:, np.newaxis]
        zero_goes_right = np.where(self.is_sparse[columns], default_left == 0, conditions <= 0)

        # Level by level, in all trees at once. A leaf above the last level becomes both of its own children.
        levels = [roots]
        for _ in range(DEPTH):
            nodes = levels[-1]
            children = [np.where(side[nodes] < 0, nodes, roots + side[nodes]) for side in (left, right)]
            levels.append(np.stack(children, axis=2).reshape(len(roots), -1))
        inner = np.concatenate(levels[:-1], axis=1)
        return Forest(
            splits=(2 * columns + zero_goes_right)[inner].astype(np.int32),
            thresholds=conditions[inner].astype(np.float32),
            leaves=conditions[levels[-1]].astype(np.float32),
            outputs=np.array(saved.tree_info, np.int32),
            bias=np.zeros(self.class_count if self.class_count > 2 else 1),
        )

    @cached_property
    def is_sparse(self) -> Bools:
        """The zeros of such a column are passed as missing, since XGBoost spends no time on those."""
        return 2 * np.count_nonzero(self.points, axis=0) < len(self.points)

    @property
    def _parameters(self) -> dict[str, Any]:
        """Each base score means a score of 0."""
        task: dict[str, Any] = {"objective": "reg:squarederror", "base_score": 0, "min_child_weight": 5}
        if self.class_count == 2:
            task = {"objective": "binary:logistic", "base_score": 0.5}
        elif self.class_count:
            task = {"objective": "multi:softprob", "base_score": 0, "num_class": self.class_count}
        return _PARAMETERS | task | {"seed": self.seed}
