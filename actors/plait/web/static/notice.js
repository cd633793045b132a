// What came of the reader's last action. It has one place, which nothing covers, and it stays with its conversation.

import { h } from "./dom.js";
import { repaint, state } from "./state.js";

const ACKNOWLEDGED_FOR = 8000; // milliseconds

/** Does `work`, unless `place` is busy. Any text that it returns is shown, and so is its refusal. */
export async function attempt(place, work) {
  if (state.busy.has(place)) return;
  const { conversationId } = state;
  state.busy.add(place);
  dismiss();
  try {
    const text = await work();
    if (typeof text === "string") acknowledge(conversationId, text);
  } catch (error) {
    state.notices.set(conversationId, { tone: "error", text: error.message });
  } finally {
    state.busy.delete(place);
    repaint();
  }
}

function acknowledge(conversationId, text) {
  const notice = { tone: "done", text };
  state.notices.set(conversationId, notice);
  setTimeout(() => state.notices.get(conversationId) === notice && dismiss(conversationId), ACKNOWLEDGED_FOR);
}

export function dismiss(conversationId = state.conversationId) {
  state.notices.delete(conversationId);
  repaint();
}

export function noticeView() {
  const { tone, text } = state.notices.get(state.conversationId) ?? {};
  const close = h("button.plain", { type: "button", "aria-label": "Dismiss", onclick: () => dismiss() }, "✕");
  const role = tone === "error" ? "alert" : "status";
  return text && h("div.notice", { class: tone }, h("p.prose", { role, tabindex: 0 }, text), close);
}
