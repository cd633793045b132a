// The approvals and questions that wait, each shown where it belongs: with its subtask, or else with the plan.

import { approvalView } from "./approval.js";
import { questionView } from "./question.js";

export function waiting(plan, subtaskId) {
  const waits = ({ status, subtask_id }) => status === "pending" && subtask_id === subtaskId;
  return [
    plan.report.approvals.filter(waits).map((approval) => approvalView(plan, approval)),
    plan.report.questions.filter(waits).map((question) => questionView(plan, question)),
  ];
}
