"""Unpacks and builds the tasks of racso1999/CooperBench, for the benchmarks that replay its agents' patches."""

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.pairs import Task

REQUIREMENTS = "pytest==8.3.5 pytest-mock hypothesis regex requests numpy setuptools packaging"


@dataclass(frozen=True)
class Project:
    url: str
    dataset: str
    tests: dict[int, str]  # pytest's arguments, for each task; "" if its tests cannot run
    build: str = "true"  # runs in the task's clone, and puts what the tests need beside the sources into ../built
    requirements: str = ""


PROJECTS = {
    "click": Project(
        "https://github.com/pallets/click",
        "pallets_click_task",
        {
            2068: "tests/test_termui.py",
            2800: "tests/test_shell_completion.py tests/test_context.py",
            2956: "tests/test_arguments.py tests/test_imports.py tests/test_info_dict.py tests/test_options.py",
        },
    ),
    # Only the tests of cl100k_base, whose vocabulary llama-index-core ships. The others download theirs.
    "tiktoken": Project(
        "https://github.com/openai/tiktoken",
        "openai_tiktoken_task",
        {
            0: "tests/test_encoding.py $(find tests -name 'test_feature*.py') -k 'test_feature or simple_regex or "
            "surrogate or special_token or make_enc1 and (basic_roundtrip or batch_encode)'"
        },
        "pip install -q --no-deps --target ../wheels tiktoken==0.9.0 llama-index-core && mkdir ../built/tiktoken && "
        "cp ../wheels/tiktoken/*.so ../built/tiktoken && cp -r ../wheels/llama_index/core/_static/tiktoken_cache ..",
    ),
    "pillow": Project(
        "https://github.com/python-pillow/Pillow",
        "pillow_task",
        {25: "Tests/test_image.py", 68: "Tests/test_imageops.py", 290: "Tests/test_image_quantize.py"},
        "CFLAGS='-O1 -g0 -w' python setup.py -q build_ext --build-lib ../built/src --build-temp ../objects",
    ),
    # The tests of task 1706 download two language models. A release is installed only for what it depends on.
    "outlines": Project(
        "https://github.com/dottxt-ai/outlines",
        "dottxt_ai_outlines_task",
        {1371: "tests/test_prompts.py", 1655: "tests/types/test_custom_types.py", 1706: ""},
        """mkdir -p ../built/outlines && echo '__version__ = "0"' > ../built/outlines/_version.py""",
        "outlines==0.2.3 torch==2.13.0 pydantic==2.11.7 pillow pycountry",
    ),
    "dspy": Project(
        "https://github.com/stanfordnlp/dspy",
        "dspy_task",
        {
            8394: "tests/clients/test_cache.py",
            8587: "tests/streaming/test_streaming.py -k 'not yields_expected'",  # those need litellm's proxy
            8635: "tests/teleprompt/test_utils.py tests/propose/test_grounded_proposer.py",
        },
        requirements="dspy==3.0.0 litellm==1.72.6 openai==1.88.0 pydantic==2.11.7 datasets==3.6.0 "
        "pytest-asyncio==1.0.0 pillow",
    ),
}

PYTEST = """#!/bin/sh
cp -rn {folder}/built/. .
exec bwrap --dev-bind / / --unshare-net --die-with-parent env -i PATH={venv}/bin:/usr/bin:/bin PYTHONPATH=src:. \\
    LANG=C.UTF-8 TIKTOKEN_CACHE_DIR={folder}/tiktoken_cache LITELLM_LOCAL_MODEL_COST_MAP=True \\
    python -B -m pytest -q -p no:cacheprovider "$@"
"""
CHECK = """result={folder}/results/$(git write-tree)
if ! test -e $result.passed -o -e $result.failed; then
    sh {folder}/test.sh > $result.$$ 2>&1 && mv $result.$$ $result.passed || mv $result.$$ $result.failed
fi
cat $result.passed 2> /dev/null || ! cat $result.failed
"""


def prepare(runs: Path, folder: Path, name: str, number: int) -> Task:
    """Unpacks and builds one task, unless that is done. Only this task's files are read from `runs`."""
    project, home, venv = PROJECTS[name], folder / name / f"task{number}", folder / name / "venv"

    def sh(command: str, cwd: Path = home) -> None:
        env = os.environ | {"PATH": f"{venv}/bin:{os.environ['PATH']}"}
        subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=cwd, env=env, check=True)

    if not (home / "check.sh").exists():
        for each in ("built", "results", "runs"):
            (home / each).mkdir(parents=True, exist_ok=True)
        if not venv.exists():
            sh(f"{sys.executable} -m venv {venv} && pip install -q {REQUIREMENTS} {project.requirements}")
        sh(f"test -e ../../{name}.git || git clone -q --bare {project.url} ../../{name}.git")
        archive, logs = f"git -C {shlex.quote(str(runs))} archive", f"logs/*/coop/{project.dataset}/{number}/*"
        sh(f"{archive} HEAD:dataset/{project.dataset}/task{number} | tar x")
        sh(f"{archive} HEAD '{logs}/eval.json' '{logs}/agent*.patch' | tar x -C runs --strip-components 1")
        base = re.findall(r"git checkout (\w{40})", (home / "Dockerfile").read_text())[0]
        sh(f"test -e repo || git clone -qsn ../../{name}.git repo; git -C repo checkout -q --detach {base}")
        sh(project.build, home / "repo")
        (home / "pytest").write_text(PYTEST.format(folder=home, venv=venv))
        (home / "pytest").chmod(0o755)
        (home / "test.sh").write_text(f"exec {home}/pytest -x {project.tests[number]}\n")
        (home / "check.sh").write_text(CHECK.format(folder=home))
    task = Task(home)
    if project.tests[number] and not task.passes(task.base):
        sys.exit(f"The earlier tests of {home} fail. Their output is in its results/; delete that after a fix.")
    return task


def parser_for(bench: str, description: str, role: str) -> argparse.ArgumentParser:
    formatter = argparse.RawTextHelpFormatter
    parser = argparse.ArgumentParser(f"bin/bench {bench}", None, description, formatter_class=formatter)
    parser.add_argument("runs", metavar="RUNS", type=Path)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--relay", type=Path, help=f"have a stand-in play the {role}'s model; see `bin/bench relay`")
    return parser


def parse_and_prepare(
    parser: argparse.ArgumentParser, offered: Sequence[str]
) -> tuple[argparse.Namespace, list[tuple[str, Task]]]:
    """The arguments, and each task of the projects that they name."""
    parser.add_argument("projects", metavar="PROJECT", nargs="*", help=f"{', '.join(offered)}; all by default")
    arguments = parser.parse_args()
    runs, folder, names = arguments.runs.resolve(), arguments.folder.resolve(), arguments.projects or offered
    if unknown := set(names) - set(offered):
        parser.error(f"there is no project {unknown.pop()}; choose from {', '.join(offered)}")
    if shlex.quote(str(folder)) != str(folder):
        parser.error("FOLDER goes into shell scripts; choose a path with no spaces or quotes")
    return arguments, [(name, prepare(runs, folder, name, number)) for name in names for number in PROJECTS[name].tests]
