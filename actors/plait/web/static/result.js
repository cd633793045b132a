// What came of a plan: its summary, the check's verdict, and what can be done next.

import { applicationView, refusalOf } from "./applying.js";
import { block, icon } from "./controls.js";
import { h } from "./dom.js";
import { fixForm } from "./fix.js";
import { markdown, nodes } from "./markup.js";
import { address, ended, state } from "./state.js";
import { nextSteps, settingForm, shellStep, stepButtons } from "./steps.js";

export function verdictView(plan) {
  const { check_command, check_machine, applied } = plan.report.plan;
  const failed = { tone: "error", text: "failed with your newer changes" };
  const { tone, text } = refusalOf(plan)?.check_failed ? failed : plan.view.verdict;
  return h(
    "p.facts",
    null,
    h("span.verdict", { class: tone }, icon(tone), check_command ? `Check ${text}` : text),
    check_command && h("code", null, check_command),
    check_machine && h("small.quiet", null, `on ${check_machine}`),
    applied && h("span.verdict.done", null, icon("done"), `Applied as ${applied.slice(0, 10)}`),
  );
}

export function reviewLink(plan) {
  const { branch, base, commit, earlier_base, status } = plan.report.plan;
  const hasWork = commit !== base || (status === "done" && earlier_base);
  const href = address(state.conversationId, plan.id);
  return branch && hasWork && h("a.button", { href }, "Review the change");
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
    h("div.buttons", null, reviewLink(plan), stepButtons(plan, steps)),
    settingForm(plan),
    fixForm(plan),
  );
}
