"""Plans whose commands run on real Dask workers, which cannot see the project. The tests share one cluster."""

import json
import os
import shutil
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import psutil
import pytest
import tomlkit
from distributed import Security

from plait import UsageError
from plait.cli import reports
from plait.core.cluster import BRIEFING, MOVED
from plait.system import config
from plait.system.diagnosis import diagnose
from plait_protocol.events import decode_event
from support.cluster import Cluster, until
from support.model_server import answer, together, use
from support.sample import Sample, agent, command, plan, wait_for
from support.sandboxes import needs_sandbox

pytestmark = needs_sandbox  # which hides the project from the workers

WORKERS = ("one", "two")
KEY = "sk-only-for-these-tests"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared, repo, monkeypatch):
    """With both workers running, whatever an earlier test did to them."""
    for name in set(WORKERS) - shared.workers.keys():
        shared.start_worker(name, DEPLOY_TOKEN="the worker's own")
    shared.wait()
    monkeypatch.setenv("PLAIT_CLUSTER", shared.address)
    return shared


@pytest.fixture
def mark(cluster):
    """A file that a command and the test can both see."""
    return cluster.folder / uuid.uuid4().hex


def shell(text, **arguments):
    return use("run_command", command=text, **arguments)


def written(file):
    return until(lambda: file.exists() and file.read_text().split())


def long_sleep():
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def is_running(sleep):
    return any(process.info["cmdline"] == sleep.split() for process in psutil.process_iter(["cmdline"]))


def results(model, speaker="a"):
    return [request for request in model.requests if request.speaker == speaker][-1].tool_results


def events(repo, kind):
    return [event for event in map(decode_event, repo.system().replay()) if event.type == kind]


def test_commands_and_the_check_run_there_and_every_kind_of_change_comes_home(repo, cluster, mark):
    repo.commit({"gone": "x", "file": "x", "noise": os.urandom(200_000)})
    (repo.root / ".git/info/exclude").write_text("*.local\n")
    meet = f"echo $WORKER >> {mark}; until [ $(wc -l < {mark}) = 2 ]; do sleep 0.05; done"
    changes = "rm gone file; mkdir file; cat a b > file/in; chmod +x a; ln -s a link; touch my.local $'odd\\n\\xff'"
    report = repo.run(
        *(command(id, f"{meet}; echo $WORKER > {id}") for id in "ab"),
        command("c", f"test ! -e '{repo.root}' || exit; {changes}", "a", "b"),
        check='test -n "$WORKER" -a -n "$PLAIT_SLOT" -a -L link',
    )
    files = repo.files(report.plan.branch)
    assert (report.plan.status, report.plan.check, report.plan.cluster) == ("done", "passed", cluster.address)
    assert set(files) == {"README.md", "noise", "a", "b", "file/in", "link", os.fsdecode(b"odd\n\xff")}
    assert sorted(files["file/in"].split()) == list(WORKERS)
    modes = repo.git("ls-tree", "--format=%(objectmode)", report.plan.branch, "a", "link")
    assert modes.split() == ["100755", "120000"]
    assert [subtask.machine for subtask in report.subtasks[:2]] == [files[id].strip() for id in "ab"]
    placed = events(repo, "CommandPlaced")
    assert [each.step for each in placed] == ["command"] * 3 + ["check"]
    assert [each.sent_bytes > 200_000 for each in placed] == [True, True, False, False]
    assert max(each.sent_bytes for each in placed[2:]) < 2000
    assert events(repo, "PlanTakenUp")[0].settings.check_parallel == 2
    assert f"ran on {files['a'].strip()}" in reports.status(report)


def test_an_agent_keeps_one_confined_worktree_there_in_step_with_its_own(repo, cluster, model):
    repo.commit({".gitignore": "build/\n.env\n"})
    repo.write({".env": "PRIVATE=1"})
    build = "cat a.txt build/set-up > b.txt; cp build/in build/out"
    model.script["a"] = [
        together(use("write_file", path="a.txt", content="mine\n"), use("write_file", path="build/in", content="warm")),
        together(use("read_file", path="README.md"), use("patch_file", path="README.md", old="Sample", new="Edited")),
        shell(f'{build}; git diff; git add -f build/out; pwd; echo "[$DEPLOY_TOKEN]"; ls -a'),
        together(use("read_file", path="b.txt"), use("list_directory", path="build"), use("delete_file", path="a.txt")),
        shell("cat build/in; ls; touch /usr/escaped"),
        answer("Done"),
    ]
    verify = "cat build/set-up && touch left-by-verify"
    settings = {"setup": "mkdir -p build; echo $WORKER > build/set-up", "copy": [".env"]}
    report = repo.run(agent("a", verify=verify), sandbox="require", yes=True, check="", **settings)
    *_, first, read, listed, _, second = results(model)
    machine, home = report.subtasks[0].machine, events(repo, "WorktreeOpened")[0].path
    assert "+# Edited" in first and f"\n{home}\n[]\n" in first and ".env" not in first
    assert machine in read and "set-up" not in listed
    assert second.startswith("warm") and "a.txt" not in second and "Read-only file system" in second
    assert repo.files(report.plan.branch).keys() == {".gitignore", "README.md", "b.txt", "build/out"}
    assert [(each.step, each.machine) for each in events(repo, "CommandPlaced")][:3] == [
        (step, machine) for step in ("command", "command", "verify")
    ]
    assert events(repo, "VerifyFinished")[0].passed and BRIEFING in model.requests[0].prompt
    assert any("do not get .env" in warning for warning in report.plan.warnings)


def test_what_is_ignored_is_decided_as_it_would_be_at_home_and_no_written_file_is_lost(repo, cluster, model):
    repo.commit({".gitignore": "build/\n", "one/.gitignore": "*.txt\n", "old.log": ""})

    def write(path, content=""):
        return use("write_file", path=path, content=content)

    model.script["a"] = [
        together(write("build/forced"), write("one/shown.txt"), write("by-setup", "mine"), write("early.log")),
        shell("git add -f build/forced; echo kept > made.log; touch last.tmp; echo edit > old.log"),
        together(use("delete_file", path="one/.gitignore"), shell("echo '*.log' >> .gitignore")),
        together(
            shell("cat made.log > seen; echo ' too' >> by-setup; mkdir two; touch two/out"),
            write("two/.gitignore", "out"),
        ),
        answer("Done"),
    ]
    report = repo.run(agent("a"), setup="touch by-setup", yes=True, check="")
    files = repo.files(report.plan.branch)
    made = {"build/forced", "one/shown.txt", "by-setup", "last.tmp", "seen", "two/.gitignore"}
    assert files.keys() == {"README.md", ".gitignore", "old.log", *made}
    assert [files[name] for name in ("by-setup", "seen", "old.log")] == ["mine too\n", "kept\n", "edit\n"]


def test_read_only_folders_that_a_command_leaves_get_no_worker_refused(repo, cluster, model):
    repo.commit({".gitignore": "build/\n"})
    lock = "mkdir -p {0} && touch {0}/a && chmod a-w {0}".format
    model.script["a"] = [
        together(shell(lock("made")), use("write_file", path="made/b", content=""), shell(lock("build"))),
        answer("Done"),
    ]
    # Two workers run three commands, so one of them fills a worktree that was left so.
    later = command("b", lock("build"), "a"), command("c", lock("build"), "b")
    report = repo.run(agent("a"), *later, yes=True, check="")
    assert report.shortfall == [] and not events(repo, "WorkerRefused")
    assert "made/b" in repo.files(report.plan.branch)


def test_copy_files_go_only_when_asked_and_never_with_a_key(repo, cluster):
    repo.write({".env": f"OPENAI_API_KEY={KEY}"})
    reader, settings = command("a", "cp .env seen; env > variables"), {"copy": [".env"], "cluster_copy": True}
    with pytest.raises(UsageError, match=r"\.env holds an API key"):
        repo.run(reader, **settings)
    repo.write({".env": (private := uuid.uuid4().hex)})
    files = repo.files(repo.run(reader, **settings).plan.branch)
    assert files["seen"] == private and ".env" not in files and KEY not in files["variables"]
    until(lambda: not any(".env" in names for _, _, names in os.walk(cluster.folder)))


def test_a_background_command_lives_there_until_the_commit_which_has_what_it_wrote(repo, cluster, model, mark):
    sleep, gate = long_sleep(), threading.Event()
    server = f"until [ -e go ]; do sleep 0.02; done; echo late > late; echo yes > {mark}; {sleep}"
    model.script["a"] = [
        shell(f"touch early; until [ -e ask ]; do sleep 0.02; done; touch reply; {server}", background=True, timeout=1),
        together(use("write_file", path="ask", content=""), shell("until [ -e reply ]; do sleep 0.02; done; pwd")),
        answer("Done", gate=gate),
    ]
    system = repo.system(settings={"yes": True, "check": ""})
    plan_id = system.submit(plan(agent("a")))
    wait_for(system, plan_id, "AiAgentRound", round=3)
    next(cluster.folder.glob("*/workers/*/projects/*/worktrees/*/ask")).with_name("go").touch()
    until(lambda: is_running(sleep))
    gate.set()
    files = repo.files(system.wait(plan_id).plan.branch)
    assert {"early", "reply", "late"} <= files.keys() and not is_running(sleep)


def test_a_cancel_and_a_timeout_end_the_whole_process_tree(repo, cluster):
    cancelled, late = long_sleep(), long_sleep()
    system = repo.system()
    plan_id = system.submit(plan(command("a", f"setsid {cancelled} & wait")))
    until(lambda: is_running(cancelled))
    system.cancel(plan_id)
    assert system.wait(plan_id).plan.reason == "cancelled" and not is_running(cancelled)
    report = repo.run(command("a", f"setsid {late} & wait"), max_time=0.3)
    assert report.subtasks[0].reason == "timeout" and not is_running(late)


def test_a_worker_applies_the_limits_on_a_command(repo, cluster):
    report = repo.run(command("a", "for n in {1..9}; do sleep 600 & done; wait"), command_processes="4", max_time=60)
    assert "command-processes" in report.subtasks[0].detail


def test_a_killed_plait_leaves_nothing_running_and_its_plan_goes_on_at_home(repo, cluster, model, monkeypatch):
    server, foreground = long_sleep(), long_sleep()
    model.script["a"] = [
        together(use("write_file", path="mine", content="a"), shell(server, background=True, timeout=1)),
        shell(foreground),
        shell('cat installed > seen; echo "[$WORKER]" >> seen'),
        answer("Done"),
    ]
    flags = "--yes", "--check", "", "--setup", "echo packages > installed"
    process = repo.start("run", "--plan", repo.plan_file(agent("a")), *flags)
    until(lambda: is_running(server) and is_running(foreground))
    process.kill()
    until(lambda: not (is_running(server) or is_running(foreground)))
    monkeypatch.delenv("PLAIT_CLUSTER")
    system = repo.system()
    report = system.wait(system.resume())
    assert repo.files(report.plan.branch) == {"README.md": "# Sample\n", "mine": "a", "seen": "packages\n[]\n"}
    assert (report.plan.cluster, report.subtasks[0].machine) == ("", "")


def test_a_lost_worker_interrupts_an_agents_command_which_nobody_runs_again(repo, cluster, model, mark):
    model.script["a"] = [
        shell("touch kept"),
        shell(f"touch half; echo $WORKER >> {mark}; sleep 600"),
        shell("ls; echo $WORKER"),
        answer("Done"),
    ]
    system = repo.system(settings={"yes": True, "check": ""})
    plan_id = system.submit(plan(agent("a")))
    cluster.kill_worker(victim := written(mark)[0])
    report = system.wait(plan_id)
    _, interrupted, after = results(model)
    assert interrupted.startswith("interrupted") and written(mark) == [victim]
    assert after.split()[:3] == ["README.md", "kept", *cluster.workers] and MOVED not in after
    assert report.subtasks[0].reason is None and events(repo, "WorkerLost")[0].machine == victim


def test_a_worker_whose_cache_is_emptied_starts_afresh_and_the_agent_is_told(repo, cluster, model):
    repo.commit({".gitignore": "build/\n"})
    gates = {2: threading.Event(), 3: threading.Event()}  # by round: before a command, and before the verify
    build = shell("mkdir build; touch build/app; ls")
    model.script["a"] = [shell("touch kept"), build.but(gate=gates[2]), answer("Done", gate=gates[3]), answer("Done")]
    system = repo.system(settings={"yes": True, "check": ""})
    plan_id = system.submit(plan(agent("a", verify="test -e build/app")))
    for round, gate in gates.items():
        wait_for(system, plan_id, "AiAgentRound", round=round)
        shutil.rmtree(cluster.folder / system.status().subtasks[0].machine / "workers/1/projects")
        gate.set()
    assert system.wait(plan_id).plan.warnings == () and f"kept\n{MOVED}" in results(model)[1]
    assert MOVED in events(repo, "VerifyFinished")[0].output


def test_a_worker_where_setup_fails_is_refused_and_no_subtask_is_blamed(repo, cluster, mark):
    setup = f"test -e {mark} || echo $WORKER > {mark}; test $WORKER != $(cat {mark})"
    report = repo.run(command("a", "touch a"), setup=setup, check="true")
    assert (report.plan.status, report.shortfall) == ("done", [])
    assert f"The worker {written(mark)[0]} is refused: The setup command fails there" in report.plan.warnings[-1]
    assert repo.run(command("a", "touch a"), setup="false").subtasks[0].reason == "setup_failed"


def test_blame_finds_the_pair_that_breaks_the_check_there(repo, cluster):
    check = 'test -n "$WORKER" && ! test -e a -a -e c'
    report = repo.run(*(command(id, f"touch {id}") for id in "abc"), check=check, review="off")
    assert [(each.subtask_a, each.subtask_b) for each in report.conflicts] == [("a", "c")]


@pytest.mark.needs("git-lfs")
def test_lfs_and_submodules_travel_from_a_shallow_partial_clone(repo, cluster, tmp_path):
    library = Sample(tmp_path / "library", None)
    library.commit({"lib.txt": "library\n"})
    repo.git("lfs", "install", "--skip-repo")
    repo.git("config", "--global", "protocol.file.allow", "always")
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("submodule", "add", str(library.root), "vendor/lib")
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", "old.bin": "large\n"})
    repo.git("clone", "--depth=1", "--filter=blob:none", "--recursive", repo.root.as_uri(), str(tmp_path / "clone"))
    clone = Sample(tmp_path / "clone", None)
    report = clone.run(
        command("a", "cat old.bin vendor/lib/lib.txt > new.bin"),
        command("b", "touch b vendor/lib/edit"),
        check="grep -q large new.bin && grep -q library new.bin",
    )
    assert report.plan.check == "passed" and clone.files(report.plan.branch)["new.bin"].startswith("version https")
    assert "edited the submodule vendor/lib" in report.subtasks[1].detail
    clone.git("checkout", "--quiet", report.plan.branch)
    assert (clone.root / "new.bin").read_text() == "large\nlibrary\n"


def test_an_outside_agent_and_its_setup_stay_at_home_and_its_verify_does_not(repo, cluster, tmp_path):
    (folder := tmp_path / "agent").mkdir()
    turns = {"Work on a": [[["edit", "a.txt"], ["say", "Done"]]]}
    (folder / "script.json").write_text(
        json.dumps(
            {
                "turns": turns,
                "loads": True,
                "logged_in": True,
                "cancelled_at": 0,
                "version": "1",
                "thinks_first": False,
                "offers": {},
            }
        )
    )
    program = [sys.executable, str(Path(__file__).parents[1] / "support" / "acp_agent.py"), str(folder)]
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text(tomlkit.dumps({"agent": "mine", "agents": {"mine": {"command": program}}}))
    report = repo.run(agent("a"), setup=f'test -n "$WORKER" || touch {folder}/set-up', check="test -e a.txt", yes=True)
    assert report.plan.check == "passed" and (folder / "set-up").exists()
    assert events(repo, "CommandPlaced")[0].step == "verify"


def test_a_host_lends_its_own_client_and_keeps_it(repo, cluster, monkeypatch):
    monkeypatch.delenv("PLAIT_CLUSTER")
    system = repo.system(cluster=cluster.client)
    report = system.wait(system.submit(plan(command("a", "echo $WORKER > a"))))
    system.close()
    assert repo.files(report.plan.branch)["a"].strip() in WORKERS
    until(lambda: not cluster.client.who_has() and not any(cluster.client.processing().values()))


def test_a_worker_with_another_plait_is_refused_by_name_and_doctor_says_where_steps_run(repo, cluster, mark):
    (other := mark / "plait-9.9.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Name: plait\nVersion: 9.9\n")
    (mark / "plait").mkdir()
    (mark / "plait" / "__init__.py").touch()
    system = repo.system()
    slow = f"echo $WORKER >> {mark}/begun; until [ -e {mark}/refused ]; do sleep 0.05; done"
    plan_id = system.submit(plan(*(command(id, slow) for id in "abc")))
    written(mark / "begun")
    cluster.start_worker("odd", PYTHONPATH=str(mark))
    try:
        wait_for(system, plan_id, "WorkerRefused")
        (mark / "refused").touch()
        report = system.wait(plan_id)
        found = {each.subject: each for each in diagnose(repo.root, {"check": "true", "model": ""})}
    finally:
        cluster.kill_worker("odd")
    assert report.shortfall == [] and {subtask.machine for subtask in report.subtasks} <= set(WORKERS)
    assert "The worker odd is refused: It has Plait 9.9" in report.plan.warnings[-1]
    assert [found[f"worker {name}"].status for name in ("one", "two", "odd")] == ["ok", "ok", "failed"]
    assert (
        "2 at once" in found["cluster"].detail
        and "passes in a fresh worktree of HEAD on the worker" in found["check"].detail
    )


# This is the last to use the shared cluster, so that the workers which it kills need not be started again.
def test_a_run_subtask_and_a_check_start_again_when_their_workers_are_lost(repo, cluster, mark):
    def stalls_once(file):
        return f"test -e {file} || {{ echo $WORKER > {file}; touch half; sleep 600; }}"

    system, of_check = repo.system(), mark.with_suffix(".check")
    plan_id = system.submit(
        plan(command("a", f"{stalls_once(mark)}; touch a")), settings={"check": stalls_once(of_check)}
    )
    cluster.kill_worker(first := written(mark)[0])
    cluster.kill_worker(written(of_check)[0])
    assert "has no worker" in wait_for(system, plan_id, "ClusterWaiting").why
    assert "has no worker" in system.status().plan.cluster_wait
    cluster.start_worker(first, DEPLOY_TOKEN="the worker's own")
    report = system.wait(plan_id)
    assert (report.plan.check, report.plan.cluster_wait, report.findings) == ("passed", "", [])
    assert repo.files(report.plan.branch).keys() == {"README.md", "a"}
    assert [each.passed for each in events(repo, "CheckFinished")] == [True]
    assert events(repo, "CommandPlaced")[-1].sent_bytes < 1000  # it has kept its cache


def test_over_tls_a_lost_scheduler_is_waited_for_and_then_the_plan_can_be_resumed(repo, tmp_path, monkeypatch):
    made, tls = Security.temporary(), {}
    (folder := tmp_path / "cluster").mkdir()
    (pem := folder / "key.pem").write_text(made.tls_ca_file + made.tls_client_key)
    for name in ("CA_FILE", "CLIENT__CERT", "WORKER__CERT", "SCHEDULER__CERT"):
        tls[f"DASK_DISTRIBUTED__COMM__TLS__{name}"] = str(pem)
    mark = folder / "started"
    work = command("a", f'test -z "$WORKER" || {{ echo $WORKER > {mark}; sleep 600; }}; touch a')
    with Cluster(folder, repo.root, "tls", **tls) as cluster:
        cluster.start_worker("only")
        until(lambda: "Registered to" in (folder / "only.log").read_text(), 150)
        flags = "--cluster", cluster.address, "--cluster-timeout", "1", "--json"
        process = repo.start(
            "run", "--plan", repo.plan_file(work), *flags, env=os.environ | tls, stderr=subprocess.PIPE
        )
        written(mark)
    output, errors = process.communicate()
    told = [json.loads(line) for line in output.splitlines()]
    assert any(event["type"] == "ClusterWaiting" and "does not answer" in event["why"] for event in told)
    assert (process.returncode, told[-1]["reason"]) == (1, "cluster_lost") and "Traceback" not in errors
    system = repo.system()
    report = system.wait(system.resume(settings={"cluster": ""}))
    assert report.plan.status == "done" and "a" in repo.files(report.plan.branch)
