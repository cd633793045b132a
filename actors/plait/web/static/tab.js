// The tab's title and icon, which count what needs the reader in the whole project, also while the tab is hidden.

import { read } from "./server.js";
import { needingYou, state } from "./state.js";

const POLL = 3000; // milliseconds; a browser may stretch this to a minute

export function showOnTab() {
  const count = needingYou().length;
  const name = state.showsOverview ? "Overview" : state.conversation?.title;
  document.title = `${count ? `(${count}) Needs you · ` : ""}${name || state.project} · Plait`;
  const [link, file] = [document.querySelector("link[rel=icon]"), count ? "mark-waiting.svg" : "mark.svg"];
  if (link.getAttribute("href") !== file) link.href = file;
}

/** A hidden tab has no feed, and is not painted. */
async function poll() {
  if (document.hidden) {
    state.overview = await read({ type: "ReadOverview" }).catch(() => state.overview);
    showOnTab();
  }
  setTimeout(poll, POLL);
}

poll();
