// The list of conversations: beside the open one, or on a phone behind it.

import { goTo } from "./controls.js";
import { h } from "./dom.js";
import { follow } from "./server.js";
import { address, asKnown, state } from "./state.js";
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
    h("ul", null, state.conversations.map(listing), state.older > 0 && older),
  );
}

function listing({ id, title, created_at, state: known }) {
  const { tone, text } = known ? asKnown(known) : {};
  const link = h(
    "a",
    { href: address(id), title, "aria-current": id === state.conversationId ? "page" : null },
    h("span.clip", null, title || "Untitled"),
    h("span.line", null, h("small", { class: tone }, text), h("small.when", null, when(created_at))),
  );
  return h("li", { key: id }, link);
}
