// Where the reader is in each view. It is kept as an element and an offset, since what is above may change its height.

import { isLoading } from "./server.js";
import { chosen, remember, state } from "./state.js";

let placed = false; // whether the view has been scrolled to where the reader left it

const key = () => `position ${location.hash}`;
const thread = () => document.getElementById("thread");
const anchors = () => [...thread().querySelectorAll("[data-anchor]")];
const offsetOf = (element) => element.getBoundingClientRect().top - thread().getBoundingClientRect().top;

export function leaveView() {
  placed = false;
}

/** Called after each paint. It scrolls each time, until all of the view's requests have been answered. */
export function restorePosition() {
  if (placed || !(state.conversation || state.showsOverview)) return;
  const last = chosen(key());
  const anchor = last?.anchor && anchors().find(({ dataset }) => dataset.anchor === last.anchor);
  if (anchor) {
    anchor.style.contentVisibility = "visible"; // rows that are out of sight have only an estimated height
    thread().scrollTop += offsetOf(anchor) - last.offset;
  } else if (last) thread().scrollTop = last.top;
  else showLastRequest();
  placed = !isLoading();
}

export function showLastRequest() {
  [...document.querySelectorAll(".request")].at(-1)?.scrollIntoView();
}

export function rememberPosition({ target }) {
  if (!placed || target !== thread()) return;
  const anchor = anchors().findLast((each) => offsetOf(each) <= 0);
  remember(key(), { top: target.scrollTop, anchor: anchor?.dataset.anchor, offset: anchor && offsetOf(anchor) });
}
