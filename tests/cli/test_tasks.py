"""`plait work --tasks`, `plait cost` and `notify`."""

import json
import re

import pytest

from plait.system.config import user_file
from plait.system.documents import load_tasks
from support.model_server import answer, use
from support.sample import agent, command

TASKS = "\ufeff# Today\r\n\r\n- [ ] Write one\r\n  - with care\r\n- [x] Write old\r\n\r\n"
TASKS += "1. [ ] Write two\r\n2. [ ] Refuse\r\n"


def writer(request):
    if not (name := re.search(r"Write (\w+)", request.prompt.rpartition("## Your subtask")[2])):
        return use("give_up", reason="No")
    return answer("Write it") if request.tool_results else use("write_file", path=name[1], content="")


def test_each_open_item_gets_a_branch_once(repo, model, tmp_path):
    (tmp_path / "todo.md").write_bytes(TASKS.encode())
    model.script, work = {"main": writer}, ("work", "--tasks", str(tmp_path / "todo.md"), "--planning", "off")
    one, two, refused = json.loads(repo.plait(*work, "--json", status=4).stdout)
    assert [repo.files(each["branch"]).keys() - {"README.md"} for each in (one, two)] == [{"one"}, {"two"}]
    assert (one["title"], refused["status"]) == ("Write one - with care", "needs_you")
    asked = len(model.requests)
    repo.plait("apply", one["plan_ids"][0])
    overview = repo.plait("status", "--all").stdout
    assert re.search(rf"(?s)Needs you: 1\n  {refused['plan_ids'][0]}  Refuse.*gave up.*Ready: 1.*Merged: 1", overview)
    assert re.search(r"(?s)merged.*ready.*needs you", repo.plait(*work, status=4).stdout)
    assert len(model.requests) == asked
    repo.git("reset", "--hard", "ORIG_HEAD")
    assert "Ready: 2" in repo.plait("status", "--all").stdout
    repo.plait("clean", "--force")
    assert "Ready" not in repo.plait("status", "--all").stdout
    assert re.search(r"(?s)closed.*closed.*needs you", repo.plait(*work, status=4).stdout)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["work"], "Give a --label"),
        (["work", "--tasks", "README.md"], "has no open list item"),
        (["cost", "--since", "yesterday"], "--since cannot be"),
    ],
)
def test_what_cannot_be_meant_is_refused(repo, arguments, said):
    assert said in repo.plait(*arguments, status=2).stderr


def test_cost_prices_what_it_can_and_counts_the_rest(repo, model):
    repo.run(agent("A"), prices={"scripted": {"prompt": 1000, "completion": 1000}})
    repo.run(agent("A"), model="free")
    assert re.search(r"In all: \$\d\S+ \+ \S+ tokens with no price", repo.plait("cost").stdout)
    assert repo.plait("cost", "--since", "2999-01-01").stdout == "No model was called.\n"


def test_notify_hears_of_a_pause_and_an_end_as_text_and_is_never_stored(repo, tmp_path):
    user_file().parent.mkdir(parents=True, exist_ok=True)
    user_file().write_text(f"notify = 'echo \"$PLAIT_STATE $PLAIT_MESSAGE\" >> {tmp_path}/heard # hush'")
    report = repo.run(command("A", "echo $(id) > f"), command("B", "echo > f"), review="off")
    repo.plait("cancel")
    heard = (tmp_path / "heard").read_text().splitlines()
    assert heard[0].startswith(f"paused Plan {report.plan.id} waits for") and "echo $(id)" in heard[0]
    assert "hush" not in repo.plait("events", "--json").stdout
    repo.run(command("A", "true"))
    assert (tmp_path / "heard").read_text().splitlines()[-1].startswith("done")


def test_only_open_checkboxes_count_where_a_file_has_some(tmp_path):
    (file := tmp_path / "todo.md").write_text(
        "---\ntags:\n  - tag\n---\n- A note\n  - [ ] one\n- [-] Cancelled\n- [ ] ~~Struck~~\n"
        "- [x] Done\n  - [ ] two\n    - [ ] its part\n```\n- [ ] An example\n```\n"
    )
    assert load_tasks(file) == ("one", "two\n- [ ] its part")


@pytest.mark.parametrize("saved", ["- [ ] one \r- [ ] two\r", "-\xa0[ ] one\n- [\xa0]\xa0two\n"])
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, saved):
    (file := tmp_path / "todo.md").write_bytes(saved.encode())
    assert load_tasks(file) == ("one", "two")
