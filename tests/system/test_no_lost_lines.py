"""Random edits on real git: a line that a subtask wrote goes only for a reason that is on record."""

from itertools import count

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.sample import command
from support.steps import decide, pending
from support.trees import contents

FILES = {name: "".join(f"{name} began with line {n}\n" for n in range(8)) for name in ("f", "g")}
EDITS = {
    "insert": "awk '{{ print }} NR == {at} {{ print \"{line}\" }}' {file} > new && mv new {file}",
    "replace": "awk '{{ print NR == {at} ? \"{line}\" : $0 }}' {file} > new && mv new {file}",
    "drop": "awk 'NR != {at}' {file} > new && mv new {file}",
    "add": "echo {line} >> h",
    "rename": "mv {file} {file}-{id}",
    "delete": "rm {file}",
}
edits = st.tuples(
    st.sampled_from(["insert", "replace"] * 3 + list(EDITS)), st.sampled_from(["f", "f", "g"]), st.integers(1, 8)
)


@st.composite
def subtasks(draw):
    specs, numbers = [], count()
    for id in "ABCD"[: draw(st.integers(3, 4))]:
        steps = [
            f"if [ -e {file} ]; then {EDITS[kind].format(file=file, at=at, id=id, line=f'{id}{next(numbers)}')}; fi"
            for kind, file, at in draw(st.lists(edits, min_size=1, max_size=3))
        ]
        deps = draw(st.lists(st.sampled_from([spec.id for spec in specs]), max_size=1)) if specs else []
        specs.append(command(id, "; ".join(steps), *deps))
    return specs


def lines(repo, commit):
    return {line for text in contents(repo, commit).values() for line in text.splitlines()}


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(subtasks(), st.sampled_from(["", "true"]), st.sampled_from(["layers", "eager"]), st.sampled_from("ab"))
def test_no_written_line_vanishes_without_a_record(repo, specs, check, schedule, side):
    repo.commit(FILES)
    report = repo.run(*specs, check=check, schedule=schedule, model="")
    while pending(report):
        report = decide(repo, report, side)
    assert (report.plan.status, report.shortfall) == ("done", [])

    changes = [(lines(repo, subtask.fork), lines(repo, subtask.commit)) for subtask in report.subtasks]
    written = set().union(*(after - before for before, after in changes))
    removed = set().union(*(before - after for before, after in changes))
    losers = (c.diff_b if c.resolution == "a" else c.diff_a for c in report.conflicts if c.resolution in ("a", "b"))
    on_record = {row[1:] for diff in losers for row in diff.splitlines() if row.startswith("+")}
    final = lines(repo, report.plan.branch)
    assert written - removed - on_record <= final
    assert final <= written | lines(repo, report.plan.base), "a marker or a mangled line"
