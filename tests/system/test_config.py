import pytest

from plait import UsageError, load_plan
from plait.system import config
from plait.system.documents import MAX_BYTES, dump_plan
from support.sample import agent, command, plan


@pytest.fixture
def users_file(project):
    config.user_file().parent.mkdir(parents=True)
    return config.user_file()


def test_a_flag_beats_the_environment_which_beats_the_project_which_beats_the_user(project, users_file, monkeypatch):
    users_file.write_text("budget = 9\nparallel = 9\nmax-rounds = 9\nmax-output = 1\n")
    project.write({"plait.toml": "budget = 2\nparallel = 2\nmax-rounds = 2\n"})
    monkeypatch.setenv("PLAIT_BUDGET", "3")
    monkeypatch.setenv("PLAIT_PARALLEL", "3")
    settings = config.load(project.root, {"budget": 4}).settings
    assert (settings.budget, settings.parallel, settings.max_rounds, settings.max_output) == (4, 3, 2, 1)


@pytest.mark.parametrize(
    "line",
    ['base-url = "http://x"', "yes = true", 'allow = ["rm"]', 'sandbox = "off"', 'share = ["~"]', 'pass-env = ["K"]'],
)
def test_a_projects_file_cannot_set_the_endpoint_or_loosen_a_guard(project, line):
    project.write({"plait.toml": line})
    with pytest.raises(UsageError, match="may not set"):
        config.load(project.root, {})


def test_a_projects_file_keeps_the_users_sandbox_and_deny_rules(project, users_file, monkeypatch):
    monkeypatch.delenv("PLAIT_SANDBOX")
    users_file.write_text('sandbox = "require"\ndeny = ["curl"]\n')
    project.write({"plait.toml": 'sandbox = "auto"\ndeny = ["make deploy"]\n'})
    settings = config.load(project.root, {}).settings
    assert (settings.sandbox, settings.deny) == ("require", ("curl", "make deploy"))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("paralel = 2", "Did you mean 'parallel'"),
        ("max_time = 2", "Did you mean 'max-time'"),
        ("[personas.poet]\npromt = 'x'", "Did you mean 'prompt'"),
        ("parallel = 0", "parallel cannot be"),
        ("timeout = nan", "timeout cannot be"),
        ("schedule = 'fast'", "Choose from"),
        ("copy = ['../secret']", "inside the project"),
        ("api-key = 'sk-1'", "OPENAI_API_KEY"),
        ("budget = ", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(project, line, complaint):
    project.write({"plait.toml": line})
    with pytest.raises(UsageError, match=complaint):
        config.load(project.root, {})


def test_raising_parallel_raises_the_limits_above_it(project):
    limits = config.load(project.root, {"parallel": 20, "system_calls": 5}).settings.limits
    assert (limits.system_subtasks, limits.system_calls) == (20, 5) and limits.conversation_calls >= 20


def test_a_saved_rule_joins_the_users_file_and_keeps_its_comments(project, users_file):
    users_file.write_text('# mine\nallow = ["ls"]\n\n[personas.poet]\nprompt = "Rhyme."\n')
    config.save_rules("allow", ("npm test",))
    config.save_rules("deny", ("curl",))
    settings = config.load(project.root, {}).settings
    assert (settings.allow, settings.deny) == (("ls", "npm test"), ("curl",)) and "# mine" in users_file.read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_printed_plan_loads_again_however_it_is_saved(tmp_path, encoding):
    original = plan(
        agent("补测试", intent='Say "hi"\nand \\ more', files=("a b",)), command("b", "ls", "补测试"), notes="n"
    )
    (tmp_path / "plan.toml").write_text(dump_plan(original), encoding=encoding, newline="\r\n")
    assert load_plan(tmp_path / "plan.toml") == original


def test_subtasks_may_be_numbered(tmp_path):
    (tmp_path / "plan").write_text('{"subtasks": [{"id": 1, "run": "a"}, {"id": 2, "run": "b", "deps": [1]}]}')
    assert load_plan(tmp_path / "plan") == plan(command("1", "a"), command("2", "b", "1"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[[subtasks]]\nid = "a"\ndepends = []', "subtask 1: there is no key 'depends'. Did you mean 'deps'"),
        ('[[subtask]]\nid = "a"', "Did you mean 'subtasks'"),
        ('[[subtasks]]\nintent = "a"', "missing required field `id`"),
        ("#" * (MAX_BYTES + 1), "over the limit"),
    ],
    ids=["key", "table", "id", "size"],
)
def test_a_bad_plan_file_is_refused_with_its_cause(tmp_path, text, complaint):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        load_plan(tmp_path / "plan.toml")
