// One plan, as one message: where it stands, its charts, its result, its conflicts and its subtasks.

import { approvalView } from "./approval.js";
import { cards, showCard } from "./cards.js";
import { conflicts, showConflict } from "./conflicts.js";
import { action, goTo, icon, refusal, submitting, switcher, toggling, typed } from "./controls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import { query, send } from "./server.js";
import { answerable, ended, pendingApprovals, planStatus } from "./status.js";
import { choose, chosen, state } from "./state.js";
import { timeline } from "./timeline.js";
import { amount, duration, spaced } from "./words.js";

const CHARTS = { Graph: graph, Timeline: timeline, Changes: changes };
const MOST_NEEDS = 6;

/** The decisions that wait for the reader, each with a way to get there. */
export function needs(plan) {
  if (ended(plan)) return [];
  const approvals = pendingApprovals(plan).map(({ id, subtask_id }) => ({
    label: subtask_id ? `Approval in ${subtask_id}` : "Approval",
    show: () => (subtask_id ? showCard(plan, subtask_id) : goTo(id)),
  }));
  const clashes = plan.report.conflicts.filter(answerable).map((conflict) => ({
    label: conflict.conflict_type === "file" ? `Conflict in ${conflict.file_path}` : "The check fails",
    show: () => showConflict(plan, conflict),
  }));
  return [...approvals, ...clashes, ...(starved(plan) ? [{ label: "More budget", show: () => showBudget(plan) }] : [])];
}

function findingView({ subtask_id, path, detail }) {
  const where = [subtask_id, path].filter(Boolean).join(", ");
  return h("p.attention", null, h("strong", null, where ? `Finding (${where})` : "Finding"), detail);
}

export function planView(plan) {
  const { plan: record, subtasks, findings } = plan.report;
  return h(
    "article.plan",
    { key: plan.id, "aria-label": `Plan ${plan.id}`, tabindex: -1, "data-landmark": true },
    heading(plan),
    budgetOpen(plan) && budgetForm(plan),
    refusal(plan.id),
    attention(plan),
    record.warnings.map((warning) => h("p.note", null, warning)),
    findings.map(findingView),
    pendingApprovals(plan).map((approval) => !approval.subtask_id && approvalView(plan, approval)),
    subtasks.length > 0 ? charts(plan) : !ended(plan) && planning(plan),
    result(plan),
    conflicts(plan),
    cards(plan),
  );
}

function heading(plan) {
  const { plan: record, subtasks, tokens } = plan.report;
  const { tone, text } = planStatus(plan);
  const done = subtasks.filter(({ status }) => status === "done").length;
  const elapsed = (record.completed_at ?? state.now) - record.created_at;
  const cap = tokens.max_cost === null ? "" : ` of $${tokens.max_cost.toFixed(2)}`;
  const cost = tokens.cost || cap ? ` · $${(tokens.cost ?? 0).toFixed(2)}${cap}` : "";
  return h(
    "header.plan-head",
    null,
    h("h2", { class: tone }, icon(tone), text),
    (ended(plan) || plan.owned) && h("span.quiet.elapsed", null, duration(elapsed)),
    h(
      "div.gauges",
      null,
      subtasks.length > 0 && gauge("done", `${done} of ${subtasks.length} done`, done / subtasks.length),
      gauge(
        starved(plan) ? "waiting" : "running",
        `${amount(tokens.spent)} of ${amount(tokens.budget)} tokens${cost}`,
        tokens.spent / tokens.budget,
      ),
    ),
    h("div.buttons", null, buttons(plan)),
  );
}

function gauge(tone, text, share) {
  const fill = h("span", { style: `width: ${100 * Math.min(share || 0, 1)}%` });
  return h("div.gauge", { class: tone }, h("span", null, text), h("span.bar", { "aria-hidden": true }, fill));
}

async function apply(plan) {
  choose(`applied ${plan.id}`, await send({ type: "Apply", plan_id: plan.id }));
}

/** Which branch this page's Apply changed, and the findings that came with it. */
function applyNotes(plan) {
  const { note, findings = [] } = chosen(`applied ${plan.id}`, {});
  const lines = findings.map(({ kind, path, detail }) => `${spaced(kind)}${path ? ` in ${path}` : ""}: ${detail}`);
  return [note, ...lines].map((line) => line && h("p.note", null, line));
}

function buttons(plan) {
  const { plan: record, subtasks } = plan.report;
  const order = (label, command, props) =>
    action(plan.id, label, () => send({ ...command, plan_id: plan.id }), { key: label, ...props });
  const deliverable = record.status === "done" && record.branch && record.commit !== record.base && !record.applied;
  if (ended(plan)) {
    return [
      subtasks.some(({ status }) => status === "error")
        ? order("Retry failed", { type: "Resume", retry: true })
        : record.status === "error" && order("Resume", { type: "Resume" }),
      deliverable && action(plan.id, "Apply to my checkout", () => apply(plan), { key: "apply", class: "primary" }),
    ];
  }
  return [
    !plan.owned && !plan.report.paused && order("Resume", { type: "Resume" }, { class: "primary" }),
    h("button", toggling(`budget ${plan.id}`, budgetOpen(plan)), "Add budget"),
    order("Stop all", { type: "Cancel" }, { class: "danger" }),
  ];
}

function starved(plan) {
  return plan.report.plan.waiting_for.includes("budget");
}

function budgetOpen(plan) {
  return !ended(plan) && chosen(`budget ${plan.id}`, starved(plan));
}

function showBudget(plan) {
  choose(`budget ${plan.id}`, true);
  goTo(`more ${plan.id}`);
}

function budgetForm(plan) {
  const { budget, max_cost: cap, short_of: limit } = plan.report.tokens;
  const { setting, label, now, least, step } =
    limit === "max-cost"
      ? { setting: limit, label: "Dollars to add", now: cap, least: 1, step: 0.01 }
      : { setting: "budget", label: "Tokens to add", now: budget, least: 100_000, step: 1 };
  const id = `more ${plan.id}`;
  const suggestion = String(Math.max(Math.round(now / 2), least));
  const add = async () => {
    await send({ type: "Resume", plan_id: plan.id, settings: { [setting]: now + Number(chosen(id, suggestion)) } });
    choose(`budget ${plan.id}`, undefined);
    choose(id, undefined);
  };
  return h(
    "form.budget",
    submitting(plan.id, add),
    h("label", { for: id }, label),
    h("input", { id, type: "number", min: step, step, required: true, ...typed(id, suggestion) }),
    h("button.primary", null, "Add"),
  );
}

function attention(plan) {
  const all = needs(plan);
  const link = ({ label, show }) => h("button.link.clip", { type: "button", onclick: show }, label);
  const more = all.length > MOST_NEEDS && h("span", null, `and ${all.length - MOST_NEEDS} more`);
  return (
    all.length > 0 && h("div.attention", null, h("strong", null, "Needs you"), all.slice(0, MOST_NEEDS).map(link), more)
  );
}

function planning(plan) {
  const span = plan.lanes.get("planner")?.spans.findLast(({ kind }) => kind === "tool");
  return h("p.planning.prose.quiet", null, plan.streaming.planner || span?.label || "Reading the request…");
}

function charts(plan) {
  const key = `chart ${plan.id}`;
  const current = chosen(key, "Graph");
  const { branch } = plan.report.plan;
  const names = Object.keys(CHARTS).filter((name) => branch || name !== "Changes");
  return h(
    "section.charts",
    null,
    h("div.charts-head", null, switcher(key, "View", names, current), h("code.quiet.clip", null, branch)),
    h("div", { key: current }, CHARTS[current](plan)),
  );
}

function changes(plan) {
  const { commit, status, applied } = plan.report.plan;
  const { reply, error } = query({ type: "Diff", plan_id: plan.id }, `${commit} ${status} ${applied}`);
  if (reply?.text) {
    const note = reply.note && h("p.quiet", null, reply.note);
    return [note, diff(`changes ${plan.id}`, "What the plan branch changes", reply.text)];
  }
  return h("p.quiet", null, error ?? (reply ? "Nothing is merged yet." : "Loading…"));
}

function result(plan) {
  const { summary, status, reason, detail, check, check_command, applied } = plan.report.plan;
  if (!ended(plan)) return plan.streaming.summary && h("section.result", null, h("p.prose", null, plan.streaming.summary));
  const [tone, verdict] = {
    passed: ["done", "Check passed"],
    failed: ["error", "Check failed"],
    not_run: ["waiting", "UNCHECKED"],
  }[check];
  return h(
    "section.result",
    { "aria-label": "Result" },
    summary && h("p.prose", null, summary),
    status === "error" && reason !== "cancelled" && h("p.note.error", null, `${spaced(reason ?? "error")}. ${detail}`),
    h(
      "p.facts",
      null,
      h("span.verdict", { class: tone }, icon(tone), verdict),
      check_command ? h("code", null, check_command) : h("span.quiet", null, "This project has no check."),
      applied && h("span.verdict.done", null, icon("done"), `Applied as ${applied.slice(0, 10)}`),
    ),
    applied && applyNotes(plan),
  );
}
