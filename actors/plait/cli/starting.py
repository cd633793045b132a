"""The commands for a first day with Plait: `demo`, `init` and `doctor`."""

from plait.cli.layout import indented
from plait.cli.options import Invocation, command, with_settings
from plait.cli.output import emit, say
from plait_protocol.errors import PlaitError


@command
def demo(invoked: Invocation) -> int:
    """Watch Plait work on a sample project, with a scripted model. It needs no key."""
    from plait.cli.demo.runner import run_demo

    return run_demo(invoked.json)


@command
def init(invoked: Invocation) -> None:
    """Write a commented plait.toml for this project."""
    from plait.adapters import detect
    from plait.cli.template import project_file
    from plait.system.config import PROJECT_FILE

    root = invoked.system().root
    file, check, setup = root / PROJECT_FILE, detect.check_command(root), detect.setup_command(root)
    try:
        with file.open("x", encoding="utf-8") as opened:
            opened.write(project_file(root, {"check": check, "setup": setup}))
    except FileExistsError:
        raise PlaitError(f"{file} exists already. Edit it, or remove it and run `plait init` again.") from None
    if invoked.json:
        emit({"path": str(file), "check": check, "setup": setup})
    else:
        say(f"Wrote {file}.")
        say(f"The check is: {check}" if check else "No check was found. Until you set one, results are UNCHECKED.")
        say('Name your model in it, set an API key, and try: plait run "Add CSV export"')


@command
@with_settings
def doctor(invoked: Invocation) -> int:
    """Check git, the sandbox, providers, agents, MCP servers and the check. Each model gets one tiny call."""
    from plait.system.diagnosis import diagnose

    found = []
    for diagnosis in diagnose(invoked.folder, invoked.settings):
        found.append(diagnosis)
        if not invoked.json:
            say(f"{diagnosis.status:<8}{diagnosis.subject}\n{indented(diagnosis.detail.rstrip(), ' ' * 8)}")
    if invoked.json:
        emit(found)
    return int(any(diagnosis.status == "failed" for diagnosis in found))
