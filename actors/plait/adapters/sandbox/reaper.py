"""A script that runs a program and outlives it just long enough to end every process that it started.

Usage: reaper.py [--piped] MAX_BYTES MAX_PROCESSES PROGRAM [ARGUMENT...]

Standard input is a socket to Plait. When that closes, because Plait asks or because it died, the program is ended.
The program's exit code goes back the same way. With `--piped`, standard input is the program's own instead, and
SIGTERM or Plait's death ends the program. So does a process tree that passes either limit, which may be `inf`.
Only the standard library is at hand: this runs under `python -I -S`.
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
WATCH_SECONDS = 0.1  # between two looks at the tree
SLOWEST_WATCH_SECONDS = 0.5
WATCH_SHARE = 0.05  # of one core, where a look takes long
OOM_SCORE = b"500"  # half way to the kernel's first choice
KILLED = 128 + signal.SIGKILL
UNLIMITED = float("inf")


class Tree:
    """A program and its descendants."""

    def __init__(self, argv: list[str], piped: bool) -> None:
        self.adopts_orphans = become_subreaper()
        self.members: set[int] = set()
        self.older: set[int] = set()  # processes that are older than this one, and so not its descendants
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
        table = proc_table(self.older) if self.adopts_orphans else ps_table()
        members = {pid for pid, _, group in table if pid in self.members or group == self.root}
        parents = {os.getpid()} | members
        while parents:
            parents = {pid for pid, parent, _ in table if parent in parents} - members
            members |= parents
        self.members = members
        return members

    def limit_passed(self, memory: float, processes: float) -> str:
        """What to tell the user, if the tree is past a limit now."""
        if len(members := self.survey()) > processes:
            return f"it had more than {processes:.0f} processes at once. The setting command-processes"
        if memory < UNLIMITED and (proc_exceeds if self.adopts_orphans else ps_exceeds)(members, memory):
            size = f"{memory / 2**30:.1f}G" if memory >= 2**30 else f"{memory / 2**20:.4g}M"
            return f"it used more than {size} of memory. The setting command-memory"
        return ""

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


def offer_to_oom_killer() -> None:
    """If the machine runs out of memory all the same, Linux should end a command before the user's own programs."""
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:  # noqa: PTH123
            score.write(OOM_SCORE)
    except OSError:
        return


def proc_file(pid: int, name: str) -> bytes:
    """Empty if the process has gone, or keeps that file to itself."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:  # noqa: PTH123 - pathlib would slow every command's start
            return file.read()
    except OSError:
        return b""


def proc_table(older: set[int]) -> list[tuple[int, int, int]]:
    """Each process's id, parent and group. Those older than this one are left out, and noted in `older`."""

    def stat(pid: int) -> list[bytes]:
        return proc_file(pid, "stat").rpartition(b")")[2].split()

    pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
    older &= pids
    table, started = [], int(stat(os.getpid())[19])
    for pid in sorted(pids - older):
        if (fields := stat(pid)) and int(fields[19]) < started:
            older.add(pid)
        elif fields:
            table.append((pid, int(fields[1]), int(fields[2])))
    return table


def proc_exceeds(pids: set[int], memory: float) -> bool:
    """Whether they hold more than that many bytes which the kernel cannot drop, as it can a mapped file."""

    def total(pid: int, name: str, *fields: bytes) -> int | None:
        sizes = [int(line.split()[1]) for line in proc_file(pid, name).splitlines() if line.startswith(fields)]
        return 1024 * sum(sizes) if len(sizes) == len(fields) else None

    rough = {pid: total(pid, "status", b"RssAnon:", b"RssShmem:", b"VmSwap:") or 0 for pid in pids}
    if sum(rough.values()) <= memory:
        return False
    # That counts a page once for each fork that shares it. The exact figure is slower to get.
    exact = {pid: total(pid, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:") for pid in pids}
    # Where there is no exact figure, the rough one is read again, since the process may have ended meanwhile.
    return sum(size or total(pid, "status", b"RssAnon:") or 0 for pid, size in exact.items()) > memory


def ps_exceeds(pids: set[int], memory: float) -> bool:
    import subprocess

    rows = subprocess.run(["/bin/ps", "-A", "-o", "pid=,rss="], capture_output=True).stdout.splitlines()
    return 1024 * sum(int(size) for pid, size in map(bytes.split, rows) if int(pid) in pids) > memory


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


def watch(tree: Tree, signals: int, parent: int, lifelines: list[int], limits: list[float]) -> str:
    """Return once the program has ended, or should. The result is the limit that it passed, if any."""
    next_look = time.monotonic() + WATCH_SECONDS
    # A fork of Plait's host can keep the lifeline open after Plait's death, hence the look at the parent.
    while tree.exit_code is None and os.getppid() == parent:
        ready = select.select([*lifelines, signals], [], [], max(0, next_look - time.monotonic()))[0]
        if LIFELINE in ready or (ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}):
            break
        tree.reap()
        if tree.exit_code is None and (now := time.monotonic()) >= next_look:
            if passed := tree.limit_passed(*limits):
                tree.send(signal.SIGKILL)  # with no grace, in which it would go on growing
                return passed
            next_look = now + min(max(WATCH_SECONDS, (time.monotonic() - now) / WATCH_SHARE), SLOWEST_WATCH_SECONDS)
    return ""


def main(arguments: list[str], piped: bool) -> int:
    parent, signals = os.getppid(), signal_pipe()
    limits, argv = [float(number) for number in arguments[:2]], arguments[2:]
    if limits[0] < UNLIMITED:
        offer_to_oom_killer()
    try:
        tree = Tree(argv, piped)
    except OSError as error:
        print(f"cannot start {argv[0]}: {error.strerror}", file=sys.stderr)
        return 126
    try:
        passed = watch(tree, signals, parent, [] if piped else [LIFELINE], limits)
    finally:
        tree.end()
    if passed:
        print(f"\n[Plait ended the command, because {passed} raises that limit.]", file=sys.stderr)
    return KILLED if passed or tree.exit_code is None else tree.exit_code


if __name__ == "__main__":
    if sys.argv[1] == "--piped":
        sys.exit(main(sys.argv[2:], piped=True))
    os.write(LIFELINE, bytes([main(sys.argv[1:], piped=False)]))
