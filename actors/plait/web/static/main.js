// Starts the page, and keeps it on the conversation that the address names.

import { patch } from "./dom.js";
import { guarding } from "./guard.js";
import { onKey, showSoughtNeed } from "./needs.js";
import { page, title } from "./page.js";
import { follow, forgetAnswers } from "./server.js";
import { chosen, paintWith, remember, repaint, state } from "./state.js";

const app = document.getElementById("app");
let placed = false; // whether the conversation has been scrolled to where the reader left it

const scrollKey = () => `scroll ${state.conversationId} ${state.reviewId}`;

function paint() {
  const focused = document.activeElement;
  const homes = landmarksAround(focused);
  patch(app, page());
  document.title = title();
  // A button that has done its job disappears. The focus then moves to the part of the page that contained it.
  const home = homes.find((each) => each.isConnected) ?? document.getElementById("thread");
  if (focused && !focused.isConnected) home.focus({ preventScroll: true });
  const dialog = app.querySelector("dialog");
  if (dialog && !dialog.open) dialog.showModal();
  if (!placed && state.conversation) place();
  if (state.plans.has(state.awaited)) {
    showLastRequest();
    state.awaited = null;
  }
  showSoughtNeed();
}

function landmarksAround(element) {
  const home = element?.parentElement?.closest("[data-landmark]");
  return home ? [home, ...landmarksAround(home)] : [];
}

function place() {
  const top = chosen(scrollKey());
  if (top === undefined) showLastRequest();
  else document.getElementById("thread").scrollTop = top;
  placed = true;
}

function showLastRequest() {
  [...app.querySelectorAll(".message.user")].at(-1)?.scrollIntoView();
}

function rememberPlace({ target }) {
  if (placed && target.id === "thread") remember(scrollKey(), target.scrollTop);
}

function openAddress() {
  const named = new URLSearchParams(location.hash.slice(1));
  const conversationId = named.get("conversation") ?? "";
  Object.assign(state, { reviewId: named.get("review") ?? "", menu: false, dialog: null });
  placed = false;
  forgetAnswers();
  if (conversationId !== state.conversationId) {
    Object.assign(state, { conversationId, conversation: undefined, plans: new Map() });
    follow();
  }
  repaint();
}

addEventListener("hashchange", openAddress);
addEventListener("keydown", onKey);
addEventListener("scrollend", rememberPlace, true);
document.addEventListener("visibilitychange", follow);
openAddress();
paintWith(() => guarding(paint));
