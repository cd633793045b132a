"""A verify runs the tests that a change can reach, and blame those that failed. The runners are real."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support.model_server import answer, rewrite, use
from support.sample import agent, command
from support.steps import branch, pending, result

PYTEST = f"{shlex.quote(sys.executable)} -B -m pytest -q -p no:cacheprovider"
MODULES = "a", "b", "c"  # b uses a


def python(log):
    test = "from lib import {0}\n\n\ndef test_{0}():\n    open({1!r}, 'a').write('{0} ')\n    assert {0}.value == 1\n"
    sources = {"lib/__init__.py": "", "lib/a.py": "value = 1\n", "lib/b.py": "from .a import value\n"}
    return (
        PYTEST,
        "lib/{}.py",
        sources | {"lib/c.py": "value = 1\n"} | {f"tests/test_{m}.py": test.format(m, log) for m in MODULES},
    )


def node(runner, log):
    is_jest = runner == "jest"
    take = "const {{ {} }} = require('{}');\n" if is_jest else "import {{ {} }} from '{}';\n"
    give = "exports.value = {};\n" if is_jest else "export const value = {};\n"
    test = "test('{0}', () => {{ appendFileSync({1!r}, '{0} '); expect(value).toBe(1); }});\n"
    scripts = {"test": "npm run unit", "unit": "jest" if is_jest else "vitest run --globals --no-cache"}
    files = {"package.json": json.dumps({"scripts": scripts}), "a.js": give.format(1), "c.js": give.format(1)}
    files["b.js"] = give.format("require('./a').value") if is_jest else "export { value } from './a';\n"
    for m in MODULES:
        files[f"{m}.test.js"] = (
            take.format("value", f"./{m}") + take.format("appendFileSync", "fs") + test.format(m, log)
        )
    return "npm test", "{}.js", files


def go(log):
    test = """package {0}\nimport ("os"; "testing")\nfunc TestValue(t *testing.T) {{
        f, _ := os.OpenFile("{1}", os.O_APPEND|os.O_WRONLY, 0); f.WriteString("{0} ")
        if Value != 1 {{ t.Fail() }} }}\n"""
    files = {f"{m}/v.go": f"package {m}\nvar Value = 1\n" for m in MODULES} | {
        "go.mod": "module example.com/m\ngo 1.20\n"
    }
    files["b/v.go"] = 'package b\nimport "example.com/m/a"\nvar Value = a.Value\n'
    return (
        "go test -count=1 -vet=off ./...",
        "{}/v.go",
        files | {f"{m}/v_test.go": test.format(m, log) for m in MODULES},
    )


def cargo(log):
    test = """#[test] fn value_of_{0}() {{ use std::io::Write;
        write!(std::fs::OpenOptions::new().append(true).open("{1}").unwrap(), "{0} ").unwrap();
        assert_eq!(VALUE, 1); }}\n"""
    files = {"Cargo.toml": '[workspace]\nmembers = ["a", "b", "c"]\nresolver = "2"\n', ".gitignore": "Cargo.lock\n"}
    for m in MODULES:
        uses = '[dependencies]\na = { path = "../a" }\n' * (m == "b")
        files[f"{m}/Cargo.toml"] = (
            f'[package]\nname = "{m}"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n{uses}'
        )
        files[f"{m}/src/lib.rs"] = f"pub const VALUE: u8 = {'a::VALUE' if m == 'b' else 1};\n" + test.format(m, log)
    return "cargo test --offline --no-fail-fast", "{}/src/lib.rs", files


def maven(log):
    """Debian's own copies of the plugins serve as the repository."""
    jars = Path("/usr/share/maven-repo/org/apache/maven/plugins")
    plugins = "".join(
        f"<plugin><artifactId>{each.parent.name}</artifactId><version>{each.name}</version></plugin>"
        for name in ("compiler", "resources", "surefire")
        for each in jars.glob(f"maven-{name}-plugin/[0-9]*")
    )
    named = "<groupId>m</groupId><artifactId>{}</artifactId><version>1</version>".format
    project = "<project><modelVersion>4.0.0</modelVersion>{}</project>".format
    uses = "<dependencies><dependency>{}</dependency></dependencies>".format
    junit = uses("<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>")
    modules = f"<packaging>pom</packaging><modules>{''.join(f'<module>{m}</module>' for m in MODULES)}</modules>"
    files = {"pom.xml": project(f"{named('all')}{modules}{junit}<build><plugins>{plugins}</plugins></build>")}
    test = """public class {0}Test {{ @org.junit.Test public void value() throws Exception {{
        try (var log = new java.io.FileWriter("{1}", true)) {{ log.write("{0} "); }} assert {0}.value == 1; }} }}\n"""
    for m in MODULES:
        files[f"{m}/pom.xml"] = project(
            f"<parent>{named('all')}</parent><artifactId>{m}</artifactId>{uses(named('a')) * (m == 'b')}"
        )
        files[f"{m}/src/main/java/{m}.java"] = (
            f"public class {m} {{ static int value = {'a.value' if m == 'b' else 1}; }}\n"
        )
        files[f"{m}/src/test/java/{m}Test.java"] = test.format(m, log)
    options = "-o -Dmaven.repo.local=/usr/share/maven-repo -Dmaven.compiler.release=17 -Dmaven.compiler.target=17"
    return f"mvn -B -q {options} test", "{0}/src/main/java/{0}.java", files


PROJECTS = {
    "pytest": python,
    "jest": lambda log: node("jest", log),
    "vitest": lambda log: node("vitest", log),
    "go": go,
    "cargo": cargo,
    "mvn": maven,
}


class Counted:
    def __init__(self, repo, runner):
        self.repo, self._log = repo, repo.root.parent / "log"
        self.check, self._source, self.files = PROJECTS[runner](str(self._log))
        self._log.touch()
        repo.commit(self.files)

    def edited(self, module, value):
        path = self._source.format(module)
        return path, self.files[path].replace("= 1", f"= {value}", 1)

    def run(self, *subtasks, **settings):
        return self.repo.run(*subtasks, command("other", "touch other"), check=self.check, **settings)

    def tests_run(self):
        ran = "".join(sorted(self._log.read_text().split()))
        self._log.write_text("")
        return ran


@pytest.fixture(params=PROJECTS)
def each(request, repo):
    has_plugins = request.param != "mvn" or Path("/usr/share/maven-repo/org/apache/maven/surefire").exists()
    if request.param != "pytest" and not (shutil.which(request.param) and has_plugins):
        pytest.skip(f"needs {request.param}")
    return Counted(repo, request.param)


@pytest.fixture
def lib(repo):
    return Counted(repo, "pytest")


def test_a_verify_runs_what_the_change_reaches_and_the_whole_check_runs_on_the_result(each, model):
    model.script = {"A": [rewrite(*each.edited("a", "0 + 1"))]}
    assert each.run(agent("A")).plan.check == "passed"
    assert each.tests_run() == "aabbc"


def test_blame_runs_only_the_tests_that_failed(each, repo):
    branch(repo, "good", {"other": ""})
    branch(repo, "bad", dict([each.edited("c", 2)]))
    repo.plait("merge", "good", "bad", "--check", each.check, "--review", "off", status=3)
    assert [(conflict["subtask_a"], conflict["subtask_b"]) for conflict in repo.status()["conflicts"]] == [
        ("bad", None)
    ]
    assert each.tests_run().rstrip("c") == "ab"


def test_a_plans_only_subtask_runs_the_whole_check_once(lib, model):
    model.script = {"A": [rewrite(*lib.edited("a", "0 + 1"))]}
    lib.repo.run(agent("A"), check=lib.check)
    assert lib.tests_run() == "abc"


@pytest.mark.parametrize(
    ("path", "ran"),
    [("data.json", "abc"), ("lib/plugin.py", "abc"), ("lib/__init__.py", "abc"), ("docs/use.md", "")],
)
def test_in_doubt_everything_runs_and_for_a_document_nothing(lib, model, path, ran):
    model.script = {"A": [rewrite(path, "1\n") if path in lib.files else use("write_file", path=path, content="1\n")]}
    lib.run(agent("A"))
    assert lib.tests_run() == "".join(sorted(f"abc{ran}"))


def test_a_failure_that_only_the_narrowing_causes_is_not_believed(lib, model):
    floor = "def pytest_sessionfinish(session):\n    session.exitstatus = int(session.testscollected < 3)\n"
    lib.repo.commit({"conftest.py": floor})
    model.script = {"A": [rewrite(*lib.edited("c", "0 + 1"))]}
    assert lib.run(agent("A")).subtasks[0].verify_rounds == 0
    assert lib.tests_run() == "aabbccc"


def test_what_a_verify_missed_goes_back_to_its_agent_once(lib, model):
    lib.repo.commit({"tests/test_far.py": "def test_far():\n    assert '0 +' not in open('lib/c.py').read()\n"})
    model.script = {"A": [rewrite(*lib.edited("c", "0 + 1")), answer("Edit"), rewrite(*lib.edited("c", "1 * 1"))]}
    report = lib.run(agent("A"), review="off")
    assert (result(lib.repo, report)["lib/c.py"], report.conflicts) == ("value = 1 * 1\n", [])
    assert "FAILED tests/test_far.py" in model.asked("A")[2].prompt

    model.script = {"A": [rewrite(*lib.edited("c", "0 + 1"))]}
    assert [conflict.subtask_a for conflict in pending(lib.run(agent("A"), review="off"))] == ["A"]


def test_a_test_that_fails_only_after_another_is_blamed_with_the_whole_check(lib, repo):
    repo.commit(
        {
            "tests/test_a.py": "from lib import a, c\n\n\ndef test_a():\n    c.value *= a.factor\n",
            "lib/a.py": "value = factor = 1\n",
        }
    )
    branch(repo, "good", {"other": ""})
    branch(repo, "bad", {"lib/a.py": "value, factor = 1, 2\n"})
    repo.plait("merge", "good", "bad", "--check", lib.check, "--review", "off", status=3)
    assert repo.status()["conflicts"][0]["subtask_a"] == "bad"


def test_a_failure_is_told_though_another_test_was_red_at_the_fork(lib, model):
    lib.repo.commit(dict([lib.edited("a", 2)]))
    model.script = {"A": [rewrite(*lib.edited("c", 2)), answer("Edit"), rewrite(*lib.edited("c", "0 + 1"))]}
    assert lib.run(agent("A")).subtasks[0].verify_rounds == 1


def test_the_result_of_one_plan_answers_for_the_base_of_the_next(repo, model, tmp_path):
    repo.commit({"f": "good\n"})
    check = f"cat f >> {tmp_path}/runs; grep good f"
    repo.run(command("A", "echo good base > f"), check=check)
    repo.plait("apply")
    model.script = {"A": [rewrite("f", "bad\n"), answer("Spoil"), rewrite("f", "good again\n")]}
    repo.run(agent("A"), check=check)
    assert (tmp_path / "runs").read_text().splitlines() == ["good base", "bad", "good again"]


@pytest.mark.parametrize(("afterwards", "ran"), [("read_file", "aabbcc"), ("run_command", "aabbccc")])
def test_an_agents_own_run_of_the_check_counts_until_it_may_have_changed_something(lib, model, afterwards, ran):
    later = use(afterwards, **{"path": "lib/a.py"} if afterwards == "read_file" else {"command": "true"})
    model.script = {"A": [rewrite(*lib.edited("c", "0 + 1")), use("run_command", command=lib.check), later]}
    lib.run(agent("A"), yes=True)
    assert lib.tests_run() == ran
    assert "do not run the whole check yourself" in model.asked("A")[0].prompt
