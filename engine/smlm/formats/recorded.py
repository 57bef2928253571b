"""The history of a table that has just been read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.history import READ, History, Origin
from engine.smlm.field import Field, identity
from engine.smlm.formats.stored import StoredTable, TableOptions
from engine.smlm.simulation import simulation_history

# The steps that version 0.1.0 wrote among a table's settings, and which this package takes from there.
_EARLIER_STEPS = ("read", "simulate", "prepare")


def with_reading(
    field: Field, stored: StoredTable, origin: Origin | None, options: TableOptions, found: Mapping[str, Any]
) -> Field:
    """The field with the history that its file holds, or else with one that starts at `origin`."""
    answers = {name: value for name, value in vars(options).items() if value}
    if stored.history:
        return field.with_history(stored.history.then(READ, answers, **found) if answers else stored.history)
    assert origin
    origin = replace(origin, name=field.source, aliases=(identity(field),))
    if stored.pixel_nm and not options.pixel_nm:  # it may be in a sidecar, which is no part of the origin
        answers["stated_pixel_nm"] = stored.pixel_nm
    if "simulate" in field.settings:
        history = simulation_history(**field.settings["simulate"], aliases=(origin.id, *origin.aliases))
    else:
        history = History.start(origin, answers, notes=field.notes).with_outcome(
            **{**found, **field.settings.get("read", {})}
        )
    if "prepare" in field.settings:
        history = after_earlier_preparation(history, field.settings["prepare"])
    settings = {name: value for name, value in field.settings.items() if name not in _EARLIER_STEPS}
    return replace(field, settings=settings, recorded=history)


def after_earlier_preparation(history: History, record: Mapping[str, Any]) -> History:
    """`history`, and then the preparation that version 0.1.0 recorded among a table's settings."""
    settings, steps = {name: value for name, value in record.items() if name != "steps"}, record.get("steps", [])
    outcome = {"rows": steps[-1]["rows_out"], "steps": steps} if steps else {}
    return replace(history.then("prepared", settings, **outcome), version="0.1.0", code="")
