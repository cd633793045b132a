// The page: the list of conversations, the open one, and the box for a request.

import { action, goTo, refusal, submit, submitting, typed } from "./controls.js";
import { h } from "./dom.js";
import { needs, planView } from "./plan.js";
import { send } from "./server.js";
import { planStatus } from "./status.js";
import { choose, chosen, repaint, state } from "./state.js";
import { counted, when } from "./words.js";

const OFFLINE = "Plait does not answer. If `plait web` was restarted, open the new address that it printed.";

const address = (conversation) => `#${new URLSearchParams({ conversation })}`;
const allNeeds = () => [...state.plans.values()].flatMap(needs);

export function title() {
  const count = allNeeds().length;
  return `${count ? `(${count}) ` : ""}${state.conversation?.title || state.project} · Plait`;
}

export function page() {
  return [
    h("button.skip", { type: "button", onclick: () => goTo("thread") }, "Skip to the conversation"),
    sidebar(),
    h(
      "main",
      { class: state.menu && "covered" },
      header(),
      !state.online && h("p.note.error.offline", { role: "alert" }, OFFLINE),
      h("div.thread", { id: "thread", key: state.conversationId, tabindex: -1, "data-landmark": true }, thread()),
      composer(),
    ),
    h("p.unseen", { role: "status" }, announcement()),
  ];
}

function showMenu(menu) {
  state.menu = menu;
  repaint();
  goTo(menu ? "new" : "menu");
}

function sidebar() {
  const onkeydown = ({ key }) => key === "Escape" && state.menu && showMenu(false);
  const onclick = ({ target }) => state.menu && target.closest("a") && showMenu(false);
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
    h("ul", null, state.conversations?.map(listing)),
  );
}

function listing({ id, title, created_at, open, waiting }) {
  const note = waiting ? "Waiting for you" : open ? "In progress" : when(created_at);
  const link = h(
    "a",
    { href: address(id), "aria-current": id === state.conversationId ? "page" : null },
    h("span.clip", null, title || "Untitled"),
    h("small", { class: waiting ? "waiting" : open && "running" }, note),
  );
  return h("li", { key: id }, link);
}

function header() {
  const { conversation, conversationId } = state;
  const remove = async () => {
    if (!confirm("Delete this conversation? Its unfinished plans are stopped. Their branches stay.")) return;
    await send({ type: "DeleteConversation", conversation_id: conversationId });
    location.hash = "";
  };
  const menu = { id: "menu", type: "button", "aria-label": "Conversations", "aria-expanded": state.menu };
  return h(
    "header.top",
    null,
    h("button.narrow-only", { ...menu, onclick: () => showMenu(true) }, "☰"),
    h("h1.clip", null, conversationId ? conversation?.title || "Conversation" : "New conversation"),
    conversation && action("request", "Delete", remove, { class: "plain", "aria-label": "Delete this conversation" }),
  );
}

function thread() {
  const { conversation, conversationId } = state;
  if (!conversationId) {
    return welcome(
      "What should change?",
      "Plait splits your request into subtasks, runs them side by side, and merges them into one checked branch. " +
        "Your checkout stays as it is until you apply the result.",
    );
  }
  if (conversation === null) return welcome("There is no such conversation", "It may have been deleted.");
  if (!conversation) return null;
  // A plan's own summary is shown as its result, so only its request counts as a message.
  const messages = conversation.messages.filter(({ role, plan_id }) => role === "user" || !plan_id);
  const plans = conversation.plan_ids.map((id) => state.plans.get(id));
  const entries = [
    ...messages.map((said) => [said.created_at, message(said)]),
    ...plans.map((plan) => [plan.report.plan.created_at, planView(plan)]),
  ];
  return entries.sort(([a], [b]) => a - b).map(([, view]) => view);
}

function welcome(heading, text) {
  return h(
    "div.welcome",
    null,
    h("img", { src: "mark.svg", alt: "", width: 44 }),
    h("h2", null, heading),
    h("p", null, text),
  );
}

function message({ seq, role, content }) {
  return h("p.message.prose", { key: seq, class: role }, content);
}

function composer() {
  const key = `request ${state.conversationId}`;
  const ask = async () => {
    const request = chosen(key, "");
    if (!request.trim()) return;
    const conversation_id = state.conversationId || crypto.randomUUID().slice(0, 8);
    const { plan_id } = await send({ type: "Submit", request, conversation_id });
    if (chosen(key) === request) choose(key, undefined);
    state.awaited = plan_id;
    location.hash = address(conversation_id);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const placeholder = state.conversationId ? "Ask for the next change" : "Describe a change";
  return h(
    "form.composer",
    submitting("request", ask),
    refusal("request"),
    h(
      "div.field",
      null,
      h("textarea", { "aria-label": "Request", rows: 1, placeholder, onkeydown, ...typed(key) }),
      submit("request", "Send", { class: "primary" }),
    ),
  );
}

function announcement() {
  const newest = state.plans.get(state.conversation?.plan_ids.at(-1));
  const count = allNeeds().length;
  return newest && `Plan: ${planStatus(newest).text}. ${count ? `${counted(count, "decision")} to make.` : ""}`;
}
