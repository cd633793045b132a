// Starts the page, and keeps it on the view that the address names.

import { patch } from "./dom.js";
import { guarding } from "./guard.js";
import { onKey, showSoughtNeed } from "./needs.js";
import { page } from "./page.js";
import { leaveView, rememberPosition, restorePosition, showLastRequest } from "./position.js";
import { follow, forgetAnswers } from "./server.js";
import { paintWith, repaint, state } from "./state.js";
import { showOnTab } from "./tab.js";

const app = document.getElementById("app");
let isFirstVisit = !location.href.includes("#");

function paint() {
  const focused = document.activeElement;
  const homes = landmarksAround(focused);
  patch(app, page());
  showOnTab();
  // A button that has done its job disappears. The focus then moves to the part of the page that contained it.
  const home = homes.find((each) => each.isConnected) ?? document.getElementById("thread");
  if (focused && !focused.isConnected) home.focus({ preventScroll: true });
  const dialog = app.querySelector("dialog");
  if (dialog && !dialog.open) dialog.showModal();
  restorePosition();
  if (state.plans.has(state.awaited)) {
    showLastRequest();
    state.awaited = null;
  }
  showSoughtNeed();
  chooseFirstView();
}

function landmarksAround(element) {
  const home = element?.parentElement?.closest("[data-landmark]");
  return home ? [home, ...landmarksAround(home)] : [];
}

/** Someone who has tickets came to see how they are doing. */
function chooseFirstView() {
  if (!isFirstVisit || !state.project) return;
  isFirstVisit = false;
  if (!location.hash && state.overview.items.some(({ name }) => name)) location.replace("#overview");
}

function openAddress() {
  const named = new URLSearchParams(location.hash.slice(1));
  const conversationId = named.get("conversation") ?? "";
  const reviewed = { subtask: named.get("subtask"), attempt: Number(named.get("attempt")) };
  Object.assign(state, { reviewId: named.get("review") ?? "", reviewed, showsOverview: named.has("overview") });
  Object.assign(state, { menu: false, dialog: null });
  leaveView();
  forgetAnswers();
  if (conversationId !== state.conversationId) {
    Object.assign(state, { conversationId, conversation: undefined, plans: new Map() });
    follow();
  }
  repaint();
}

addEventListener("hashchange", openAddress);
addEventListener("keydown", onKey);
addEventListener("scrollend", rememberPosition, true);
document.addEventListener("visibilitychange", follow);
openAddress();
paintWith(() => guarding(paint));
