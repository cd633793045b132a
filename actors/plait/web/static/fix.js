// Asking for a failed check to be fixed. The follow-up is judged by that same check, even if it is not the project's.

import { ask } from "./composer.js";
import { goTo, submit, submitting, typed } from "./controls.js";
import { h } from "./dom.js";
import { choose, chosen, isNewest, state } from "./state.js";

const keyOf = (plan) => `fix ${plan.id}`;

export function showFix(plan) {
  choose(`asking ${plan.id}`, "fix");
  goTo(keyOf(plan), "nearest");
}

export function fixForm(plan) {
  const step = plan.view.steps.find(({ kind }) => kind === "fix");
  if (!step || !isNewest(plan) || chosen(`asking ${plan.id}`) !== "fix") return null;
  const id = keyOf(plan);
  const close = () => choose(`asking ${plan.id}`, undefined);
  const settings = { check: plan.report.plan.check_command };
  return h(
    "form.setting",
    submitting(plan.id, () => ask(state.conversationId, id, { suggested: step.value, settings })),
    h("label", { for: id }, "What to fix"),
    h("input", { id, required: true, ...typed(id, step.value) }),
    submit(plan.id, "Ask", { class: "primary" }),
    h("button.plain", { type: "button", onclick: close }, "Cancel"),
  );
}
