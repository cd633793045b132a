// What the reader can do about one subtask: guide it, stop it, have it done again, or drop its work.

import { action, submit, submitting, typed } from "./controls.js";
import { decide, decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { choose, chosen } from "./state.js";

export function steering(plan, { id }) {
  const { controls, has_agent } = plan.view.subtasks[id];
  if (controls.length === 0) return null;
  const key = `guidance ${plan.id} ${id}`;
  const about = { plan_id: plan.id, subtask_id: id };
  const forget = () => choose(key, undefined);
  const tell = async () => {
    await decide(plan, [{ type: "Tell", ...about, text: chosen(key, "") }]);
    forget();
    return `${id} will be told at its next turn.`;
  };
  const redo = () => decideOrAsk(plan, [{ type: "Redo", ...about, text: chosen(key, "") }], { done: forget });
  const named = (verb, props) => ({ key: verb, "aria-label": `${verb} ${id}`, ...props });
  const ending = (verb, type, label) =>
    action(key, label, () => decideOrAsk(plan, [{ type, ...about }]), named(verb, { class: "danger" }));
  const buttons = {
    tell: () => submit(key, "Tell", named("Tell")),
    retry: () => submit(key, "Retry", named("Retry")),
    redo: () => submit(key, "Redo…", named("Redo")),
    stop: () => ending("Stop", "Cancel", "Stop"),
    drop: () => ending("Drop", "Drop", "Drop…"),
  };
  const isAtWork = controls.includes("tell");
  const placeholder = isAtWork ? "Guidance for its next turn" : "What to do differently (optional)";
  // The key makes a new form when the controls change, or Enter could redo a subtask that it was meant to tell.
  return h(
    "form.steering",
    { key: controls[0], ...submitting(key, isAtWork ? tell : redo) },
    has_agent && h("input", { "aria-label": `Guidance for ${id}`, placeholder, ...typed(key) }),
    controls.map((control) => buttons[control]()),
  );
}
