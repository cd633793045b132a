// A plan's or a subtask's status, as a tone to draw it in and a few words.

import { ACTIVITIES, activity, spaced } from "./words.js";

export const ended = (plan) => plan.report.plan.completed_at !== null;
export const laneOf = (plan, subtask) => plan.lanes.get(`subtask/${subtask.id}`);
export const pendingApprovals = (plan) => plan.report.approvals.filter(({ status }) => status === "pending");
export const pendingQuestions = (plan) => plan.report.questions.filter(({ status }) => status === "pending");
export const answerable = (conflict) => conflict.escalated && conflict.resolution === "pending";

const atWork = (plan, agent) => plan.lanes.get(agent)?.spans.at(-1)?.end === null;

export const proposed = (plan) => plan.report.plan.proposed && !ended(plan);
export const revising = (plan) => plan.report.subtasks.length > 0 && !proposed(plan) && atWork(plan, "planner");
export const replanning = (plan) => atWork(plan, "replanner");

/** The request was only a question, so there is a reply and no work. */
export const answered = ({ report }) => report.subtasks.length === 0 && report.plan.answer !== "";

// The endings that are no failure of the subtask's own, or none that still counts.
const SET_ASIDE = {
  cancelled: "Stopped",
  dependency_failed: "A dependency failed",
  dropped: "Dropped",
  replaced: "Replaced",
};

export const done = ({ status, reason }) => status === "done" && !reason;
export const failed = ({ status, reason }) => status === "error" && !(reason in SET_ASIDE);
export const stopped = ({ reason }) => reason === "cancelled";

/** The subtasks that the result should hold: others do the work of one that was replaced. */
export const wanted = (plan) => plan.report.subtasks.filter(({ reason }) => reason !== "replaced");

/** The reader stopped the plan, or all that it had to do. */
export function wasStopped({ report: { plan, subtasks } }) {
  return plan.reason === "cancelled" || (plan.reason === "all_subtasks_failed" && !subtasks.some(failed));
}

export function planStatus(plan) {
  const { plan: record, paused } = plan.report;
  if (answered(plan)) return { tone: "done", text: "Answered" };
  if (wasStopped(plan)) return { tone: "stopped", text: "Stopped" };
  if (record.status === "error") return { tone: "error", text: "Failed" };
  if (record.status === "done" && !wanted(plan).every(done)) return { tone: "waiting", text: "Done in part" };
  if (record.status === "done") return { tone: "done", text: "Done" };
  if (paused || proposed(plan)) return { tone: "waiting", text: "Waiting for you" };
  if (!plan.owned) return { tone: "stopped", text: "Not running" };
  if (revising(plan)) return { tone: "running", text: "Revising" };
  if (replanning(plan)) return { tone: "running", text: "Replanning" };
  return { tone: "running", text: { planning: "Planning", executing: "Running", merging: "Merging" }[record.status] };
}

export function subtaskStatus(plan, subtask) {
  const { status, reason, merged } = subtask;
  const last = laneOf(plan, subtask)?.spans.at(-1);
  const span = last?.end === null ? last : null;
  if (reason in SET_ASIDE) return { tone: "stopped", text: SET_ASIDE[reason] };
  if (status === "error") return { tone: "error", text: `Failed: ${spaced(reason ?? "error")}` };
  if (["approval", "question", "budget", "conflict"].includes(span?.kind))
    return { tone: "waiting", text: ACTIVITIES[span.kind] };
  if (status === "done") return { tone: "done", text: merged ? "Merged" : span ? activity(span) : "Done" };
  if (status === "pending") return { tone: "pending", text: span ? activity(span) : "Not started" };
  if (!plan.owned) return { tone: "stopped", text: "Interrupted" };
  return { tone: "running", text: span?.kind === "tool" ? span.label : (ACTIVITIES[span?.kind] ?? "Running") };
}
