from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.core.merger.blame import Blame, Trial


def blame(deps, failures):
    """Who is named, and the sets that were checked. `failures` gives the check's complaints about a set."""
    tried = []

    def run(steps):
        yield from ()
        tried.append(set(steps))
        return Trial(not failures(set(steps)), " ".join(failures(set(steps))[:1]))

    try:
        next(Blame(list(deps), deps, failures(set(deps))[0], run).culprits())
    except StopIteration as done:
        return {step for step in done.value if step}, tried


def breaks(*sets):
    return lambda steps: ["+".join(broken) for broken in sets if set(broken) <= steps]


def test_any_pair_among_sixteen_is_named_within_eleven_trials():
    """With the first failure, its rerun and the base, that makes fourteen checks."""
    deps = dict.fromkeys("abcdefghijklmnop", ())
    for pair in combinations(deps, 2):
        named, tried = blame(deps, breaks(pair))
        assert (named, len(tried) <= 11) == (set(pair), True)


def test_a_subtask_is_blamed_alone_only_if_it_fails_with_just_its_dependencies():
    deps = {"a": (), "b": (), "c": ("a",), "d": ()}
    assert blame(deps, breaks("ac"))[0] == {"c"}
    assert blame(deps, breaks("bc"))[0] == {"b", "c"}


def test_of_several_breaks_one_is_named_whole():
    assert blame(dict.fromkeys("abcdef", ()), breaks("ad", "be"))[0] in ({"a", "d"}, {"b", "e"})


def test_of_several_breaks_the_one_that_the_final_output_shows_is_named():
    assert blame(dict.fromkeys("abcd", ()), breaks("bd", "ac"))[0] == {"b", "d"}
    assert blame(dict.fromkeys("abcd", ()), breaks("ac", "bd"))[0] == {"a", "c"}


@pytest.mark.parametrize(
    ("of_a", "of_b", "named"),
    [("x y and much else", "x", "b"), ("x", "y", "a"), ("", "x else", "b"), ("other", "words", "a")],
)
def test_the_likeliest_break_has_most_of_its_words_in_the_final_output_or_else_is_the_earliest(of_a, of_b, named):
    outputs = {"": [], "a": [of_a], "b": [of_b], "ab": ["x y"]}
    assert blame(dict.fromkeys("ab", ()), lambda steps: outputs["".join(sorted(steps))])[0] == {named}


def test_a_partner_is_found_behind_a_break_that_was_mended_later():
    def failures(steps):
        return [*(["red"] if "r" in steps and "m" not in steps else []), *breaks("xy")(steps)]

    assert blame({"r": (), "y": (), "m": ("r",), "z": (), "x": ()}, failures)[0] == {"x", "y"}


def test_with_many_breaks_the_search_stops_after_about_sixty_trials_with_a_guilty_step():
    steps = [f"s{n}" for n in range(100)]
    named, tried = blame(dict.fromkeys(steps, ()), breaks(*([step] for step in steps)))
    assert (named, len(tried) <= 60) == ({"s0"}, True)


@st.composite
def graphs(draw):
    order = "abcdefgh"
    return {id: tuple(draw(st.sets(st.sampled_from(order[:n]), max_size=2))) if n else () for n, id in enumerate(order)}


@given(graphs(), st.sets(st.sampled_from("abcdefgh"), min_size=1, max_size=2))
def test_only_sets_closed_under_deps_are_tried_and_the_guilty_are_named(deps, guilty):
    named, tried = blame(deps, breaks(sorted(guilty)))
    assert all(set(deps[step]) <= steps for steps in tried for step in steps)
    assert named and named <= guilty


@given(st.permutations("rmxyz").filter(lambda order: order.index("r") < order.index("m")), st.sampled_from(["x", "xy"]))
def test_a_break_that_a_later_subtask_mended_is_never_named(order, guilty):
    def failures(steps):
        return [*(["red"] if "r" in steps and "m" not in steps else []), *breaks(guilty)(steps)]

    assert blame({id: ("r",) if id == "m" else () for id in order}, failures)[0] == set(guilty)
