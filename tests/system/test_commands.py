"""Whatever a host passes, nothing unreadable is stored and nothing hangs. And what a resume means, on real plans."""

import msgspec
import pytest

from plait import PlaitError, UsageError
from plait.runtime import streams
from plait.runtime.journal import Journal
from plait_protocol import events as e
from support.model_server import use
from support.sample import agent, command, plan

ASKS = {"A": [use("run_command", command="mkdir d"), use("run_command", command="touch t")]}


def paused(system):
    return system.wait(system.submit(plan(agent("A"))))


def test_an_argument_of_the_wrong_type_is_refused(repo, model):
    model.script, system = ASKS, repo.system()
    (approval,) = paused(system).approvals
    with pytest.raises(UsageError, match="always"):
        system.approve(approval.id, always=None)
    assert system.wait().approvals[0].status == "pending"


def test_an_event_that_could_not_be_read_back_is_not_stored(tmp_path):
    journal = Journal.open(tmp_path)
    with pytest.raises(msgspec.ValidationError):
        journal.append([e.BudgetChanged(1), e.BudgetChanged(None)])
    assert journal.last_seq() == 0
    journal.close()


def test_an_event_of_an_unknown_type_was_written_by_a_newer_plait(tmp_path):
    journal = Journal.open(tmp_path)
    journal.append([e.BudgetChanged(1, plan_id="p")])
    with journal._env.begin(write=True) as txn:
        txn.put((1).to_bytes(8), b'{"type": "FromTheFuture", "seq": 1}', db=journal._events)
    with pytest.raises(PlaitError, match=r"newer Plait.*FromTheFuture.*Upgrade") as raised:
        journal.read(streams.of_plan("p"))
    assert "damaged" not in str(raised.value)
    journal.close()


def test_a_bad_permit_stops_nothing_else(repo):
    system = repo.system()
    with pytest.raises(UsageError), system.permit(7):
        pass
    assert system.wait(system.submit(plan(command("A", "touch a")))).plan.status == "done"


def test_a_rule_that_is_revoked_before_a_cancel_stays_revoked(repo, model, tmp_path):
    (file := tmp_path / "config" / "plait" / "config.toml").parent.mkdir(parents=True)
    file.write_text('allow = ["touch"]')
    model.script = ASKS
    repo.run(agent("A"))
    file.write_text("")
    system = repo.system()
    system.cancel()
    cancelled, again = system.wait(system.resume()).approvals
    assert (cancelled.status, again.arguments) == ("cancelled", cancelled.arguments)
    system.approve(again.id)
    assert system.wait(again.plan_id).approvals[-1].arguments == {"command": "touch t"}


def test_one_resume_carries_on_after_a_kill_during_a_cancel(repo, model):
    model.script = ASKS
    stopped = repo.run(agent("A")).plan
    system = repo.system()
    ids = {"conversation_id": stopped.conversation_id, "plan_id": stopped.id}
    system.service.store.journal.append([e.PlanStopping("cancelled", **ids)])  # all that the killed cancel stored
    assert system.wait(system.resume(settings={"yes": True})).plan.status == "done"


def test_a_draft_that_would_pause_says_what_for(repo):
    with pytest.raises(PlaitError, match="Planning failed: it would wait for budget"):
        repo.system().draft("Add tax", settings={"budget": 0})


def test_one_string_is_not_taken_for_a_list_of_its_letters(repo):
    system = repo.system()
    for call in (lambda: system.resume(only="12"), lambda: system.merge("main"), lambda: system.diff(paths="a.txt")):
        with pytest.raises(UsageError, match="Give a list"):
            call()
