"""`apply` at a terminal, when a finding blocks it."""

from support.sample import command
from support.tokens import LEAK


def test_apply_shows_what_blocks_it_and_goes_on_only_after_a_yes(repo, window):
    repo.run(command("A", LEAK))
    for answer, status in (("\r", 1), ("y\r", 0)):
        screen = window("apply")
        screen.type("y\r")  # typed before the question, so it is no answer
        screen.shows("Apply it all the same?")
        assert "Line 1 of conf.py" in screen.visible
        screen.type(answer)
        screen.exits(status)
        assert (repo.root / "conf.py").exists() == (status == 0)
