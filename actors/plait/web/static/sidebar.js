// The list of conversations: beside the open one, or on a phone behind it.

import { goTo } from "./controls.js";
import { h } from "./dom.js";
import { follow } from "./server.js";
import { address, asKnown, needingYou, state } from "./state.js";
import { when } from "./words.js";

const MORE = 100; // conversations

export function showMenu(menu) {
  state.menu = menu;
  goTo(menu ? "new" : "menu");
}

function listMore() {
  state.listed += MORE;
  follow();
}

export function sidebar() {
  const onkeydown = ({ key }) => key === "Escape" && state.menu && showMenu(false);
  const onclick = ({ target }) => state.menu && target.closest("a") && showMenu(false);
  const waiting = needingYou().length;
  const older = h("li", null, h("button.plain", { type: "button", onclick: listMore }, `Show older (${state.older})`));
  return h(
    "nav.sidebar",
    { class: state.menu && "shown", "aria-label": "Conversations", onkeydown, onclick },
    h(
      "div.brand",
      null,
      h("img", { src: "mark.svg", alt: "", width: 22, height: 22 }),
      h("strong", null, "Plait"),
      h("span.quiet.clip", null, state.project),
      h("button.narrow-only", { type: "button", onclick: () => showMenu(false) }, "Close"),
    ),
    h("a.button", { id: "new", href: "#" }, "New conversation"),
    h(
      "a.entry.line",
      { href: "#overview", "aria-current": state.showsOverview ? "page" : null },
      "Overview",
      waiting > 0 && h("small.when.waiting", null, `${waiting} need${waiting === 1 ? "s" : ""} you`),
    ),
    h("ul", null, state.conversations.map(listing), state.older > 0 && older),
  );
}

const ticketTitle = ({ name, url, title }) => (url ? `${name} ${title}` : title);

function listing({ id, title, created_at, state: known }) {
  const ticket = state.overview.items.find((item) => item.name && item.id === id);
  const shown = ticket ? state.overview.states[ticket.status] : known;
  const { tone, text } = shown ? asKnown(shown) : {};
  const link = h(
    "a.entry",
    { href: address(id), title, "aria-current": id === state.conversationId ? "page" : null },
    h("span.clip", null, ticket ? ticketTitle(ticket) : title || "Untitled"),
    h("span.line", null, h("small", { class: tone }, text), h("small.when", null, when(created_at))),
  );
  return h("li", { key: id }, link);
}
