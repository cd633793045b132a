// A plan's or a subtask's status, as a tone to draw it in and a few words.

import { ACTIVITIES, activity, spaced } from "./words.js";

export const ended = (plan) => plan.report.plan.completed_at !== null;
export const laneOf = (plan, subtask) => plan.lanes.get(`subtask/${subtask.id}`);
export const pendingApprovals = (plan) => plan.report.approvals.filter(({ status }) => status === "pending");
export const answerable = (conflict) => conflict.escalated && conflict.resolution === "pending";

/** Failed by itself, and not by someone's wish or another's failure. */
export const failed = ({ status, reason }) =>
  status === "error" && !["cancelled", "dependency_failed"].includes(reason);

export function planStatus(plan) {
  const { plan: record, subtasks, paused } = plan.report;
  if (record.reason === "cancelled") return { tone: "stopped", text: "Stopped" };
  if (record.status === "error") return { tone: "error", text: "Failed" };
  if (record.status === "done" && subtasks.some(({ reason }) => reason))
    return { tone: "waiting", text: "Done in part" };
  if (record.status === "done") return { tone: "done", text: "Done" };
  if (paused) return { tone: "waiting", text: "Waiting for you" };
  if (!plan.owned) return { tone: "stopped", text: "Not running" };
  return { tone: "running", text: { planning: "Planning", executing: "Running", merging: "Merging" }[record.status] };
}

export function subtaskStatus(plan, subtask) {
  const { status, reason, merged } = subtask;
  const last = laneOf(plan, subtask)?.spans.at(-1);
  const span = last?.end === null ? last : null;
  if (reason === "cancelled") return { tone: "stopped", text: "Stopped" };
  if (reason === "dependency_failed") return { tone: "stopped", text: "A dependency failed" };
  if (reason === "dropped") return { tone: "stopped", text: "Dropped" };
  if (status === "error") return { tone: "error", text: `Failed: ${spaced(reason ?? "error")}` };
  if (["approval", "budget", "conflict"].includes(span?.kind)) return { tone: "waiting", text: ACTIVITIES[span.kind] };
  if (status === "done") return { tone: "done", text: merged ? "Merged" : span ? activity(span) : "Done" };
  if (status === "pending") return { tone: "pending", text: span ? activity(span) : "Not started" };
  if (!plan.owned) return { tone: "stopped", text: "Interrupted" };
  return { tone: "running", text: span?.kind === "tool" ? span.label : (ACTIVITIES[span?.kind] ?? "Running") };
}
