"""The keys under which the Merger stores its results."""

from plait.core import effects as fx
from plait.core.merger.workflow import key


def test_a_key_is_the_one_that_the_first_release_stored():
    assert key(fx.DiffCommits((("a", "b"),))) == "0057bbe949bf1da7ac50"
