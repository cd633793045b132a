"""Takes labelled tickets through a real Gitea, with an instant model: `bin/bench tickets [COUNT...]`.

Each count gets a new repository. The second pass finds nothing new. CPU is Plait's, with its git, and not Gitea's.
"""

import os
import subprocess
import sys
import time

from bench.scratch import repository, scratch
from plait.system.config import user_file
from support import gitea
from support.launching import PLAIT
from support.model_server import answer, use


def measured(root):
    command, started = [*PLAIT, "work", "--label", "plait", "--planning", "off", "--check", "true"], time.perf_counter()
    process = subprocess.Popen(
        command, cwd=root, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:6.1f} s  {cpu:6.1f} s of CPU  {usage.ru_maxrss // 1024} MB"


def main():
    with scratch() as (folder, model), gitea.running(folder / "gitea") as server:
        os.environ["FORGE_TOKEN"] = server.tokens["bot"]
        model.script = {"main": [use("write_file", path="new.txt", content="new\n"), answer("Add the file")]}
        for count in map(int, sys.argv[1:] or (20, 200)):
            forge = server.host_project(sample := repository(folder / str(count), {"README.md": ""}), user_file())
            for number in range(count):
                forge.ticket(f"Ticket {number}")
            print(f"{count:4} tickets   {measured(sample.root)}", flush=True)
            asked = len(model.requests)
            print(f"     again     {measured(sample.root)}", flush=True)
            assert (len(forge.pulls()), len(model.requests)) == (count, asked)


if __name__ == "__main__":
    main()
