"""What the benchmarks share: a folder, an environment that reaches only a server on loopback, and a repository."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.model_server import ModelServer
from support.sample import Sample


@contextmanager
def scratch():
    """Gives a folder and a model server, and points this process's environment at them."""
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder, ModelServer() as model:
        for name in [name for name in os.environ if name.startswith(("PLAIT_", "OPENAI_", "GIT_", "LANG"))]:
            del os.environ[name]
        Path(folder, "gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n")
        os.environ.update(
            GIT_CONFIG_GLOBAL=f"{folder}/gitconfig",
            XDG_CONFIG_HOME=f"{folder}/config",
            PLAIT_HOME=f"{folder}/home",
            PLAIT_MODEL="scripted",
            OPENAI_BASE_URL=model.url,
            OPENAI_API_KEY="sk-only-for-benchmarks",
            NO_PROXY="127.0.0.1",
            no_proxy="127.0.0.1",
        )
        yield Path(folder), model


def repository(root, files):
    sample = Sample(root, ExitStack())
    sample.commit(files)
    subprocess.run(["git", "gc", "--quiet"], cwd=root, check=True)
    return sample
