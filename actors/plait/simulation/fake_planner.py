"""What the fake model submits as the planner and the replanner."""

from collections.abc import Iterable

from msgspec.structs import replace

from plait.simulation.scenario import PlanScript
from plait_protocol import events as e
from plait_protocol.graph import PlanGraph
from plait_protocol.values import SubtaskSpec

Reply = tuple[str, dict[str, object]] | str  # a tool call, or words


class FakePlanner:
    def __init__(self, script: PlanScript) -> None:
        self._script, self._graph = script, PlanGraph()
        self._assigned: set[str | None] = set()
        self._revisions = 0
        self._failed: tuple[str, ...] = ()
        self._replans = 0

    def observe(self, event: e.Event) -> None:
        self._graph = self._graph.after(event)
        match event:
            case e.SubtaskAssigned():
                self._assigned.add(event.subtask_id)
            case e.RevisionRequested():
                self._revisions += 1
            case e.ReplanStarted(failed):
                self._failed, self._replans = failed, self._replans + 1

    def plan(self, turn: int) -> Reply:
        planner = self._script.planner
        if planner == "silent":
            return "I would rather not."
        if turn == 0:
            asks = self._script.settings.questions == "on" and self._script.conversation
            return ("ask_user", {"question": "Which way?"}) if asks else ("list_directory", {"path": "."})
        if planner == "answers":
            return "answer", {"text": "It is so."}
        specs = [SubtaskSpec(s.spec.id, f"Update {s.spec.id}", deps=s.spec.deps) for s in self._script.subtasks]
        if self._revisions:
            specs = [*self._graph, SubtaskSpec(f"revised{len(self._graph.specs)}", "Update it")]
        if planner == "always_wrong" or (planner == "wrong_once" and turn == 1):
            specs.append(SubtaskSpec("loop", "Wait for itself", deps=("loop",)))
        return _submit(specs)

    def replan(self) -> Reply:
        failed = [spec for spec in self._graph if spec.id in self._failed]
        waiting = [spec for spec in self._graph if spec.id not in self._assigned]
        if not failed:  # the user has asked for a revision
            return _submit([*waiting, SubtaskSpec(f"revised{len(self._graph.specs)}", "Update it")])
        match self._script.replanner:
            case "replaces":
                ids = {id: f"{id}r{self._replans}" for id in self._failed}
                renamed = (replace(spec, id=ids.get(spec.id, spec.id)) for spec in (*failed, *waiting))
                return _submit(replace(spec, deps=tuple(ids.get(dep, dep) for dep in spec.deps)) for spec in renamed)
            case "tries_again":  # and repeats what is done
                return _submit(replace(spec, intent=f"{spec.goal}, another way") for spec in self._graph)
            case "builds_on_the_failure":
                return _submit([SubtaskSpec("doomed", "Update it", deps=self._failed)])
        return "There is no other way."


def _submit(specs: Iterable[SubtaskSpec]) -> Reply:
    return "submit_plan", {"subtasks": [{"id": spec.id, "intent": spec.goal, "deps": spec.deps} for spec in specs]}
