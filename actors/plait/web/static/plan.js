// One plan, as one message: where it stands, its charts, its result, its conflicts and its subtasks.

import { approvalView } from "./approval.js";
import { cards, showCard } from "./cards.js";
import { conflicts, showConflict } from "./conflicts.js";
import { action, goTo, icon, refusal, submit, submitting, switcher, toggling, typed } from "./controls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { graph } from "./graph.js";
import { proposalKey, proposalView } from "./proposal.js";
import { questionView } from "./question.js";
import { query, send } from "./server.js";
import {
  answerable,
  answered,
  done,
  ended,
  failed,
  pendingApprovals,
  pendingQuestions,
  planStatus,
  proposed,
  replanning,
  revising,
  stopped,
  wanted,
  wasStopped,
} from "./status.js";
import { choose, chosen, state } from "./state.js";
import { timeline } from "./timeline.js";
import { amount, duration, spaced } from "./words.js";

const CHARTS = { Graph: graph, Timeline: timeline, Changes: changes };
const MOST_NEEDS = 6;

/** The decisions that wait for the reader, each with a way to get there. */
export function needs(plan) {
  if (ended(plan)) return [];
  const asked = (noun, { id, subtask_id }) => ({
    label: subtask_id ? `${noun} in ${subtask_id}` : noun,
    show: () => (subtask_id ? showCard(plan, subtask_id) : goTo(id)),
  });
  const clashes = plan.report.conflicts.filter(answerable).map((conflict) => ({
    label: conflict.conflict_type === "file" ? `Conflict in ${conflict.file_path}` : "The check fails",
    show: () => showConflict(plan, conflict),
  }));
  return [
    proposed(plan) && { label: "A plan to accept", show: () => goTo(proposalKey(plan)) },
    ...pendingApprovals(plan).map((approval) => asked("Approval", approval)),
    ...pendingQuestions(plan).map((question) => asked("Question", question)),
    ...clashes,
    starved(plan) && { label: "More budget", show: () => showBudget(plan) },
  ].filter(Boolean);
}

function findingView({ subtask_id, path, detail }) {
  const where = [subtask_id, path].filter(Boolean).join(", ");
  return h("p.attention", null, h("strong", null, where ? `Finding (${where})` : "Finding"), detail);
}

export function planView(plan) {
  const { plan: record, subtasks, findings } = plan.report;
  if (answered(plan)) return h("p.message.prose.assistant", { key: plan.id }, record.answer);
  const isDraft = proposed(plan) || revising(plan);
  return h(
    "article.plan",
    { key: plan.id, "aria-label": `Plan ${plan.id}`, tabindex: -1, "data-landmark": true },
    heading(plan, isDraft),
    budgetOpen(plan) && budgetForm(plan),
    refusal(plan.id),
    attention(plan),
    record.warnings.map((warning) => h("p.note", null, warning)),
    findings.map(findingView),
    pendingApprovals(plan).map((approval) => !approval.subtask_id && approvalView(plan, approval)),
    pendingQuestions(plan).map((question) => !question.subtask_id && questionView(plan, question)),
    !ended(plan) && progress(plan),
    subtasks.length > 0 && charts(plan),
    result(plan),
    conflicts(plan),
    isDraft ? proposalView(plan) : cards(plan),
  );
}

function heading(plan, isDraft) {
  const { plan: record, tokens } = plan.report;
  const { tone, text } = planStatus(plan);
  const [finished, all] = [wanted(plan).filter(done).length, wanted(plan).length];
  const elapsed = (record.completed_at ?? state.now) - record.created_at;
  const cap = tokens.max_cost === null ? "" : ` of $${tokens.max_cost.toFixed(2)}`;
  const reporters = Object.keys(tokens.reported).join(", ");
  const cost = tokens.cost || cap ? ` · $${(tokens.cost ?? 0).toFixed(2)}${cap}` : "";
  return h(
    "header.plan-head",
    null,
    h("h2", { class: tone }, icon(tone), text),
    (ended(plan) || plan.owned) && h("span.quiet.elapsed", null, duration(elapsed)),
    h(
      "div.gauges",
      null,
      all > 0 && !isDraft && gauge("done", `${finished} of ${all} done`, finished / all),
      gauge(
        starved(plan) ? "waiting" : "running",
        `${amount(tokens.spent)} of ${amount(tokens.budget)} tokens${cost}${reporters && ` · with what ${reporters} reported`}`,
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

/** The ways to carry on a plan that has ended, each a label and a command. */
function resumptions(plan) {
  const { plan: record, subtasks } = plan.report;
  const [anyFailed, anyStopped] = [subtasks.some(failed), subtasks.some(stopped)];
  const resume = { type: "Resume" };
  const retryFailed = { ...resume, retry: true, skip_stopped: true };
  // Any resume takes up what the stop of the whole plan cut short.
  if (record.reason === "cancelled") return [["Resume", resume], anyFailed && ["Resume and retry failed", retryFailed]];
  return [
    anyFailed ? ["Retry failed", retryFailed] : record.status === "error" && !wasStopped(plan) && ["Resume", resume],
    anyStopped && [anyFailed ? "Retry failed and stopped" : "Retry stopped", { ...resume, retry: true }],
  ];
}

function buttons(plan) {
  const { plan: record } = plan.report;
  const order = (label, command, props) =>
    action(plan.id, label, () => send({ ...command, plan_id: plan.id }), { key: label, ...props });
  const deliverable = record.status === "done" && record.branch && record.commit !== record.base && !record.applied;
  if (ended(plan)) {
    return [
      resumptions(plan).map((way) => way && order(...way)),
      deliverable && action(plan.id, "Apply to my checkout", () => apply(plan), { key: "apply", class: "primary" }),
    ];
  }
  return [
    !plan.owned && !plan.report.paused && !proposed(plan) && order("Resume", { type: "Resume" }, { class: "primary" }),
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
    submit(plan.id, "Add", { class: "primary" }),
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

/** What the plan is busy with, outside its subtasks. */
function progress(plan) {
  const line = (text) => h("p.progress.prose.quiet", null, text);
  if (pendingQuestions(plan).some(({ subtask_id }) => !subtask_id)) return null;
  if (plan.report.subtasks.length === 0) {
    const span = plan.lanes.get("planner")?.spans.findLast(({ kind }) => kind === "tool");
    return line(plan.streaming.planner || span?.label || "Reading the request…");
  }
  if (!plan.owned) return null;
  if (revising(plan)) return line(plan.streaming.planner || "Revising the plan…");
  if (replanning(plan)) return line(plan.streaming.replanner || "Looking for another way after a failure…");
  return plan.blame && line(`The check failed. Looking for the cause: ${plan.blame}…`);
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
    status === "error" && !wasStopped(plan) && h("p.note.error", null, `${spaced(reason ?? "error")}. ${detail}`),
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
