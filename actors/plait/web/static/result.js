// What came of a plan: its summary, the check's verdict, its findings, and what can be done next.

import { block, icon } from "./controls.js";
import { h } from "./dom.js";
import { fixForm } from "./fix.js";
import { markdown, nodes } from "./markup.js";
import { address, asKnown, ended, state } from "./state.js";
import { nextSteps, settingForm, shellStep, stepButton } from "./steps.js";
import { duration } from "./words.js";

export function findingView({ heading, detail }) {
  return h("p.finding.prose", null, h("strong", null, heading), " ", detail);
}

export function verdictView(plan) {
  const { check_command, check_machine, applied } = plan.report.plan;
  const { tone, text } = plan.view.verdict;
  return h(
    "p.facts",
    null,
    h("span.verdict", { class: tone }, icon(tone), check_command ? `Check ${text}` : text),
    check_command && h("code", null, check_command),
    check_machine && h("small.quiet", null, `on ${check_machine}`),
    applied && h("span.verdict.done", null, icon("done"), `Applied as ${applied.slice(0, 10)}`),
  );
}

/** An Apply that is under way, or what came of the last one. */
export function applicationView(plan) {
  const { application, report } = plan;
  if (!application) return null;
  const { started_at, progress, note, findings, refusal, steps } = application;
  if (progress) {
    const { tone, text } = asKnown({ tone: "running", text: `${progress} (${duration(state.now - started_at)})` });
    return h("p.line.applying", { role: "status" }, icon(tone), text);
  }
  if (report.plan.applied) return [note && h("p.note", null, note), findings.map(findingView)];
  const isCurrent = refusal.length > 0 && started_at > report.plan.completed_at;
  if (!isCurrent) return null;
  const buttons = steps.map((step) => stepButton(plan, step));
  return [
    h("div.failure.error", { role: "alert" }, block("Why it was not applied", nodes(refusal))),
    buttons.length > 0 && h("div.buttons", null, buttons),
  ];
}

export function reviewLink(plan) {
  const { branch, base, commit } = plan.report.plan;
  const href = address(state.conversationId, plan.id);
  return branch && commit !== base && h("a.button", { href }, "Review the change");
}

export function result(plan) {
  if (!ended(plan))
    return plan.streaming.summary && h("section.result", null, h("p.prose", null, plan.streaming.summary));
  const { summary, cause, detail } = plan.view;
  const steps = nextSteps(plan);
  return h(
    "section.result",
    { "aria-label": "Result" },
    markdown(summary),
    cause && h("p.cause", null, cause),
    detail.length > 0 && h("div.failure.error", null, block("Why it failed", nodes(detail))),
    verdictView(plan),
    applicationView(plan),
    steps.map(shellStep),
    h(
      "div.buttons",
      null,
      reviewLink(plan),
      steps.map((step) => stepButton(plan, step)),
    ),
    settingForm(plan),
    fixForm(plan),
  );
}
