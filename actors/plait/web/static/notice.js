// What came of the reader's last action. It has one place, which nothing covers, and it stays with its conversation.

import { h } from "./dom.js";
import { paintNow, repaint, state } from "./state.js";

const ACKNOWLEDGED_FOR = 8000; // milliseconds
const REFUSED_FOR = 3000; // milliseconds at least, or the reader could miss that nothing was done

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
    const seq = error.seq ?? Math.max(0, ...[...state.plans.values()].map(({ report }) => report.seq));
    state.notices.set(conversationId, { ...error, tone: "error", text: error.message, seq, at: performance.now() });
  } finally {
    state.busy.delete(place);
    paintNow(); // a form that `work` has opened may be sent before the next frame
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

/** A refusal is about the plans as they were. Once one has ended, gone on or been decided about, it may be untrue. */
function isOutdated({ seq, at }) {
  return performance.now() - at > REFUSED_FOR && [...state.plans.values()].some(({ view }) => view.changed_seq > seq);
}

/** `buttons` gives a notice's buttons. */
export function noticeView(buttons = () => null) {
  const notice = state.notices.get(state.conversationId);
  if (!notice || isOutdated(notice)) return null;
  const { tone, text } = notice;
  const close = h("button.plain", { type: "button", "aria-label": "Dismiss", onclick: () => dismiss() }, "✕");
  const role = tone === "error" ? "alert" : "status";
  return h("div.notice", { class: tone }, h("p.prose", { role, tabindex: 0 }, text), buttons(notice), close);
}
