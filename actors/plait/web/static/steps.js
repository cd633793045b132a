// The controls for what can be done next about a plan. Plait says which steps there are, and what they are called.

import { apply, refusalOf, target } from "./applying.js";
import { unsentComments } from "./comments.js";
import { action, goTo, submit, submitting, typed } from "./controls.js";
import { decide } from "./decide.js";
import { h } from "./dom.js";
import { showFix } from "./fix.js";
import { chooseWhatRunsAgain } from "./retry.js";
import { choose, chosen, ended, isNewest, state } from "./state.js";

const NUMBERS = { budget: { type: "number", min: 1, step: 1 }, "max-cost": { type: "number", min: 0, step: "any" } };

const UNITS = { budget: ", in tokens", "max-cost": ", in dollars" };

export const buttonsKey = (plan) => `buttons ${plan.id}`;

const settingKey = (plan, { setting }) => `setting ${plan.id} ${setting}`;

const WORK = {
  apply: (plan, step) => apply(plan, step.command),
  anyway: (plan, step) => apply(plan, step.command),
  resume: (plan) => decide(plan, [{ type: "Resume", plan_id: plan.id }]),
  retry: chooseWhatRunsAgain,
  setting: showSetting,
  request: () => goTo("request"),
  fix: showFix,
};
const ASK_FIRST = ["anyway", "retry", "setting", "fix"];
const FOLLOW_UPS = ["request", "fix"]; // they build on the newest plan, so no other may offer them

/** The plan's next steps, without those that a refused Apply offers as its own buttons. */
export function nextSteps(plan) {
  const replaced = new Set(refusalOf(plan)?.remedies.map(({ label }) => label));
  return plan.view.steps.filter(({ label }) => !replaced.has(label));
}

export const applies = ({ command }) => command?.type === "Apply";

/** The buttons of these steps. Those that apply the plan come last, with where its work would go. */
export function stepButtons(plan, steps) {
  const button = (step) => stepButton(plan, step);
  const [applying, others] = [steps.filter(applies), steps.filter((step) => !applies(step))];
  return [others.map(button), applying.map(button), applying.length > 0 && target(plan)];
}

export function stepButton(plan, step) {
  const { kind, label, meaning } = step;
  if (FOLLOW_UPS.includes(kind) && !isNewest(plan)) return null;
  const isApplying = Boolean(plan.application?.progress);
  const means = `${plan.view.epoch} ${step.typed} ${state.checkout?.branch}`;
  const isMain = kind === "apply" && unsentComments(plan).length === 0;
  const props = { key: label, title: meaning, class: isMain && "primary", meaning: means };
  const text = ASK_FIRST.includes(kind) ? `${label}…` : label;
  return label && !isApplying && action(plan.id, text, () => WORK[kind](plan, step), props);
}

/** A step that only a shell can take. */
export function shellStep({ kind, typed, meaning }) {
  return kind === "shell" && h("p.note", null, "In a shell, ", h("code", null, typed), ` will ${meaning}.`);
}

export function showSetting(plan, step) {
  choose(`asking ${plan.id}`, step.setting);
  goTo(settingKey(plan, step));
}

/** The form of the step that the reader chose. The budget's form opens by itself when a plan is short of budget. */
export function settingForm(plan) {
  const { steps, budget, raises, needs } = plan.view;
  const asked = chosen(`asking ${plan.id}`, needs.some(({ kind }) => kind === "budget") && budget.setting);
  const offered = ended(plan) ? steps : raises;
  const step = offered.find(({ setting }) => setting && setting === asked);
  if (!step) return null;
  const [id, { setting, value }] = [settingKey(plan, step), step];
  const close = () => [`asking ${plan.id}`, id].forEach((key) => choose(key, undefined));
  const resume = async () => {
    const given = chosen(id, value);
    await decide(plan, [{ type: "Resume", plan_id: plan.id, settings: { [setting]: given } }]);
    close();
    return `The ${setting} is now ${given}.`;
  };
  return h(
    "form.setting",
    { key: id, ...submitting(plan.id, resume) },
    h("label", { for: id }, `New ${setting}${UNITS[setting] ?? ""}`),
    h("input", { id, required: true, ...NUMBERS[setting], ...typed(id, value) }),
    submit(plan.id, "Carry on", { class: "primary", meaning: setting }),
    chosen(`asking ${plan.id}`) && h("button.plain", { type: "button", onclick: close }, "Cancel"),
  );
}
