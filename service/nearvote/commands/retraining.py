"""Decides whether a new version may replace the current one: callers must keep working, and it must not be worse."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from nearvote.commands.inherited import recorded_options
from nearvote.commands.paired import FEWEST_ROWS, Paired, score_both
from nearvote.commands.provenance import saved_scores, scores_in
from nearvote.evaluation.scores import FIGURES
from nearvote.model.features.feature import Feature
from nearvote.model.features.levels import Levels
from nearvote.model.model import Model
from nearvote.results import Retraining, SavedScores, Scorecard, Side
from nearvote.store.manifest import Manifest
from nearvote.tables.kinds import listing
from nearvote.training.trainer import Trained
from nearvote_client.errors import quoted

_MINOR_CLASS = 0.01
"""A class with less than this share of the rows may well be absent from the next table."""


def judge(trained: Trained, manifest: Manifest, current: Model) -> Retraining:
    new, theirs, ours = trained.model, saved_scores(manifest), scores_in(trained.provenance)
    objections = list(_broken_callers(current, new, theirs["prior"]))
    paired = score_both(trained, current, ours) if trained.trial and not objections else None
    current_side = _side(current, manifest.rows, theirs, paired and paired.current)
    new_side = _side(new, trained.summary["train_rows"], ours, paired and paired.new)
    if not objections:
        objections += _losses(current_side, new_side, paired)
    name, rows = (paired.figure.name, paired.rows) if paired else (ours["cv"]["name"], 0)
    return {"score": name, "rows": rows, "current": current_side, "new": new_side, "objections": objections}


def changed_options(trained: Trained, manifest: Manifest) -> list[str]:
    before, after = recorded_options(manifest.provenance.options), trained.provenance.options
    changes = [
        f"{name.replace('_', '-')} was {_spelled(before.get(name))} and is {_spelled(after.get(name))}"
        for name in dict.fromkeys([*before, *after])
        if name != "target" and before.get(name) != after.get(name)
    ]
    hint = "; --same-options repeats the earlier ones" if before.keys() - after.keys() else ""
    return [f"The options differ from those of {manifest.version}: {', '.join(changes)}{hint}."] if changes else []


def _spelled(option: object) -> str:
    if isinstance(option, list):
        return listing(option) if option else "unset"
    return "unset" if option is None else str(option)


def accepting_the_same_gaps(new: Model, current: Model) -> Model:
    """Callers who could leave a feature missing still can, even if the new table happens to have no gap there."""
    optional = {feature.name for feature in current.encoder.schema.features if feature.optional}
    features = (replace(each, optional=each.optional or each.name in optional) for each in new.encoder.schema.features)
    return replace(new, encoder=new.encoder.with_features(features))


def _side(model: Model, rows: int, scores: SavedScores, score: float | None) -> Side:
    rows, card = len(model.seen.numbers) if model.seen else rows, scores.get("fold_test", scores["test"]).copy()
    card.pop("subgroups", None)
    return {"version": model.version, "rows": rows, "classes": list(model.classes), "score": score, "own_test": card}


def _broken_callers(current: Model, new: Model, prior: list[float]) -> Iterator[str]:
    if bool(current.classes) != bool(new.classes):
        yield f"It answers with {'classes' if new.classes else 'a quantity'}, which callers do not expect."
        return
    missing = [(label, share) for label, share in zip(current.classes, prior, strict=False) if label not in new.classes]
    respelled = Levels(new.classes)
    if gone := [label for label, share in missing if share >= _MINOR_CLASS or respelled.find(label) is not None]:
        yield f"It never answers {listing(gone)}, which callers expect. Its classes are {listing(new.classes)}."
    elif new.classes and current.label_type != new.label_type and "str" in (current.label_type, new.label_type):
        yield f"Its predictions are of the type {new.label_type}, and callers expect {current.label_type}."
    before = {feature.name: feature for feature in current.encoder.schema.features}
    if added := [name for name in new.features if name not in before]:
        yield f"It needs {listing(added)}, which callers do not send."
    elif dropped := [name for name in before if name not in new.features]:
        yield f"It no longer takes {listing(dropped)}, so it would refuse callers who send no names."
    elif new.features != current.features:
        yield "Its features are in another order, so it would refuse callers who send no names."
    for feature in new.encoder.schema.features:
        if (old := before.get(feature.name)) and (
            old.expected != feature.expected or old.unit not in ("", feature.unit)
        ):
            yield f"It reads {quoted(feature.name)} as {_reading(feature)}, and callers send {_reading(old)}."


def _reading(feature: Feature) -> str:
    return f"a {feature.role} in {quoted(feature.unit)}" if feature.unit else f"a {feature.role}"


def _losses(current: Side, new: Side, paired: Paired | None) -> Iterator[str]:
    if paired and paired.is_clearly_worse:
        scores = f"{paired.figure.format(paired.new)} against {paired.figure.format(paired.current)}"
        yield f"It is clearly worse on {paired.rows:,} rows that neither has seen: {paired.figure.title} {scores}."
    # On a table with broken labels both versions fail alike, and only the current one's own test shows the loss.
    key = "r2" if not new["classes"] else "roc_auc" if len(new["classes"]) == 2 else "balanced_accuracy"
    before, after = _skill(current["own_test"], key), _skill(new["own_test"], key)
    has_lost = before and after and before.low > 0 and after.value < before.value / 2 and after.high < before.low
    # But if the world has become harder to predict, the new version beats both guessing and the current one.
    has_adapted = after and after.low > after.value / 2 > 0 and paired and paired.is_clearly_better
    if has_lost and not has_adapted:
        scores = " against ".join(
            FIGURES[key].format(FIGURES[key].value_in(side["own_test"]) or 0) for side in (new, current)
        )
        yield f"It has lost most of the lead over guessing: {FIGURES[key].title} {scores}, each on its own test."
    holds_up = paired and paired.rows >= FEWEST_ROWS and paired.gain(-2) >= -paired.skill / 2
    if 2 * new["rows"] < current["rows"] and not holds_up:
        rows = f"{new['rows']:,} rows instead of {current['rows']:,}"
        yield f"It learnt from {rows}, and its test cannot show that it is as good."


class _Skill(NamedTuple):
    """A score's distance from the baseline, with its 95% interval."""

    value: float
    low: float
    high: float


def _skill(card: Scorecard, key: str) -> _Skill | None:
    value, plain = FIGURES[key].value_in(card), FIGURES[key].value_in(card.get("baseline", {}))
    if value is None or plain is None or key not in card["intervals"]:
        return None
    return _Skill(value - plain, *(edge - plain for edge in card["intervals"][key]))
