"""The plan as its subtasks are told it, within a size that a plan of any size keeps to."""

from plait.agent.commits import one_line
from plait.coordinator.board import Board, Node

MAX_SUBTASKS = 30
MAX_PATHS = 60


def outline(board: Board, node: Node) -> str:
    """The same text for every subtask of a small plan. In a large one, each gets its neighbours in plan order."""
    nodes = list(board)
    if len(nodes) == 1:
        return ""
    start = (node.number - 1) // MAX_SUBTASKS * MAX_SUBTASKS
    shown = nodes[start : start + MAX_SUBTASKS]
    lines = [_entry(other) for other in shown]
    if rest := len(nodes) - len(shown):
        lines.append(f"… and {rest} more.")
    return "\n".join(lines)


def changed(board: Board, node: Node) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The files that each of its dependencies changed."""
    return tuple((dep.spec.id, _at_most(dep.paths, MAX_PATHS)) for dep in board.deps(node) if dep.paths)


def _entry(node: Node) -> str:
    spec = node.spec
    after = f" (after {', '.join(_at_most(spec.deps, 10))})" if spec.deps else ""
    files = f" [writes {', '.join(_at_most(spec.files, 10))}]" if spec.files else ""
    return f"- {spec.id}{after}: {one_line(spec.goal, 400)}{files}"


def _at_most(items: tuple[str, ...], count: int) -> tuple[str, ...]:
    return items if len(items) <= count else (*items[:count], f"and {len(items) - count} more")
