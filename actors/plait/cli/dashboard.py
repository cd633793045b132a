"""The live dashboard of a plan: a heading, a row for each subtask that fits, and what the planner or Merger does."""

from collections import Counter

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from plait.cli import describe
from plait.cli.layout import one_line
from plait.cli.progress import Progress
from plait.core.addresses import PLANNER, Address
from plait.core.wording import attempts, reasons, states
from plait.core.wording.spending import short, used
from plait_protocol.records import Report, SubtaskRecord

# Each state's mark and style, most urgent first. When rows do not fit, the most urgent are shown.
_STATES = {
    "asking": ("?", "bold yellow"),
    "running": ("●", "cyan"),
    "setup": ("●", "cyan"),
    "waiting": ("●", "yellow"),
    "held": ("!", "yellow"),
    "failed": ("✗", "red"),
    "pending": ("○", "dim"),
    "stopped": ("■", "yellow"),
    "dropped": ("✗", "yellow"),
    "not run": ("○", "yellow"),
    "not merged": ("○", "yellow"),
    "done": ("✓", "green"),
    "merged": ("✓", "green"),
    "replaced": ("↷", "dim"),
}
_NARROW = 60  # columns; below this, the layer's label is a bare number


def dashboard(progress: Progress, now: float, width: int, height: int) -> list[Text]:
    """The dashboard as at most `height` lines. The caller crops them to `width`."""
    report, footer = progress.report, []
    if report.plan.status == "planning" and not (report.plan.proposed or report.paused):
        usual = "revising the plan" if report.subtasks else "reading the request"
        footer.append(_aside("Planner", progress.activity.get(PLANNER.name) or usual))
    if progress.replanning and not report.ended:
        footer.append(_aside("Planner", f"looking for another way after {describe.names(progress.replanning)} failed"))
    if report.plan.cluster_wait and not report.ended:
        footer.append(_aside("Cluster", report.plan.cluster_wait))
    if progress.merger and not report.ended:
        footer.append(_aside("Merger", progress.merger))
    # the proposal is printed above
    rows = [] if report.plan.proposed else _rows(progress, width, room=height - 1 - len(footer))
    return [_heading(report, now, width), *rows, *footer][:height]


def _heading(report: Report, now: float, width: int) -> Text:
    plan, tokens = report.plan, report.tokens
    minutes, seconds = divmod(max(0, int((plan.completed_at or now) - plan.created_at)), 60)
    facts = [
        "{}/{} done".format(*states.done_share(report)) if report.subtasks and not plan.proposed else "",
        used(tokens, "/"),
        "paused" if report.paused else plan.status,
        f"{minutes}:{seconds:02}",
    ]
    name = f"Plan {plan.id}  " if width >= _NARROW else ""
    return Text.assemble((name, "bold"), " · ".join(filter(None, facts)))


def _rows(progress: Progress, width: int, room: int) -> list[Text]:
    report = progress.report
    state_of = {subtask.id: _state(subtask, progress) for subtask in report.subtasks}
    shown = report.subtasks
    if len(shown) > room:
        urgent = set(sorted(state_of, key=lambda id: list(_STATES).index(state_of[id]))[: max(0, room - 1)])
        shown = [subtask for subtask in shown if subtask.id in urgent]
    id_width = min(width // 4, max((cell_len(one_line(s.id)) for s in shown), default=0))
    persona_width = min(width // 8, max((cell_len(one_line(states.worker(s))) for s in shown), default=0))
    label = "layer {:<2} " if width >= _NARROW else "{:<2} "
    rows, layer = [], None
    for subtask in shown:
        state, margin = state_of.pop(subtask.id), label.format(subtask.layer + 1)
        mark, style = _STATES[state]
        row = Text.assemble(
            (margin if subtask.layer != layer else " " * len(margin), "dim"),
            (f"{mark} ", style),
            f"{_fitted(subtask.id, id_width)}  ",
            (f"{_fitted(states.worker(subtask), persona_width)}  ", "magenta"),
            (f"{state:<9} ", style),
            _effort(subtask) if report.tokens.spent or report.tokens.reserved else "",
            (one_line(_doing(subtask, state, progress), width), "dim"),
        )
        rows.append(row)
        layer = subtask.layer
    if state_of:
        rest = ", ".join(f"{count} {state}" for state, count in Counter(state_of.values()).items())
        rows.append(Text(f"… and {rest}", "dim"))
    return rows


def _effort(subtask: SubtaskRecord) -> str:
    rounds = f"{subtask.round}/{subtask.max_rounds}" if subtask.round else ""
    return f"{rounds:>5} {short(subtask.tokens) if subtask.tokens else '':>6}  "


def _state(subtask: SubtaskRecord, progress: Progress) -> str:
    state = states.subtask_state(subtask, progress.report)
    return "setup" if state == "running" and progress.setup and subtask.id in progress.opening else state


def _doing(subtask: SubtaskRecord, state: str, progress: Progress) -> str:
    match state:
        case "failed":
            return reasons.phrase(subtask.reason)
        case "asking":
            return describe.awaited(subtask, progress.report)
        case "waiting":
            wait = next(wait for wait in progress.report.limit_waits if wait.subtask_id == subtask.id)
            return f"until {describe.moment(wait.until)}, for a limit of {wait.provider}"
        case "setup":
            return f"$ {progress.setup}"
    if subtask.status != "running":
        return subtask.intent
    if not (several := attempts.comparable(subtask)):
        return progress.activity.get(Address.subtask(subtask.id).name) or subtask.intent
    running = (each for each in several if each.outcome == "running")
    doing = (f"{each.number}: {progress.activity.get(each.agent) or 'working'}" for each in running)
    return " · ".join(doing) or "choosing among its attempts"


def _aside(who: str, doing: str) -> Text:
    return Text.assemble((f"{who}: ", "bold"), one_line(doing))


def _fitted(text: str, width: int) -> str:
    line = one_line(text)
    return set_cell_size(line, width) if cell_len(line) <= width else set_cell_size(line, max(0, width - 1)) + "…"
