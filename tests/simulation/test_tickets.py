import pytest

from plait.core.tickets import comments, ticket
from plait.simulation import replay
from plait.simulation.ticket_story import TicketStory


def violations(count):
    return ((seed, found) for seed in range(count) if (found := TicketStory(seed).play()))


def test_no_story_loses_a_ticket_or_does_anything_twice():
    assert not list(violations(1500))


@pytest.mark.parametrize(
    ("owner", "name", "bug", "violation"),
    [
        (comments, "is_order", lambda comment: not comments.key_of(comment), "no stranger's word reaches a model"),
        (comments, "agrees", lambda comment: True, "a change of CI waits for a maintainer's word"),
        (comments, "own_keys", lambda found: set(), None),
        (ticket, "MAX_UNASKED", 99, "rounds that nobody asked for are bounded"),
    ],
)
def test_a_planted_bug_is_caught_and_can_be_replayed(monkeypatch, owner, name, bug, violation):
    monkeypatch.setattr(owner, name, bug)
    seed, found = next(each for each in violations(3000) if violation in (None, each[1]))
    assert replay(f"ticket-{seed}")[1] == found
