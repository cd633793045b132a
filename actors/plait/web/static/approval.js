// A call that waits for the reader's yes or no.

import { action, exact, submit, submitting, typed } from "./controls.js";
import { decide } from "./decide.js";
import { h } from "./dom.js";
import { chosen } from "./state.js";
import { fields } from "./trace.js";
import { inAttempt } from "./words.js";

export function approvalView(plan, { id, subtask_id, agent, tool, arguments: given, risk, why, kinds }) {
  const key = `reason ${id}`;
  const approve = (label, always, props) =>
    action(id, label, () => decide(plan, [{ type: "Approve", approval_id: id, always }]), props);
  const deny = () => decide(plan, [{ type: "Deny", approval_id: id, reason: chosen(key, "") }]);
  const host = !subtask_id && given.host;
  const field = { "aria-label": "Reason for denying", placeholder: "Why not (optional)" };
  return h(
    "div.approval",
    { key: id, id, role: "group", "aria-label": "Approval", tabindex: -1 },
    h(
      "p.facts",
      null,
      subtask_id
        ? h("strong", null, "Allow ", h("code", null, tool), `${inAttempt(agent)}?`)
        : h("strong", null, host ? `Allow ${host}?` : plan.view.needs.find((need) => need.id === id)?.label),
      h("span.risk", { class: risk }, `${risk} risk`),
      h("span", null, exact(why)),
    ),
    subtask_id && fields(Object.entries(given)),
    host && h("p.note", null, "Every command of this project can then reach it, in later plans too."),
    h(
      "form.steering",
      submitting(id, deny),
      approve(host ? `Allow ${host}` : "Approve", false, { class: "primary" }),
      kinds.length > 0 && approve(exact(`Always allow ${kinds.join(", ")} in this subtask`), true),
      (subtask_id || host) && h("input", { ...field, ...typed(key) }), // only an agent can be told a reason
      submit(id, "Deny", { class: "danger" }),
    ),
  );
}
