"""What is detected from a project's own files."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from plait.adapters.detect import check_command, guide, is_package, setup_command, source_roots, without_build_output
from plait.adapters.detect.installs import recipe
from plait.adapters.git.lock_files import lock_command

PYTEST = {"pyproject.toml": "", "tests/test_a.py": "def test_a(): pass\n"}
CASE = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"


def package(**fields: Any) -> dict[str, str]:
    return {"package.json": json.dumps(fields)}


NODE = package(scripts={"test": "vitest run"})
RSPEC = {"Gemfile": "", "spec/a_spec.rb": ""}
CTEST = {"CMakeLists.txt": "project(a)\r\nENABLE_TESTING ()\r\n"}
CMAKE_BUILD = "cmake -S . -B build && cmake --build build"
LATER_PROGRAMS = ("java", "dotnet", "bundle", "composer")


def lay_out(root: Path, contents: dict[str, str]) -> Path:
    for path, content in contents.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content)
    return root


@pytest.fixture
def programs(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    folder = tmp_path_factory.mktemp("bin")
    for name in ("python3", "uv", "poetry", "npm", "pnpm", "yarn", "bun", "cargo", "go", *LATER_PROGRAMS):
        (folder / name).touch(0o755)
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    ("contents", "setup", "check"),
    [
        ({}, "", ""),
        ({"pyproject.toml": "[tool.pytest.ini_options]", "node_modules/x/test_a.py": "def test_a(): ..."}, "", ""),
        (PYTEST, "", "python3 -m pytest"),
        ({"test_a.py": CASE}, "", "python3 -m unittest discover"),
        ({"tests/test_a.py": CASE, "tox.ini": "[pytest]"}, "", "python3 -m pytest"),
        (PYTEST | {"uv.lock": ""}, "uv sync --frozen --compile-bytecode", "uv run --frozen python -m pytest"),
        (
            PYTEST | {"uv.lock": "", "pyproject.toml": '[project.optional-dependencies]\ntest = ["pytest>=8"]'},
            "uv sync --frozen --extra test --compile-bytecode",
            "uv run --frozen python -m pytest",
        ),
        (PYTEST | {"poetry.lock": ""}, "poetry install --no-interaction", "poetry run python -m pytest"),
        (NODE, "", "npm test"),
        (package(scripts={"test": 'echo "Error: no test specified" && exit 1'}), "", ""),
        (NODE | {"package-lock.json": ""}, "npm ci", "npm test"),
        (NODE | {"yarn.lock": ""}, "yarn install --frozen-lockfile", "yarn test"),
        (NODE | {"yarn.lock": "# generated\n__metadata:\n"}, "yarn install --immutable", "yarn test"),
        (NODE | {"bun.lock": ""}, "bun install --frozen-lockfile", "bun run test"),
        (package(devDependencies={"typescript": "5"}) | {"tsconfig.json": ""}, "", "npx --no-install tsc --noEmit"),
        (
            package()
            | {
                "pnpm-lock.yaml": "",
                "pnpm-workspace.yaml": "packages:\n  - 'libs/*'\n",
                "libs/a/package.json": NODE["package.json"],
            },
            "pnpm install --frozen-lockfile",
            "pnpm --recursive test",
        ),
        ({"Cargo.toml": "[package]", "Cargo.lock": ""}, "cargo fetch --locked", "cargo test"),
        ({"Cargo.toml": "[package]\n[workspace]"}, "", "cargo test --workspace"),
        ({"go.mod": "", "go.sum": ""}, "go mod download", "go test ./..."),
        (PYTEST | NODE, "", "python3 -m pytest && npm test"),
        ({"pom.xml": "", "build.gradle": ""}, "", "mvn -B -q test"),
        ({"pom.xml": "", "mvnw": ""}, "", "bash ./mvnw -B -q test"),
        ({"settings.gradle.kts": ""}, "", "gradle --no-daemon --console=plain test"),
        (
            {"a.csproj": "", "my app.sln": ""},
            "dotnet restore './my app.sln'",
            "dotnet build './my app.sln' && dotnet test './my app.sln' --no-build",
        ),
        ({"Gemfile": ""}, "bundle install", ""),
        (RSPEC, "bundle install", "bundle exec rspec"),
        ({"Gemfile": "", "Rakefile": "Rake::TestTask.new"}, "bundle install", "bundle exec rake test"),
        (
            {"Gemfile": "", "test/test_helper.rb": 'require "rails/test_help"'},
            "bundle install",
            "bundle exec rails test",
        ),
        ({"Rakefile": "task :test do"}, "", "rake test"),
        (
            {"composer.json": '\ufeff{"scripts": {"test": ["phpunit"]}}'},
            "composer install --no-interaction",
            "composer run-script --timeout=0 test",
        ),
        ({"composer.json": "{", "phpunit.xml.dist": ""}, "composer install --no-interaction", "composer exec phpunit"),
        (CTEST | {"Makefile": "test:"}, "", f"{CMAKE_BUILD} && ctest --test-dir build --output-on-failure"),
        ({"CMakeLists.txt": "# enable_testing()"}, "", CMAKE_BUILD),
        ({"CMakeLists.txt": "", "Makefile": "all:\r\ncheck test: all\r\n"}, "", "make test"),
        ({"Makefile": ".PHONY: test\ntest := a\ntest ::= a\ntests:\nunit-test:\n# test:"}, "", ""),
        ({"justfile": "@test level='1' *rest: build", "Makefile": "test:"}, "", "just test"),
        ({"justfile": "test := 'a'\ntest name:\ntest-all:"}, "", ""),
        (NODE | RSPEC, "bundle install", "npm test && bundle exec rspec"),
        (PYTEST | CTEST | {"Makefile": "test:", "Gemfile": "", "composer.json": ""}, "", "python3 -m pytest"),
        (package() | {"package-lock.json": "", "Makefile": "test:"}, "npm ci", "make test"),
    ],
)
def test_each_kind_of_project_gets_its_commands(
    tmp_path: Path, contents: dict[str, str], setup: str, check: str
) -> None:
    lay_out(tmp_path, contents)
    assert (setup_command(tmp_path), check_command(tmp_path)) == (setup, check)


def test_a_check_that_works_is_not_joined_by_one_whose_program_is_missing(tmp_path: Path, programs: Path) -> None:
    (programs / "java").unlink()
    (lay_out(tmp_path, {"build.gradle": "", "gradlew": ""}) / "gradlew").chmod(0o755)
    assert check_command(tmp_path) == "./gradlew --no-daemon --console=plain test"
    assert check_command(lay_out(tmp_path, NODE)) == "npm test"


def test_a_module_of_a_larger_build_is_no_package(tmp_path: Path) -> None:
    packages = {"api/pom.xml": "", "web/package.json": "", "lib/CMakeLists.txt": CTEST["CMakeLists.txt"]}
    others = {"api/core/pom.xml": "", "lib/tests/CMakeLists.txt": "enable_testing()", "docs/Gemfile": ""}
    lay_out(tmp_path, packages | others | {"docs/Makefile": "test:"})
    found = {folder.name for folder in tmp_path.rglob("*") if folder.is_dir() and is_package(folder, tmp_path)}
    assert found == {"api", "web", "lib"}


def test_build_output_is_told_from_work_in_folders_of_the_same_name(tmp_path: Path) -> None:
    work = ["a/pom.xml", "a/src/target/A.java", "b/b.csproj", "b/bin/run.sh", "c/build/new.sh", "tracked/build/a"]
    work += [
        "d/pom.xml",
        "d/target/Target.java",
        "e/build.gradle",
        "e/build/release.sh",
        "tracked/build/CMakeCache.txt",
    ]
    output = ["a/target/classes/A.class", "a/target/maven-status/compiler/compile/default/inputFiles.lst"]
    output += ["b/bin/Debug/net/b.deps.json", "b/obj/project.assets.json", "build/CMakeCache.txt"]
    lay_out(tmp_path, dict.fromkeys([*work, *output, "tracked/build.gradle"], ""))
    assert without_build_output(tmp_path, work + output, lambda folder: folder == "tracked/build") == work


def test_the_projects_own_interpreter_serves_where_no_lock_file_can_be_installed(
    tmp_path: Path, programs: Path
) -> None:
    root = lay_out(tmp_path / "my project", PYTEST | {"uv.lock": "", ".venv/bin/python": ""})
    assert check_command(root).startswith("uv run")
    (programs / "uv").unlink()
    assert (setup_command(root), check_command(root)) == ("", f"'{root}/.venv/bin/python' -m pytest")


@pytest.mark.parametrize(
    "contents", [{"tests/test_a.py": CASE}, {"tests/__init__.py": "", "tests/a_test.py": CASE}, {"tests.py": CASE}]
)
def test_the_unittest_command_really_finds_the_tests(tmp_path: Path, contents: dict[str, str]) -> None:
    lay_out(tmp_path, contents | {".venv/bin/.keep": ""})
    (tmp_path / ".venv/bin/python").symlink_to(sys.executable)
    run = subprocess.run(check_command(tmp_path), shell=True, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Ran 1 test" in run.stderr


@pytest.mark.parametrize(
    "manifest",
    [
        {"pyproject.toml": '[tool.setuptools]\npackage-dir = {"" = "lib"}'},
        {"pyproject.toml": '[tool.setuptools.packages.find]\nwhere = ["lib", "..", "gone"]'},
        {"pyproject.toml": '[tool.poetry]\npackages = [{include = "a", from = "lib"}]'},
        {"pyproject.toml": '\ufeff[tool.hatch.build.targets.wheel]\npackages = ["lib/a"]'},
        {"setup.cfg": "[options]\npackage_dir =\n    = lib\n"},
        {"setup.py": "setup(package_dir={'': 'lib'})"},
    ],
)
def test_source_roots_are_those_that_the_manifest_names(tmp_path: Path, manifest: dict[str, str]) -> None:
    lay_out(tmp_path, manifest | {"lib/a/__init__.py": "", "src/b.py": ""})
    assert source_roots(tmp_path) == [tmp_path / "lib", tmp_path / "src", tmp_path]


def test_source_roots_cover_workspace_members(tmp_path: Path) -> None:
    workspace = '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]'
    members = {f"libs/{name}/{file}": "" for name in ("a", "old") for file in ("pyproject.toml", "src/a.py")}
    lay_out(tmp_path, {"pyproject.toml": workspace, **members})
    assert source_roots(tmp_path) == [tmp_path, tmp_path / "libs/a/src", tmp_path / "libs/a"]


def test_neither_a_package_named_src_nor_another_language_is_a_source_root(tmp_path: Path) -> None:
    assert source_roots(lay_out(tmp_path, NODE | {"src/a.ts": ""})) == []
    assert source_roots(lay_out(tmp_path, {"setup.py": "", "src/__init__.py": ""})) == [tmp_path]


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\0{",
        b"[" * 5000,
        b"tool = 1\nproject = []",
        b'{"scripts": [], "packageManager": 1, "devDependencies": null}',
        b'[tool.uv.workspace]\nmembers = ["", ".", "/", "a**b", "\\u0000", 3]',
        b'[tool.maturin]\npython-source = "\\u0000"',
    ],
    ids=range(6),
)
@pytest.mark.usefixtures("programs")
def test_a_malformed_manifest_raises_nothing(tmp_path: Path, content: bytes) -> None:
    for name in ("pyproject.toml", "setup.cfg", "package.json", "tsconfig.json", "Cargo.toml", "uv.lock"):
        (tmp_path / name).write_bytes(content)
    assert (setup_command(tmp_path), check_command(tmp_path)) == ("uv sync --frozen --compile-bytecode", "cargo test")
    assert source_roots(tmp_path) == [tmp_path]


def test_only_lock_files_have_a_lock_command() -> None:
    assert lock_command("services/api/uv.lock") == "uv lock"
    assert all(map(lock_command, ["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "Cargo.lock", "a/go.sum"]))
    assert [lock_command(path) for path in ("package.json", "my-uv.lock", "uv.lock/a")] == [None] * 3


def test_the_guide_is_agents_md_or_else_claude_md_and_is_bounded(tmp_path: Path) -> None:
    assert guide(tmp_path) == ""
    assert guide(lay_out(tmp_path, {"CLAUDE.md": "Second.\n"})) == "Second."
    bounded = guide(lay_out(tmp_path, {"AGENTS.md": "First. " * 10_000}))
    assert bounded.startswith("First.") and len(bounded) <= 16_000


def test_the_guide_follows_links_only_within_the_project(tmp_path: Path) -> None:
    root = lay_out(tmp_path, {"private": "Private.", "project/docs/guide.md": "Ours."}) / "project"
    (root / "AGENTS.md").symlink_to("../private")
    (root / "CLAUDE.md").symlink_to("docs/guide.md")
    assert guide(root) == "Ours."


def test_the_guide_has_each_file_that_it_imports_once(tmp_path: Path) -> None:
    own = "See @docs/a.md. Also (@docs/my\\ __b__.md#part), **@docs/a.md** and\n<details>\n@AGENTS.md @c\n</details>"
    files = {"AGENTS.md": own, "docs/a.md": "Rule A @deep/1", "docs/my __b__.md": "Rule B @../AGENTS.md", "c": "Rule C"}
    files |= {f"docs/deep/{n}": f"Depth {n + 1} @{n + 1}" for n in range(1, 9)}
    text = guide(lay_out(tmp_path, files))
    assert text.startswith(own) and "From docs/a.md, which AGENTS.md imports:\nRule A" in text
    assert [text.count(word) for word in ("See", "Rule A", "Rule B", "Rule C", "Depth 5", "Depth 6")] == [1] * 5 + [0]


@pytest.mark.parametrize(
    "mention",
    [
        *(
            "`@open`",
            "``a ` @open``",
            "```\n@open\n```",
            "~~~\n@open",
            "    @open",
            "<!-- @open -->",
            "a <!-- @open -->",
        ),
        *("me@open", "https://host/@open", "@../private", "@{root}/../private", "@~/private", "@out", "@.git/HEAD"),
        *(
            "@ignored",
            "@to-ignored",
            "@.env",
            "@conf/secrets.yaml",
            "@server.pem",
            "@binary",
            "@conf",
            "@a\0b",
            "@" + "x" * 5000,
        ),
    ],
)
def test_nothing_else_is_imported(tmp_path: Path, mention: str) -> None:
    files = dict.fromkeys(("open", "ignored", ".env", "conf/secrets.yaml", "server.pem", "../private"), "Text")
    root = lay_out(tmp_path / "project", files | {".gitignore": "ignored", "binary": "\0"})
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    (root / "out").symlink_to("../private")
    (root / "to-ignored").symlink_to("ignored")
    assert "imports:" not in guide(lay_out(root, {"CLAUDE.md": "Rules\n\n" + mention.format(root=root)}))


def test_imports_are_bounded(tmp_path: Path) -> None:
    files = {f"f{n}": "word " * 10_000 for n in range(100)}
    text = guide(lay_out(tmp_path, files | {"CLAUDE.md": " ".join(f"@{name}" for name in files)}))
    assert len(text) < 40_000 and "the rest is in f1]" in text


MEMBERS = {"libs/a/package.json": NODE["package.json"], "libs/untested/package.json": "{}"}
PLACEHOLDER = {"libs/new/package.json": json.dumps({"scripts": {"test": "echo Error: no test specified && exit 1"}})}
ALL_BY_NPM = "npm test --workspaces --if-present"


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize(
    ("root", "others", "check"),
    [
        ({}, {}, ALL_BY_NPM),
        (
            {"scripts": {"test": "node --test", "typecheck": "tsc"}},
            {},
            f"npm run typecheck && npm test && {ALL_BY_NPM}",
        ),
        ({"scripts": {"test": "turbo run test"}}, {}, "npm test"),
        ({"scripts": {"test": "npm run test:all", "test:all": "npm test -ws"}}, {}, "npm test"),
        ({"workspaces": {"packages": ["./{libs,apps}/**"]}}, {"yarn.lock": ""}, ALL_BY_NPM),
        ({"workspaces": ["libs/*", "!libs/a"]}, {}, ""),
        ({"workspaces": ["libs/*/"]}, PLACEHOLDER, "(cd ./libs/a && npm test)"),
        ({"packageManager": "yarn@3.8.0"}, {}, "(cd ./libs/a && yarn test)"),
        ({}, {"yarn.lock": "\n__metadata:\n  version: 8\n"}, "yarn workspaces foreach --all --exclude . run test"),
        ({}, {"bun.lock": ""}, "bun run --filter '*' test"),
        (
            {"workspaces": []},
            {"pnpm-workspace.yaml": "packages: ['libs/*']  # all\ncatalog:\n"},
            "pnpm --recursive test",
        ),
    ],
)
def test_a_workspaces_tests_are_in_the_check(tmp_path: Path, root: Any, others: dict[str, str], check: str) -> None:
    assert check_command(lay_out(tmp_path, package(**{"workspaces": ["libs/*"]} | root) | MEMBERS | others)) == check


@pytest.mark.parametrize("setup", ["uv sync --frozen", "uv sync --frozen --extra test --compile-bytecode"])
def test_the_output_of_uv_is_kept_with_or_without_its_bytecode(tmp_path, setup):
    assert recipe(setup, (), tmp_path).outputs.search(".venv")
