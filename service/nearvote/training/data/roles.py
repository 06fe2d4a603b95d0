"""What each column of a table is for, and why."""

import re
from dataclasses import dataclass

import numpy as np

from nearvote.model.features.kinds import FEATURE_KINDS
from nearvote.model.features.schema import Schema
from nearvote.options import FitOptions
from nearvote.tables import Table
from nearvote_client.errors import InvalidInputError, quoted

_NAMED_ID = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_NAMED_LIKE_ID = re.compile(r"(?i)(?:id|index|row|key|code|no|nr|number|account|phone)\W*$")
_FEWEST_ROWS_TO_JUDGE = 20


@dataclass(frozen=True)
class Role:
    column: str
    role: str
    """One of FEATURE_KINDS, the name of the option that claimed the column, or "left out"."""
    reason: str = ""
    option: str = ""
    """What would change the role."""


def named_columns(options: FitOptions) -> list[str]:
    return [name for name, _ in _claims(options)]


def assign_roles(table: Table, options: FitOptions) -> list[Role]:
    """One role per column, in the table's order."""
    claimed: dict[str, str] = {}
    for name, role in _claims(options):
        column = table.require(name)
        earlier = claimed.setdefault(column, role)
        # One column may well identify, group and order the rows; but a target or a feature is nothing else.
        if earlier != role and {earlier, role} & {"target", *FEATURE_KINDS}:
            raise InvalidInputError(f"column {quoted(column)} cannot be both {earlier} and {role}")
    roles = [Role(column, claimed[column]) if column in claimed else _infer(table, column) for column in table.columns]
    if not any(role.role in FEATURE_KINDS for role in roles):
        roles = [Role(role.column, "number") if role.reason == "row numbers" else role for role in roles]
    if not any(role.role in FEATURE_KINDS for role in roles):
        why = next((f": {quoted(r.column)} is left out ({r.reason}); try {r.option}" for r in roles if r.option), "")
        raise InvalidInputError(f"{table.name} has no column to learn from{why}")
    return roles


def schema_from(table: Table, roles: list[Role], options: FitOptions) -> Schema:
    """A feature for each column whose role is a kind of feature."""
    optional = {table.require(name) for name in options.optional}
    features = (
        FEATURE_KINDS[role.role](kind=role.role, name=role.column, optional=role.column in optional)
        for role in roles
        if role.role in FEATURE_KINDS
    )
    found = tuple(feature.as_found_in(table.column(feature.name)) for feature in features)
    return Schema(found, tuple(table.columns), table.decimal)


def _claims(options: FitOptions) -> list[tuple[str, str]]:
    single = {"target": options.target, "id": options.id, "time": options.time, "group": options.group}
    many = {"category": options.categorical, "number": options.numeric, "text": options.text, "ignored": options.ignore}
    claims = [(name, role) for role, name in (single | {"weight": options.sample_weight}).items() if name is not None]
    return claims + [(name, role) for role, names in many.items() for name in names]


def _infer(table: Table, column: str) -> Role:
    kind = table.kind(column)
    if kind == "empty":
        return Role(column, "left out", "it has no values")
    if kind == "category":
        texts = table.texts(column).drop_nulls()
        if len(texts) >= _FEWEST_ROWS_TO_JUDGE and texts.n_unique() > len(texts) / 2:
            return Role(column, "left out", "most values differ, like names", "--text, --categorical or --id")
        if _NAMED_ID.search(column):
            return Role(column, "left out", "named like an identifier", "--categorical or --id")
    if kind == "number" and (reason := _numbers_identify(column, table.numbers(column))):
        return Role(column, "left out", reason, "--numeric, --categorical or --id")
    return Role(column, kind)


def _numbers_identify(column: str, numbers: np.ndarray) -> str:
    """Why these numbers look like identifiers, or nothing."""
    count, named = len(numbers), _NAMED_LIKE_ID.search(column)
    counts_rows = (numbers.min(), numbers.max()) in ((0, count - 1), (1, count))
    if not (named or counts_rows) or not np.array_equal(numbers, np.round(numbers), equal_nan=True):
        return ""
    if _NAMED_ID.search(column):
        return "named like an identifier"
    if count < _FEWEST_ROWS_TO_JUDGE or len(np.unique(numbers)) < count:
        return ""
    return "row numbers" if counts_rows else "whole numbers that all differ"
