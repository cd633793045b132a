import json
import re
from pathlib import Path

import msgspec

from plait_protocol import events as e
from plait_protocol.codes import FindingKind, Reason

DOCS = Path(__file__).parents[2] / "docs"


def test_a_code_is_its_string_to_a_program():
    ended = e.decode_event(b'{"type": "AiCompleted", "status": "error", "reason": "bad_key"}')
    assert ended.reason is Reason.BAD_KEY and ended.reason.stops_the_plan
    assert (f"{ended.reason}", repr(ended.reason), {"bad_key": 1}[ended.reason]) == ("bad_key", "'bad_key'", 1)


def test_a_reason_of_a_newer_plait_decodes_as_an_ordinary_failure_and_is_passed_on_unchanged():
    ended = e.decode_event(b'{"type": "AiCompleted", "status": "error", "reason": "solar_flare"}')
    reason = ended.reason
    assert (reason, reason.phrase) == ("solar_flare", "solar flare")
    assert (reason.is_failure, reason.is_replanned, reason.stops_the_plan, reason.runs_again) == (1, 1, 0, 0)
    assert json.loads(msgspec.json.encode(ended))["reason"] == "solar_flare"


def test_a_finding_of_a_newer_plait_decodes_and_blocks_nothing():
    found = e.decode_event(b'{"type": "FindingReported", "kind": "omen", "path": null, "detail": ""}').finding
    assert found.kind == "omen" and not found.kind.fails_the_subtask


def test_the_manual_names_every_kind_of_finding():
    named = set(re.findall(r"`(\w+)`", (DOCS / "findings.md").read_text() + (DOCS / "using.md").read_text()))
    assert set(FindingKind) - named == set()
