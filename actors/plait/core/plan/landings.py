"""The commits by which a plan's work landed. A follow-up that forks from one keeps it, whatever the plan does next."""

from collections.abc import Iterable

from plait_protocol import events as e


class Landings:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.tips: set[str] = set()  # each commit that the plan branch has been at
        self.standing: dict[str, str] = {}  # the subtask whose work each commit brought
        self.withdrawn: dict[str, str] = {}  # the same, for work that the user has since dropped or had redone
        for event in events:
            self._apply(event)

    def _apply(self, event: e.Event) -> None:
        match event:
            case e.PlanOpened(base=str(commit)):
                self.tips.add(commit)
            case e.WorkLanded(_, commit, paths):
                self.tips.add(commit)
                if paths and event.subtask_id:
                    self.standing[commit] = event.subtask_id
                    self.withdrawn.pop(commit, None)
            case e.PlanAmended(dropped=dropped, restarted=restarted):
                for commit in [commit for commit, id in self.standing.items() if id in (*dropped, *restarted)]:
                    self.withdrawn[commit] = self.standing.pop(commit)
