"""A network with nothing on it but 127.0.0.1, which several confined commands can share."""

import os
import shutil
import subprocess
from contextlib import ExitStack

# bubblewrap makes the network and brings it up. The shell stays until its namespaces have been opened.
_MAKE = ("bwrap", "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "sh", "-c", "echo $$; read line")
_ENTER = ("bwrap", "--unshare-all", "--share-net", "--ro-bind", "/", "/", "true")  # a trial of what each command does


class Loopback:
    """Only open descriptors keep it alive, so no process is left when Plait is killed."""

    def __init__(self) -> None:
        """Raises OSError where it cannot be made or entered."""
        if not (nsenter := shutil.which("nsenter")):
            raise OSError("nsenter, a part of util-linux, is not installed")
        self.prefix = [nsenter, "--preserve-credentials"]  # runs the rest of a command line in this network
        pipe = subprocess.PIPE
        with ExitStack() as held, subprocess.Popen(_MAKE, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as maker:
            assert maker.stdout
            if not (pid := maker.stdout.readline().decode(errors="replace").strip()).isdigit():
                raise OSError(pid)
            # Only from inside the user namespace that owns a network may an ordinary user enter it.
            for kind in ("user", "net"):
                descriptor = os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
                held.callback(os.close, descriptor)
                self.prefix.append(f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}")
            trial = subprocess.run([*self.prefix, *_ENTER], stdin=subprocess.DEVNULL, capture_output=True)
            if trial.returncode:
                raise OSError(trial.stderr.decode(errors="replace").strip())
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()
