"""Times eight scripted subtasks on a real project: `bin/bench installs REPO GLOB [FLAG...]`.

Each subtask adds a comment to one of the first eight files that match GLOB. Plait detects its setup and its check,
unless a FLAG sets them. The baseline is a script that makes a worktree, installs and tests for each, all at once. It
does not merge or check the result. Both have warm package caches.
"""

import argparse
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.scratch import scratch
from plait_protocol.events import PlanTakenUp
from support.model_server import answer, rewrite
from support.sample import Sample, agent


def edited(root, path, round):
    return f"{(root / path).read_text()}{'#' if path.endswith('.py') else '//'} Edited in round {round}.\n"


def with_plait(sample, model, paths, flags, round):
    model.script = {f"s{n}": [rewrite(p, edited(sample.root, p, round)), answer("Edit")] for n, p in enumerate(paths)}
    file = sample.plan_file(*(agent(f"s{n}", files=(path,)) for n, path in enumerate(paths)))
    sample.plait("run", "--plan", file, "--parallel", "8", "--unattended", *flags)


def with_a_script(sample, paths, settings, round):
    folders = {path: sample.root.with_name(f"worktree-{round}-{n}") for n, path in enumerate(paths)}
    for path, folder in folders.items():
        sample.git("worktree", "add", "--quiet", "--detach", str(folder))
        (folder / path).write_text(edited(folder, path, round))
    setup = settings.setup.replace(" --compile-bytecode", "")  # which pays only if the install is kept
    run = partial(subprocess.run, ["bash", "-c", f"{setup} && {settings.check}"], capture_output=True)
    with ThreadPoolExecutor(len(paths)) as pool:
        failed = [done for done in pool.map(lambda folder: run(cwd=folder), folders.values()) if done.returncode]
    if failed:
        print(f"{len(failed)} of the script's runs failed:", failed[0].stdout[-500:], failed[0].stderr[-500:])


def timed(title, work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    print(f"{title:20} {time.perf_counter() - started:6.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", type=Path)
    parser.add_argument("glob")
    parser.add_argument("flags", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    with scratch() as (folder, model), ExitStack() as cleanup:
        subprocess.run(["git", "clone", "--quiet", "--shared", options.repo, folder / "project"], check=True)
        sample = Sample(folder / "project", cleanup)
        paths = sorted(str(path.relative_to(sample.root)) for path in sample.root.glob(options.glob))[:8]
        timed("Plait, first run", with_plait, sample, model, paths, options.flags, 0)
        with sample.system().events(sample.status()["plan"]["id"]) as events:
            settings = next(event.settings for event in events if isinstance(event, PlanTakenUp))
        print(f"setup: {settings.setup}\ncheck: {settings.check}")
        with_a_script(sample, paths[:1], settings, 0)  # fills the package cache
        for round in (1, 2):
            timed("Plait, next run", with_plait, sample, model, paths, options.flags, round)
            timed("The script", with_a_script, sample, paths, settings, round)


if __name__ == "__main__":
    main()
