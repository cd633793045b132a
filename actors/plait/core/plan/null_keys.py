"""Programs that write a plan as JSON give null for what they leave out."""

from typing import Any


def drop_nulls(plan: dict[str, Any]) -> None:
    """Removes the keys that are null from a plan and its subtasks, before their types are checked."""
    subtasks = plan.get("subtasks")
    for table in (plan, *(subtasks if isinstance(subtasks, list) else ())):
        if isinstance(table, dict):
            for key in [key for key, value in table.items() if value is None]:
                del table[key]
