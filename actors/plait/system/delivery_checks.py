"""Runs the plan's check, and the user's commit hooks, on a commit that is about to be delivered."""

from collections.abc import Callable
from functools import cached_property, partial

from msgspec.structs import replace

from plait.adapters.checks.hook_files import commit_hooks
from plait.adapters.checks.hooks import Hooks
from plait.adapters.git.repository import Repository
from plait.adapters.sandbox import backends
from plait.adapters.sandbox.policy import Sandbox
from plait.core import cluster
from plait.core.configuration import Configuration
from plait.core.effects import Check, Checked, RunHooks
from plait.core.findings.runs import check_changed_files, hook_refused, hooks_skipped
from plait.core.plan import lifecycle, resume_settings
from plait.core.refusals import Refusal
from plait.core.text import clip
from plait.system.delivered_findings import new_to
from plait.system.network_effects import check_with_hosts
from plait.system.plan_runner import PlanRunner
from plait_protocol.codes import FindingKind
from plait_protocol.commands import MergeBranches
from plait_protocol.fold import PlanFold
from plait_protocol.records import PlanRecord
from plait_protocol.values import Finding


class CheckFailedOnApply(Refusal):
    """The refusal that `unchecked` overrules."""


class DeliveryChecks:
    """`current` is what a new plan would get. In each method, `head` is the user's commit that `result` builds on."""

    def __init__(
        self, runner: PlanRunner, fold: PlanFold, current: Configuration, on_check: Callable[[PlanRecord], None]
    ) -> None:
        self._runner, self._on_check = runner, on_check
        self._fold, self._plan = fold, fold.report.plan
        reloaded = resume_settings.reloaded_settings(fold, current)
        self._settings = cluster.with_cluster_of(reloaded.settings, current)
        self.configuration = replace(reloaded, settings=self._settings)  # the plan's own, as a resume would load it

    @cached_property
    def _sandbox(self) -> Sandbox | None:
        return backends.working(self._settings)

    @property
    def _has_lost_its_sandbox(self) -> bool:
        return lifecycle.has_lost_its_sandbox(self._fold, self._settings, confined=self._sandbox is not None)

    def with_hooks(self, repository: Repository, findings: list[Finding], head: str, result: str) -> list[Finding]:
        """Adds what the user's commit hooks say of the whole change.

        If `pre-commit` now passes, its refusals of single subtasks are dropped: a later subtask has fixed the cause.
        """
        if not commit_hooks(repository):
            return [each for each in findings if each.kind != FindingKind.HOOK_REFUSED]
        run = RunHooks(head, result, unconfined=bool(self._plan.check_command) and not self._has_lost_its_sandbox)
        ran = self._runner.at_rest(
            self._plan, self._settings, self._sandbox, head, lambda runners: Hooks(runners.local).run(run)
        )
        if any((each.hook, each.outcome) == ("pre-commit", "passed") for each in ran.results):
            findings = [each for each in findings if each.kind != FindingKind.HOOK_REFUSED or each.only_in_history]
        return [*findings, *new_to(findings, hook_refused(ran.results)), *hooks_skipped(ran.results)]

    def check(self, head: str, result: str) -> Checked:
        if self._has_lost_its_sandbox:
            why = f"The result must be checked in a sandbox, but {backends.why_unconfined(self._settings)}"
            return Checked(False, why, error=True)
        self._on_check(self._plan)
        check = partial(check_with_hosts, Check(result, self._plan.check_command))
        return self._runner.at_rest(self._plan, self._settings, self._sandbox, head, check)

    def require_check(self, head: str, result: str) -> list[Finding]:
        """Raises if the check fails. Otherwise returns what makes its pass doubtful."""
        checked, unchecked = self.check(head, result), f"`plait apply --unchecked {self._plan.id}`"
        if self._has_lost_its_sandbox:
            raise CheckFailedOnApply(checked.output, f"Or take it unchecked, with {unchecked}.", {})
        if not checked.passed:
            plan = self._plan
            merge = MergeBranches((plan.branch or "",), "HEAD", {"check": plan.check_command}, plan.conversation_id)
            output = clip(checked.output, 3000)
            raise CheckFailedOnApply(
                f"Merged with your newer commits, the check fails, so nothing was applied:\n{output}",
                f"Fix it with `plait merge {plan.branch}`, or take it anyway with {unchecked}.",
                {"Merge and fix it": merge},
            )
        return list(check_changed_files(checked.changed))
