"""What each column of a table is for, and why."""

import re
from dataclasses import dataclass, replace

import numpy as np

from nearvote.model.arrays import Floats
from nearvote.model.features.category import CategoryFeature
from nearvote.model.features.cells import ANY_OTHER
from nearvote.model.features.embedding import EmbeddingFeature
from nearvote.model.features.feature import ColumnValues, Feature
from nearvote.model.features.kinds import FEATURE_KINDS
from nearvote.model.features.levels import commonest_spellings
from nearvote.model.features.vocabulary import count_texts
from nearvote.model.features.within import WithinFeature
from nearvote.model.features.words import words_of
from nearvote.options import FitOptions
from nearvote.tables import Table
from nearvote.tables.dates import order_of
from nearvote.tables.kinds import Description, listing, missing_option
from nearvote.tables.vectors import why_no_vector
from nearvote.training.data.embedders import DEFAULT_EMBEDDER, embedder_named
from nearvote.training.data.spellings import differs_in_case, merged_spellings, refuse_doubtful_letters
from nearvote.training.data.targets import Target
from nearvote_client.errors import InvalidInputError, quoted

NAMED_ID = re.compile(r"(?:^|[\W_])(?i:id|uuid|guid)$|[a-z](?:Id|ID)$")
_ID_WORD = "id|index|row|key|code|no|nr|number|account|phone"
_OWNER = "user|cust|customer|client|member|patient|order|item|product|record|row|emp|employee|account|phone|zip|post"
_NAMED_LIKE_ID = re.compile(rf"(?:(?:^|[\W_]|(?i:{_OWNER}))(?i:{_ID_WORD})|[a-z](?=[A-Z])(?i:{_ID_WORD}))\W*$")
_NAMED_ENTITY = re.compile(
    r"(?i)^(?:user|customer|client|member|patient|subject|participant|person|speaker|employee|student|account|session)"
    r"[\W_]?(?:id|no|nr|nbr|num|number|code|key|#)?$"
)
_NAMED_POSTCODE = re.compile(r"(?i)(?:^|[\W_])(?:zip|(?:zip|post|postal)[\W_]?code)$")
_NAMED_DATE = re.compile("(?i)date|day|time|since|joined|created|updated|born")
_PLAIN_WORD = r"\b[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{M}]*\b"
_FEWEST_WORDS_OF_PROSE = 4
_FEWEST_ROWS_TO_JUDGE = 20
_ROW_NUMBERS = "row numbers"


@dataclass(frozen=True)
class Role:
    column: str
    role: str
    """One of FEATURE_KINDS, the name of the option that claimed the column, or "left out"."""
    reason: str = ""
    """All that was decided for the user."""
    option: str = ""
    """What would decide otherwise."""
    feature: Feature | None = None

    @property
    def is_measured(self) -> bool:
        """Whether it has a part in the distance."""
        return self.role in FEATURE_KINDS and self.role != "within"

    @property
    def identifies(self) -> bool:
        """Whether rows that share a value of it are about the same person or thing."""
        is_named = NAMED_ID.search(self.column) or _NAMED_ENTITY.search(self.column)
        return self.role in ("id", "group") or (self.role == "left out" and bool(is_named))


def named_columns(options: FitOptions) -> list[str]:
    return [*(name for name, _ in _claims(options)), *options.show]


def assign_roles(table: Table, target: Target, options: FitOptions) -> list[Role]:
    """One role per column, in the table's order."""
    claimed: dict[str, str] = {}
    for name, claim in _claims(options):
        column = table.require(name)
        earlier = claimed.setdefault(column, claim)
        # One column may well identify, group and order the rows; but a target or a feature is nothing else.
        if earlier != claim and {earlier, claim} & {"target", *FEATURE_KINDS}:
            raise InvalidInputError(f"column {quoted(column)} cannot be both {earlier} and {claim}")
    roles = [Role(column, claimed[column]) if column in claimed else _infer(table, column) for column in table.columns]
    roles = [_as_prose(table, role) or role for role in roles]
    if not any(role.is_measured for role in roles):
        roles = [Role(role.column, "number") if role.reason == _ROW_NUMBERS else role for role in roles]
    if not any(role.is_measured for role in roles):
        why = next((f": {quoted(r.column)} is left out ({r.reason}); try {r.option}" for r in roles if r.option), "")
        raise InvalidInputError(f"{table.name} has no column to learn from{why}")
    optional = {table.require(name) for name in options.optional}
    for place, role in enumerate(roles):
        if role.role == "target":
            roles[place] = _explained_target(table, role.column, target, options)
        elif role.role == "within":
            roles[place] = _as_groups(table, role.column, options)
        elif role.role in FEATURE_KINDS:
            roles[place] = _with_feature(table, role, role.column in claimed, role.column in optional, options)
    return roles


def _claims(options: FitOptions) -> list[tuple[str, str]]:
    single = {"target": options.target, "id": options.id, "time": options.time, "group": options.group}
    single["within"] = options.within
    many = {"category": options.categorical, "number": options.numeric, "text": options.text}
    many |= {"embedding": options.embed, "ignored": options.ignore}
    claims = [(name, role) for role, name in (single | {"weight": options.sample_weight}).items() if name is not None]
    return claims + [(name, role) for role, names in many.items() for name in names]


def _infer(table: Table, column: str) -> Role:
    found = table.describe(column)
    if found.kind == "empty":
        return Role(column, "left out", "it has no values")
    if found.kind in ("category", "number") and _NAMED_ENTITY.search(column) and _names_entities(table, column):
        return Role(column, "left out", "named like an identifier", "--categorical or --id")
    if found.kind == "category":
        if not _recur(table, column):
            cause = why_no_vector(table.column(column).column) or "most values differ, like names"
            reason = ", ".join([cause, *found.reasons])
            return Role(
                column, "left out", reason, _either([*found.options, "--text", "--embed", "--categorical", "--id"])
            )
        if NAMED_ID.search(column):
            return Role(column, "left out", "named like an identifier", "--categorical or --id")
    if found.kind == "number" and not found.unit and _NAMED_POSTCODE.search(column) and _recur(table, column):
        return Role(column, "category", "named like a postcode", "--numeric")
    if found.kind == "number":
        read = table.feature(column, "number").read_column(table.column(column))
        if (found.doubt or read.problems) and NAMED_ID.search(column):
            return Role(column, "left out", "named like an identifier", "--categorical or --id")
        if not found.unit and (reason := _numbers_identify(column, read.values)):
            return Role(column, "left out", reason, "--numeric, --categorical or --id")
    return Role(column, found.kind)


def _as_prose(table: Table, role: Role) -> Role | None:
    """Unlike a name or an address, prose is mostly words without capitals or digits."""
    if role.role != "left out" or "--text" not in role.option:
        return None
    texts = table.texts(role.column).drop_nulls().head(1000)
    words, plain_words = (texts.str.count_matches(pattern).sum() for pattern in (r"\w+", _PLAIN_WORD))
    lengths = [len(text.split() if text.isascii() else words_of(text)) for text in texts]  # A link or path is one word.
    if np.median(lengths) < _FEWEST_WORDS_OF_PROSE or 2 * plain_words < words:
        return None
    return Role(role.column, "text", "prose", "--embed or --ignore")


def _recur(table: Table, column: str) -> bool:
    """Whether the values recur as levels do. In a short table they get the benefit of the doubt."""
    texts = table.texts(column).drop_nulls()
    return len(texts) < _FEWEST_ROWS_TO_JUDGE or texts.n_unique() <= len(texts) / 2


def _names_entities(table: Table, column: str) -> bool:
    """A column called "subject" may as well hold a few school subjects, or the subject lines of mail."""
    texts = table.texts(column).drop_nulls()
    return texts.n_unique() >= _FEWEST_ROWS_TO_JUDGE and texts.str.contains(r"^[^\s.,]*[0-9][^\s.,]*$").all()


def _numbers_identify(column: str, numbers: Floats) -> str:
    """Why these numbers look like identifiers, or nothing."""
    count, named = len(numbers), _NAMED_LIKE_ID.search(column) or NAMED_ID.search(column)
    counts_rows = (numbers.min(), numbers.max()) in ((0, count - 1), (1, count))
    if not (named or counts_rows) or not np.array_equal(numbers, np.round(numbers), equal_nan=True):
        return ""
    if NAMED_ID.search(column):
        return "named like an identifier"
    if count < _FEWEST_ROWS_TO_JUDGE or len(np.unique(numbers)) < count:
        return ""
    return _ROW_NUMBERS if counts_rows else "whole numbers that all differ"


def _with_feature(table: Table, role: Role, is_claimed: bool, is_optional: bool, options: FitOptions) -> Role:
    column, found = role.column, table.describe(role.column)
    remedy = "pass the column to --categorical or --ignore" + (" instead of --numeric" if is_claimed else "")
    remedy = "pass the column to --ignore" if role.role == "vector" else remedy
    if found.doubt and role.role == "number":
        raise InvalidInputError(
            f"{table.name}, column {quoted(column)}: {found.doubt}; convert them to one, or pass "
            f"{missing_option(column, ANY_OTHER)} to keep only those in {quoted(found.unit)}, or {remedy}"
        )
    feature = replace(table.feature(column, role.role), optional=is_optional)
    if isinstance(feature, EmbeddingFeature):
        feature = feature.with_embedder(embedder_named(options.embedder or DEFAULT_EMBEDDER))
    values = table.read(column, feature, remedy)
    feature = feature.as_found_in(table.column(column), values)
    if found.kind != role.role:
        found = Description(role.role).noting(role.reason, role.option) if role.reason else Description(role.role)
    if isinstance(feature, CategoryFeature):
        feature = replace(feature, keeps_case=options.case == "keep")
        found = _noting_spellings(found, table, column, feature.spellings(count_texts(values)), options)
    found = _noting_conventions(found, table, feature)
    return Role(column, role.role, ", ".join(found.reasons), "" if is_claimed else _either(found.options), feature)


def _as_groups(table: Table, column: str, options: FitOptions) -> Role:
    """To merge two tenants would show one the other's rows, so names that differ in case are a doubt."""
    feature = WithinFeature(name=column, gap_markers=table.declared_gaps(column), ignores_case=options.case == "ignore")
    counts = count_texts(table.read(column, feature))
    merged = commonest_spellings(counts, keeps_case=False)
    for text, name in sorted(merged.items()) if options.case is None else ():
        if differs_in_case({text: name}):
            raise InvalidInputError(
                f"{table.name}, column {quoted(column)}: {quoted(text)} and {quoted(name)} could be one group or two; "
                "say which with --case ignore or --case keep"
            )
    groups = feature.groups(ColumnValues(np.arange(len(counts), dtype=np.float64), list(counts)))
    return Role(column, "within", f"{len(np.unique(groups)):,} groups", feature=feature)


def _explained_target(table: Table, column: str, target: Target, options: FitOptions) -> Role:
    found = table.describe(column)
    if target.task == "classify":
        labels = target.labels(table, column)
        gaps = sorted(set(table.texts(column).drop_nulls().unique()) - labels.keys())
        found = Description("category", (f"rows with {listing(gaps)} have no target",) if gaps else ())
        found = _noting_spellings(found, table, column, labels, options)
    else:
        reasons = (*found.reasons, "in seconds") if found.kind in ("duration", "time of day") else found.reasons
        found = _noting_conventions(
            Description(found.kind, reasons, ("--task classify",) if reasons else ()), table, target.feature
        )
    return Role(column, "target", ", ".join(found.reasons), _either(found.options))


def _noting_spellings(
    found: Description, table: Table, column: str, levels: dict[str, str], options: FitOptions
) -> Description:
    if not (merged := merged_spellings(levels)):
        return found
    if options.case is None:
        refuse_doubtful_letters(table, column, levels)
    return found.noting(merged, "--case keep" if differs_in_case(levels) else "")


def _noting_conventions(found: Description, table: Table, feature: Feature) -> Description:
    """Adds what was settled for the file as a whole, where it bears on this column."""
    if order := order_of(feature.date_format):
        found = found.noting("day first" if order == "dmy" else "month first", "--date-order")
    if found.kind == "number" and table.decimal == "," and table.texts(feature.name).str.contains("[.,]").any():
        found = found.noting("with a decimal comma", "--decimal")
    if found.kind == "number" and _NAMED_DATE.search(feature.name) and _are_day_numbers(table, feature.name):
        found = found.noting("perhaps a spreadsheet's day numbers, which count as dates only if saved as dates")
    if declared := [marker for marker in table.declared_gaps(feature.name) if _occurs(table, feature.name, marker)]:
        found = found.noting(f"{listing(declared)} is declared a gap")
    return found


def _are_day_numbers(table: Table, column: str) -> bool:
    """Those of the years 1982 to 2050."""
    numbers = table.numbers(column)
    return bool(np.nanmin(numbers) > 30_000 and np.nanmax(numbers) < 55_000)


def _occurs(table: Table, column: str, marker: str) -> bool:
    feature = CategoryFeature(name=column, gap_markers=(marker,))
    return any(map(feature.is_gap_marker, table.texts(column).drop_nulls().unique()))


def _either(options: list[str] | tuple[str, ...]) -> str:
    return " or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]]))
