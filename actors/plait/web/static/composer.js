// The box for a request.

import { submit, submitting, typed } from "./controls.js";
import { h } from "./dom.js";
import { send } from "./server.js";
import { address, choose, chosen, remember, state } from "./state.js";

const newId = () => crypto.randomUUID().slice(0, 8);

/** The ids stay with the text until Plait has answered. So if it is sent again, even after a reload, it is one plan. */
export async function ask(from, key, { suggested = "", settings, base } = {}) {
  const sent = `sent ${key}`;
  const request = chosen(key, suggested);
  if (!request.trim()) return;
  const last = chosen(sent, { conversation_id: from || newId() });
  const command = last.request === request ? last : { ...last, type: "Submit", request, user_message_id: newId() };
  remember(sent, command);
  const askAgain = (base) => ask(from, key, { suggested, settings, base });
  const start = { type: "Start", command: { ...command, settings, base } };
  const { plan_id } = await send("requests", start).catch((error) => {
    throw Object.assign(error, { askAgain });
  });
  remember(sent, undefined);
  if (chosen(key) === request) choose(key, undefined);
  if (state.conversationId !== from) return;
  state.awaited = plan_id;
  location.hash = address(command.conversation_id);
}

function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

export function composer() {
  const { conversationId } = state;
  const key = `request ${conversationId}`;
  const placeholder = conversationId ? "Ask for the next change" : "Describe a change";
  const field = { id: "request", "aria-label": "Request", rows: 1, placeholder, onkeydown: sendOnEnter };
  return h(
    "form.composer",
    submitting(key, () => ask(conversationId, key)),
    h("div.field", null, h("textarea", { ...field, ...typed(key) }), submit(key, "Send", { class: "primary" })),
  );
}
