"""A script that runs a program and outlives it just long enough to end every process that it started.

Standard input is a socket to Plait. When that closes, because Plait asks or because it died, the program is ended.
The program's exit code goes back the same way. After `--piped`, standard input is the program's own instead, and
SIGTERM or Plait's death ends it. Only the standard library is at hand: this runs under `python -I -S`.
"""

import os
import select
import signal
import sys
import time

LIFELINE = 0
PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 0.2  # between SIGTERM and SIGKILL: enough for git to remove its lock files
PATIENCE_SECONDS = 3.0  # for a process that cannot be killed, such as another user's
WATCH_SECONDS = 0.5


class Tree:
    """A program and its descendants."""

    def __init__(self, argv: list[str], piped: bool) -> None:
        self.adopts_orphans = become_subreaper()
        self.members: set[int] = set()
        self.exit_code: int | None = None
        self.root = os.posix_spawn(
            argv[0],
            argv,
            os.environ,
            file_actions=[] if piped else [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=0,  # so that `kill 0` spares this process
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT),
        )

    def reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.root:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.exit_code = code if code >= 0 else 128 - code
        except ChildProcessError:
            return False
        return True

    def survey(self) -> set[int]:
        """The descendants now. Where orphans are not adopted, those seen before count while they live."""
        table = proc_table() if self.adopts_orphans else ps_table()
        members = {pid for pid, _, group in table if pid in self.members or group == self.root}
        parents = {os.getpid()} | members
        while parents:
            parents = {pid for pid, parent, _ in table if parent in parents} - members
            members |= parents
        self.members = members
        return members

    def is_alive(self) -> bool:
        has_children = self.reap()
        return has_children or (not self.adopts_orphans and bool(self.survey()))

    def end(self) -> None:
        started = time.monotonic()
        if self.is_alive():
            self.send(signal.SIGTERM)
        while self.is_alive() and (waited := time.monotonic() - started) < PATIENCE_SECONDS:
            if waited > GRACE_SECONDS:
                self.send(signal.SIGKILL)
            time.sleep(0.005)

    def send(self, number: int) -> None:
        # The group goes first and at once, so that a script cannot move on to its next line.
        for target in (-self.root, *self.survey()):
            try:
                os.kill(target, number)
            except (ProcessLookupError, PermissionError):
                continue


def become_subreaper() -> bool:
    """Have orphaned descendants become this process's children instead of init's. Only Linux can."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes
    except ImportError:
        return False
    return bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def proc_table() -> list[tuple[int, int, int]]:
    """Each process's id, parent and group."""
    table = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 - pathlib would slow every command's start
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                _, parent, group = stat.read().rpartition(b")")[2].split()[:3]
        except (OSError, ValueError):
            continue
        table.append((int(pid), int(parent), int(group)))
    return table


def ps_table() -> list[tuple[int, int, int]]:
    import subprocess

    with subprocess.Popen(["/bin/ps", "-A", "-o", "pid=,ppid=,pgid=,stat="], stdout=subprocess.PIPE) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    live = [(int(pid), int(parent), int(group)) for pid, parent, group, state in rows if not state.startswith(b"Z")]
    return [row for row in live if row[0] != ps.pid]


def signal_pipe() -> int:
    """A descriptor that yields the number of each signal received."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The thread that started us may have blocked some.
    return reader


def watch(tree: Tree, signals: int, parent: int, lifelines: list[int]) -> None:
    """Return once the program has ended, or should."""
    # A fork of Plait's host can keep the lifeline open after Plait's death, hence the look at the parent.
    while tree.exit_code is None and os.getppid() == parent:
        ready = select.select([*lifelines, signals], [], [], WATCH_SECONDS)[0]
        if LIFELINE in ready or (ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}):
            return
        if not tree.adopts_orphans:
            tree.survey()
        tree.reap()


def main(argv: list[str], piped: bool = False) -> int:
    parent, signals = os.getppid(), signal_pipe()
    try:
        tree = Tree(argv, piped)
    except OSError as error:
        print(f"cannot start {argv[0]}: {error.strerror}", file=sys.stderr)
        return 126
    try:
        watch(tree, signals, parent, [] if piped else [LIFELINE])
    finally:
        tree.end()
    return 128 + signal.SIGKILL if tree.exit_code is None else tree.exit_code


if __name__ == "__main__":
    if sys.argv[1] == "--piped":
        sys.exit(main(sys.argv[2:], piped=True))
    os.write(LIFELINE, bytes([main(sys.argv[1:])]))
