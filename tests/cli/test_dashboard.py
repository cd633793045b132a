from itertools import takewhile

from plait.cli.dashboard import dashboard
from plait.cli.progress import Progress
from plait_protocol import events as e
from support.sample import command


def test_a_plan_that_is_stopped_in_a_merge_shows_that_subtask_as_not_merged(repo):
    plan_id = repo.run(command("a", "touch a")).plan.id
    stored = [event for event in repo.system().events(plan_id) if isinstance(event, e.Event)]
    _, opened, *until_the_merge = takewhile(lambda event: not isinstance(event, e.WorkLanded), stored)
    progress = Progress(opened)
    for event in (*until_the_merge, e.AiCompleted("error", "cancelled", seq=stored[-1].seq)):
        progress.apply(event)

    _, row = dashboard(progress, now=0, width=80, height=10)

    assert row.plain == "layer 1  ○ a  command  not merged touch a"
