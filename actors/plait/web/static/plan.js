// One plan, as one message: where it stands, its charts, its result, its conflicts and its subtasks.

import { cards } from "./cards.js";
import { conflicts } from "./conflicts.js";
import { action, icon, switcher } from "./controls.js";
import { decide } from "./decide.js";
import { h } from "./dom.js";
import { editButton, editorView, isEditing } from "./editor.js";
import { findingView } from "./findings.js";
import { graph } from "./graph.js";
import { markdown } from "./markup.js";
import { needsView } from "./needs.js";
import { proposalView } from "./proposal.js";
import { result, reviewLink } from "./result.js";
import { asKnown, chosen, ended, state } from "./state.js";
import { buttonsKey, settingForm, stepButton } from "./steps.js";
import { timeline } from "./timeline.js";
import { waiting } from "./waiting.js";
import { duration } from "./words.js";

const CHARTS = { Graph: graph, Timeline: timeline };
const AT_REST = "No process is running this plan. A decision here resumes it; stopping or guiding a subtask does not.";

export function planView(plan) {
  const { report, view } = plan;
  if (view.is_answered) return h("div.message.assistant", { key: plan.id }, markdown(view.answer));
  const note = (text) => text && h("p.note", null, text);
  return h(
    "article.plan",
    { key: plan.id, "aria-label": `Plan ${plan.id}`, tabindex: -1, "data-landmark": true, "data-anchor": plan.id },
    heading(plan),
    !ended(plan) && note(view.shortage),
    !ended(plan) && settingForm(plan),
    needsView(plan),
    note(!ended(plan) && report.owner === null && AT_REST),
    report.plan.warnings.map(note),
    view.outages.map((outage) => h("p.finding.prose", { role: "status" }, outage)),
    view.findings.map((finding) => findingView(plan, finding)),
    waiting(plan, null),
    progress(plan),
    report.subtasks.length > 0 && charts(plan),
    result(plan),
    conflicts(plan),
    isEditing(plan) && editorView(plan),
    view.is_draft ? !isEditing(plan) && proposalView(plan) : cards(plan),
  );
}

function heading(plan) {
  const { plan: record, subtasks, tokens, owner } = plan.report;
  const { count, share, spending, is_draft, needs } = plan.view;
  const { tone, text } = asKnown(plan.view.state);
  const elapsed = (record.completed_at ?? state.now) - record.created_at;
  const isShort = needs.some(({ kind }) => kind === "budget");
  return h(
    "header.plan-head",
    null,
    h("h2", { class: tone }, icon(tone), text),
    (ended(plan) || owner !== null) && h("span.quiet.elapsed", null, duration(elapsed)),
    h(
      "div.gauges",
      null,
      subtasks.length > 0 && !is_draft && gauge("done", count, share),
      gauge(isShort ? "waiting" : "running", spending, tokens.counted / tokens.budget),
    ),
    !ended(plan) && h("div.buttons", { id: buttonsKey(plan), tabindex: -1 }, buttons(plan)),
  );
}

function gauge(tone, text, share) {
  const fill = h("span", { style: `width: ${100 * Math.min(share || 0, 1)}%` });
  return h("div.gauge", { class: tone }, h("span", null, text), h("span.bar", { "aria-hidden": true }, fill));
}

function buttons(plan) {
  const { steps, raises } = plan.view;
  const stop = () => decide(plan, [{ type: "Cancel", plan_id: plan.id }]);
  return [
    [...steps.filter(({ kind }) => kind === "resume"), ...raises].map((step) => stepButton(plan, step)),
    action(plan.id, "Stop all", stop, { class: "danger" }),
  ];
}

/** What the plan is busy with, outside its subtasks. */
function progress({ view, streaming }) {
  const isAsking = view.needs.some(({ kind, subtask_id }) => kind === "question" && !subtask_id);
  const text = streaming.planner || streaming.replanner || view.progress;
  return text && state.online && !isAsking && h("p.progress.prose.quiet", null, text);
}

function charts(plan) {
  const key = `chart ${plan.id}`;
  const current = chosen(key, "Graph");
  const { branch, proposed } = plan.report.plan; // a plan that was stopped before it was accepted has no branch either
  return h(
    "section.charts",
    null,
    h(
      "div.charts-head",
      null,
      switcher(key, "View", Object.keys(CHARTS), current),
      h("code.quiet.clip", null, !plan.view.is_draft && !proposed && branch),
      !ended(plan) && reviewLink(plan),
      editButton(plan),
    ),
    h("div", { key: current }, CHARTS[current](plan)),
  );
}
