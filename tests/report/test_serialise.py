"""Typed results become the documented JSON, and are rebuilt from it."""

import json
import pickle
from dataclasses import dataclass, field, fields

import numpy as np
from support.reports import sample

from subdisc_sql.model.messages import Message, Severity
from subdisc_sql.results.audit import Findings, Status
from subdisc_sql.results.evaluation import EvaluationResult
from subdisc_sql.results.serialise import FLAT, from_json, to_json


@dataclass(frozen=True)
class Range:
    ends: tuple[float, float | None]


@dataclass(frozen=True)
class Finding:
    status: Status
    range: Range = field(metadata=FLAT)
    parts: tuple["Finding", ...] = ()
    notes: tuple[Message, ...] = ()


def test_fields_are_keys_and_flat_ones_join_their_owner():
    found = Finding(Status.LEAK, Range((np.float32(0.5), np.inf)), notes=(Message("A.", "B."),))
    expected = {"status": "leak", "ends": [0.5, None], "parts": [], "notes": ["A. B."]}
    assert json.dumps(to_json(found)) == json.dumps(expected)


def test_a_document_may_lack_keys_that_have_a_default_and_hold_unknown_ones():
    part = {"status": "clear", "ends": [1, 2]}
    found = from_json(Finding, {"status": "leak", "ends": [0, None], "parts": [part], "more": 1})
    assert found == Finding(Status.LEAK, Range((0, None)), (Finding(Status.CLEAR, Range((1, 2))),))
    assert found.parts[0].status is Status.CLEAR


def test_a_message_regains_its_parts_from_the_stored_notes():
    warning = Message.warning("'a' is the target.", "Use --ignore.")
    document = to_json(Finding(Status.LEAK, Range((0, 1)), notes=(warning, Message("Other."))))
    first, second = from_json(Finding, document, [pickle.loads(pickle.dumps(warning))]).notes
    assert (first.severity, first.advice) == (Severity.WARNING, "Use --ignore.")
    assert (second.severity, second.fact) == (Severity.NOTE, "Other.")


def test_an_evaluation_is_rebuilt_from_its_json():
    evaluation = sample("evaluation")
    document = json.loads(json.dumps(evaluation.to_dict()))
    assert from_json(EvaluationResult, document) == evaluation.result


def test_an_audit_is_rebuilt_from_its_json():
    audit = sample("audit")
    rebuilt = from_json(Findings, json.loads(json.dumps(audit.to_dict())))
    assert audit.rules and audit.models and audit.anonymity
    for name in {each.name for each in fields(Findings)} - {"options"}:
        assert getattr(rebuilt, name) == getattr(audit, name)
    assert rebuilt.settings == audit.settings
