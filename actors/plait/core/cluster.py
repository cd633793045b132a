"""The rules for commands that run on other machines: what a lost worker costs, and when the plan stops waiting."""

# The reasons of `Failed`. Neither is ever a subtask's own failure, nor a failed check.
WORKER_LOST = "worker_lost"  # the command had begun, and none of its changes came back
CLUSTER_LOST = "cluster_lost"  # no command can run, so the plan stops, and can be resumed

MAX_LOST_WORKERS = 4  # by one command, which may well be what ends them

INTERRUPTED_BY_LOSS = (
    "interrupted: the machine that ran this was lost. Your files are as they were before it, but whatever else it does "
    "may have been done. Ignored files and background commands are gone."
)
MOVED = "[This ran on another machine than your last command, so ignored files and background commands were gone.]"
BRIEFING = (
    "Commands run on another machine, which has your files and no git history. Ignored files that they make, such as "
    "installed packages and build output, stay there: read those with a command, and not with the file tools."
)


def too_many_losses(lost: int) -> str:
    """Why a command that is safe to repeat is not started again, or nothing if it is."""
    if lost < MAX_LOST_WORKERS:
        return ""
    return f"{lost} workers were lost while they ran one command. See their logs: it may be what ends them."
