// The one dialog, in which the page asks before it does something that is hard to take back.

import { h } from "./dom.js";
import { dismiss, noticeView } from "./notice.js";
import { paintNow, repaint, state } from "./state.js";

let opener;

/** `describe` is called at each paint, and gives the `title`, the `body` and the button that says `yes`. */
export function openDialog(describe) {
  opener = document.activeElement;
  state.dialog = describe;
  repaint();
}

export function closeDialog() {
  state.dialog = null;
  dismiss();
  paintNow();
  (opener?.isConnected ? opener : document.getElementById("thread"))?.focus({ preventScroll: true });
}

export function dialogView() {
  if (!state.dialog) return null;
  const { title, body, yes } = state.dialog();
  return h(
    "dialog",
    { "aria-label": title, onclose: closeDialog },
    h("h2", null, title),
    body,
    noticeView(),
    h("div.buttons", null, h("button", { type: "button", autofocus: true, onclick: closeDialog }, "Cancel"), yes),
  );
}

export function sentences(lines) {
  return lines.map((line) => h("p", null, line));
}
