"""Straight-line rules over recorded results.

A lane is a generator that runs from its top on every turn, and is dropped at its first yield: an effect whose result
is not on record yet, or the events that it has reached. So it keeps no state of its own, and a resume needs none.
"""

import hashlib
from collections.abc import Generator
from typing import TypeVar

import msgspec

from plait.merger.ledger import Ledger
from plait_protocol import effects as fx
from plait_protocol import events as e

T = TypeVar("T")
Move = fx.Effect | list[e.Event]
Lane = Generator[Move, None, T]
Building = fx.Draft | fx.Settle | fx.Compose | fx.Vet | fx.Compare


def key(effect: Building) -> str:
    return hashlib.blake2b(msgspec.json.encode(effect), digest_size=10).hexdigest()


def built(ledger: Ledger, effect: Building) -> Lane[e.TreeBuilt]:
    if (name := key(effect)) not in ledger.built:
        yield effect
    return ledger.built[name]


def checked(ledger: Ledger, command: str, commit: str | None, run: int = 1) -> Lane[e.CheckFinished]:
    runs = ledger.checks.get((command, commit), [])
    if len(runs) < run:
        yield fx.Check(commit, command, run)
    return runs[run - 1]
