// Applying a plan: where its work would go, what stands in the way, and what came of the last try.

import { unsentComments } from "./comments.js";
import { block, icon } from "./controls.js";
import { decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { findingView } from "./findings.js";
import { nodes } from "./markup.js";
import { remedyButtons } from "./remedies.js";
import { asKnown, state } from "./state.js";
import { applies, nextSteps } from "./steps.js";
import { counted, duration, when } from "./words.js";

/** The last Apply, if it was refused and neither the plan nor the checkout's commit has changed since. */
export function refusalOf({ application, report }) {
  const { applied, completed_at } = report.plan;
  const holds = application?.refusal && application.head === state.checkout?.head;
  return holds && !applied && completed_at !== null && application.started_at > completed_at ? application : null;
}

export function apply(plan, command) {
  const count = unsentComments(plan).length;
  const line = `You have written ${counted(count, "comment")}, which no agent can act on once the plan is applied.`;
  const warning = count > 0 && { question: "Apply without your comments?", label: "Apply it", line };
  return decideOrAsk(plan, [command], { warning, isSlow: true });
}

/** What to know before pressing Apply. */
export function target(plan) {
  const findings = [...plan.view.findings, ...(refusalOf(plan)?.findings ?? [])];
  const blocking = findings.filter(({ blocks }) => blocks).length;
  const branch = state.checkout?.branch;
  const count = `${counted(findings.length, "finding")}${blocking ? `, ${blocking} blocking` : ""}`;
  return h(
    "span.target",
    null,
    branch ? ["into ", h("code", null, branch)] : "into your detached HEAD",
    " · ",
    findings.length > 0 ? h("strong", { class: blocking ? "red" : "amber" }, count) : "no findings",
  );
}

/** An Apply that is under way, or what came of the last one. */
export function applicationView(plan) {
  if (!plan.application) return null;
  const { started_at, progress, note, findings, refusal, output, remedies } = plan.application;
  const found = findings.map((finding) => findingView(plan, finding));
  if (progress) {
    const { tone, text } = asKnown({ tone: "running", text: `${progress} (${duration(state.now - started_at)})` });
    return h("p.line.applying", { role: "status" }, icon(tone), text);
  }
  if (plan.report.plan.applied) return note && [h("p.note", null, note), found];
  return (
    refusalOf(plan) &&
    h(
      "div.refusal",
      { role: "alert" },
      h("p", null, h("strong", null, `Refused at ${when(started_at)}.`), " ", refusal),
      output.length > 0 && block("Why it was not applied", nodes(output)),
      found,
      remedyButtons({ remedies }, !nextSteps(plan).some(applies) && target(plan)),
    )
  );
}
