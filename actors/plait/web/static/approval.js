// A call that waits for the reader's yes or no.

import { action, refusal } from "./controls.js";
import { h } from "./dom.js";
import { decide } from "./server.js";
import { fields } from "./trace.js";

export function approvalView(plan, { id, tool, arguments: given, risk, why, kinds }) {
  const answer = (label, command, props) =>
    action(id, label, () => decide(plan, { ...command, approval_id: id }), props);
  return h(
    "div.approval",
    { key: id, id, role: "group", "aria-label": "Approval", tabindex: -1 },
    h(
      "p.facts",
      null,
      h("strong", null, "Allow ", h("code", null, tool), "?"),
      h("span.risk", { class: risk }, `${risk} risk`),
      why,
    ),
    fields(Object.entries(given)),
    h(
      "div.buttons",
      null,
      answer("Approve", { type: "Approve" }, { class: "primary" }),
      answer("Deny", { type: "Deny" }, { class: "danger" }),
      kinds.length > 0 && answer(`Always allow ${kinds.join(", ")} in this subtask`, { type: "Approve", always: true }),
    ),
    refusal(id),
  );
}
