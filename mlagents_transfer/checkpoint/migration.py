"""Bring an earlier format's checkpoint to the present one."""

import math
from dataclasses import astuple
from typing import Any

from mlagents_transfer.returns.estimate import Estimate, Tally
from mlagents_transfer.returns.ledger import MAX_WAIT
from mlagents_transfer.returns.level import Level

_BEST_EPISODES = 24  # at least so many were behind a best model's figure in format 2
_PHASES = {"checking": "checking", "searching": "searching", "control": "searching", "done": "searching"}
_NO_EDIT: dict[str, Any] = {"edit": {"inputs": [], "actions": []}, "challenger": None, "decisions": []}
_NO_LOOK = {"current": 0, "candidates": None, "has_looked_twice": False}
_NO_RETURNS = astuple(Tally())


def migrated(states: dict[str, Any], version: int) -> dict[str, Any]:
    """Format 1 lacks only keys that a run can do without."""
    if version != 2:
        return states
    states = dict(states)
    if "best" in states:
        states["best"] = _best(states["best"])
    if "progress" in states:
        has_skill = bool(states.pop("hold", None))  # the best model takes the place of its anchor
        states["supervision"] = _supervision(
            states.pop("check", None) or {}, states.pop("progress"), has_skill
        )
    return states


def _tally(mean: float, error: float) -> tuple[Any, ...]:
    return astuple(Tally(_BEST_EPISODES, mean, error**2 * _BEST_EPISODES * (_BEST_EPISODES - 1), mean, mean))


def _best(best: dict[str, Any]) -> dict[str, Any]:
    returns = _tally(*best["result"][1:])
    return {"chosen_by": returns, "returns": returns, "conditions": [list(best["lesson"]), False]}


def _supervision(check: dict[str, Any], progress: dict[str, Any], has_skill: bool) -> dict[str, Any]:
    report, search, rival = (check.get(key) for key in ("report", "search", "rival"))
    gain = progress["last_gain"]
    supervisor = {
        "is_contest": bool(rival),
        "level": report and report.get("level") and _level(*report["level"]),
        "conditions": [list(progress["lesson"]), False],
        "has_skill": has_skill,
        # Its episodes may be long, and must not be taken for endless ones.
        "ledger": (False, False, 0.0 if progress["start"] is None else MAX_WAIT),
        "check": report and _check(report, search, bool(rival)),
        "hold": {"flawed_at": 0, "patience": 0},
        "progress": {
            "start": progress["start"],
            "last_gain": gain and (gain[0], _tally(*gain[1:])),
            "has_returned": False,
        },
        "matches": {"win_rate": report and report.get("win_rate"), "last": [_NO_RETURNS] * 2},
        "challenge": {"trial": None, "has_been_held": False, "stand_in_steps": None, "probation": None},
    }
    mappings = search and {key: search[key] for key in ("source", "guesses")}
    return {"supervisor": supervisor, "mappings": mappings, "rival": rival, **_NO_EDIT}


def _level(
    start: float, final: float, spread: float, error: float, counts_group: bool, is_rough: bool
) -> dict[str, Any]:
    estimate = Estimate(final, error, max(round((spread / error) ** 2), 2)) if error else Estimate(final)
    beginner = None if is_rough else Estimate(start)
    extremes = (final - spread, final + spread)
    return Level(
        estimate, beginner, spread, extremes, 0.0, math.inf, (0, 0), counts_group=counts_group
    ).state_dict()


def _check(report: dict[str, Any], search: dict[str, Any] | None, is_contest: bool) -> dict[str, Any]:
    """A verdict that it has given is not repeated, since weaker evidence was behind it. A warning stands."""
    is_done = report["is_judged" if is_contest else "is_done"]
    phase = "training" if is_done else "testing" if is_contest else "judging"
    returns = search and {guess: astuple(Tally.of(totals)) for guess, totals in search["returns"].items()}
    return {
        "phase": _PHASES[search["stage"]] if search else phase,
        "verdict": "short" if report.get("is_missing") else None,
        "search": search and {"has_begun": search["stage"] != "checking", "returns": returns, **_NO_LOOK},
        "returns": [_NO_RETURNS] * 3,
        "start": report.get("start"),
        "has_given_up": bool(report.get("has_given_up")),
        **{"outcome": None, "strange": None, "beginner": None, "own_steps": 0, "current": 0},
        **dict.fromkeys(["is_edited", "is_mapping_tried", "was_teaching"], False),
    }
