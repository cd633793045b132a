"""Two ways to run `plait` to its end in a process of its own."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PLAIT = (sys.executable, "-m", "plait")

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["plait.cli", "plait.system.api", "openai", "genai_prices.data", "jsonschema", "pygit2"])


def fresh(arguments, cwd):
    """As a shell would."""
    return subprocess.run([*PLAIT, *arguments], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def forked(arguments, cwd):
    """From a process that has done the imports, which are most of a short run. PYTHON* variables have no effect."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _forks.Process(target=_main, args=([*map(os.fspath, arguments)], cwd, dict(os.environ), outputs))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(file.read_text() for file in outputs))


def _main(arguments, cwd, env, outputs):
    from plait.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, file in enumerate(outputs, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["plait", *arguments]
    main()
