// The buttons of a refusal. Plait says which commands would get past it, and what each is called.

import { apply } from "./applying.js";
import { action } from "./controls.js";
import { decide } from "./decide.js";
import { h } from "./dom.js";
import { seekIn } from "./needs.js";
import { send } from "./server.js";
import { address, state } from "./state.js";

async function merge(command) {
  state.awaited = (await send("requests", { type: "Start", command })).plan_id;
  location.hash = address(command.conversation_id);
}

/** `askAgain` sends a refused request once more, from another base. */
export function remedyButtons({ remedies = [], askAgain }, beside = null) {
  const button = ({ label, command }) => {
    const plan = state.plans.get(command.plan_id);
    const work = {
      Submit: () => askAgain(command.base),
      Merge: () => merge(command),
      ShowConversation: () => seekIn(command.conversation_id),
      Apply: () => apply(plan, command),
      Cancel: plan && (() => decide(plan, [command])),
      Resume: plan?.report.owner === null && (() => decide(plan, [command])),
    }[command.type];
    const text = command.despite || command.unchecked ? `${label}…` : label;
    return work && action("remedy", text, work, { key: label, meaning: JSON.stringify(command) });
  };
  return remedies.length > 0 && h("div.buttons", null, remedies.map(button), beside);
}
