"""Takes rows out of a trained model, and every trace of them out of what is saved beside it."""

from copy import deepcopy
from dataclasses import replace

from nearvote.commands.provenance import scores_in
from nearvote.model.arrays import Bools
from nearvote.model.model import Model, NewRows
from nearvote.results import Scorecard
from nearvote.store.erasures import Erasures
from nearvote.training.trainer import Trained

_ERASED = "(erased)"


def erased_rows(model: Model, erasures: Erasures, table_sha256: str) -> Bools:
    assert model.seen is not None
    keys = dict(zip(model.seen.belonging.identifiers, model.seen.marks.keys.T, strict=True))
    return erasures.covers(keys, table_sha256, model.seen.numbers)


def with_other_rows(trained: Trained, kept: Bools, added: NewRows | None = None) -> Trained:
    """The scores stay. The plots go, since they show single rows, and so does any text that may quote a cell."""
    before = trained.model
    model = before.with_rows(kept, added).without_empty_classes()
    summary, scores = deepcopy(trained.summary), scores_in(trained.provenance)
    gone = set(before.classes) - set(model.classes)
    for card in (summary["test"], scores["test"], scores.get("fold_test", summary["test"])):
        card.pop("subgroups", None)  # A subgroup may be named after an erased row.
        _forget_classes(card, gone)
    for column in summary["columns"] if not kept.all() else ():
        if '"' in column["reason"]:
            column["reason"] = column["option"] = ""
    summary.update({"train_rows": len(model.origins.rows), "classes": list(model.classes), "search": model.search.name})

    if model.classes:
        shares, positive = dict(zip(before.classes, scores["prior"], strict=False)), before.classes[scores["positive"]]
        scores["prior"] = [shares.get(label, 0.0) for label in model.classes]
        scores["positive"] = 0 if positive in gone else model.classes.index(positive)
    options = trained.provenance.options
    if gone:
        options = {
            name: value
            for name, value in options.items()
            if name not in ("positive", "costs") or not any(label in str(value) for label in gone)
        }
    provenance = trained.provenance.model_copy(update={"scores": scores, "options": options})
    return replace(trained, model=model, summary=summary, plots={}, provenance=provenance)


def _forget_classes(card: Scorecard, gone: set[str]) -> None:
    for label in gone:
        card.get("recall", {}).pop(label, None)
        card.get("class_rows", {}).pop(label, None)
    for labelled in (card.get("confusion"), card.get("costs")):
        if labelled:
            labelled["labels"] = [_ERASED if label in gone else label for label in labelled["labels"]]
    if card.get("positive") in gone:
        card["positive"] = _ERASED
