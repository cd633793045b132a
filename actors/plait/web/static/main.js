// Starts the page, and keeps it on the conversation that the address names.

import { patch } from "./dom.js";
import { page, title } from "./page.js";
import { follow, forgetAnswers } from "./server.js";
import { chosen, paintWith, remember, repaint, state } from "./state.js";

const app = document.getElementById("app");
let placed = false; // whether the conversation has been scrolled to where the reader left it

function paint() {
  const focused = document.activeElement;
  const homes = landmarksAround(focused);
  patch(app, page());
  document.title = title();
  // A button that has done its job disappears. The keyboard then carries on from what held it.
  if (focused && !focused.isConnected) homes.find((home) => home.isConnected)?.focus({ preventScroll: true });
  if (!placed && state.conversation) place();
  if (state.plans.has(state.awaited)) {
    showLastRequest();
    state.awaited = null;
  }
}

function landmarksAround(element) {
  const home = element?.parentElement?.closest("[data-landmark]");
  return home ? [home, ...landmarksAround(home)] : [];
}

function place() {
  const top = chosen(`scroll ${state.conversationId}`);
  if (top === undefined) showLastRequest();
  else document.getElementById("thread").scrollTop = top;
  placed = true;
}

function showLastRequest() {
  [...app.querySelectorAll(".message.user")].at(-1)?.scrollIntoView();
}

function rememberPlace({ target }) {
  if (placed && target.id === "thread") remember(`scroll ${state.conversationId}`, target.scrollTop);
}

function openConversation() {
  const conversationId = new URLSearchParams(location.hash.slice(1)).get("conversation") ?? "";
  Object.assign(state, { conversationId, conversation: undefined, plans: new Map(), menu: false });
  placed = false;
  forgetAnswers();
  follow();
  repaint();
}

addEventListener("hashchange", openConversation);
addEventListener("scrollend", rememberPlace, true);
document.addEventListener("visibilitychange", follow);
openConversation();
paintWith(paint);
