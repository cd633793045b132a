// The page: a conversation between its list and the box for a request, or else the review of a change.

import { composer } from "./composer.js";
import { action, goTo } from "./controls.js";
import { closeDialog, dialogView, openDialog, sentences } from "./dialog.js";
import { h } from "./dom.js";
import { markdown } from "./markup.js";
import { allNeeds, showNextNeed, waitingElsewhere } from "./needs.js";
import { noticeView } from "./notice.js";
import { overview, ticketBar } from "./overview.js";
import { planView } from "./plan.js";
import { remedyButtons } from "./remedies.js";
import { reviewHeader, reviewView } from "./review.js";
import { send } from "./server.js";
import { showMenu, sidebar } from "./sidebar.js";
import { asKnown, ended, state } from "./state.js";
import { counted } from "./words.js";

const OFFLINE =
  "Plait does not answer, so this page may be out of date. If `plait web` was restarted, open its new address.";

export function page() {
  const reviewed = state.plans.get(state.reviewId);
  const offline = !state.online && h("p.note.error.offline", { role: "alert" }, OFFLINE);
  const notice = !state.dialog && noticeView(remedyButtons);
  const box = !state.showsOverview && composer();
  const skip = (label, onclick) => h("button.skip", { type: "button", onclick }, label);
  return [
    allNeeds().length > 0 && skip("Skip to what needs you", showNextNeed),
    !reviewed && [skip("Skip to the conversation", () => goTo("thread")), sidebar()],
    reviewed
      ? h("main.whole", { key: "review" }, reviewHeader(reviewed), offline, reviewView(reviewed, notice))
      : h("main", { class: state.menu && "covered" }, header(), ticketBar(), offline, thread(), notice, box),
    dialogView(),
    h("p.unseen", { role: "status" }, announcement()),
  ];
}

function header() {
  const { conversation, conversationId } = state;
  const waiting = waitingElsewhere().length; // on a phone, the list that would show them is hidden
  const label = waiting ? `Conversations, ${waiting} waiting for you` : "Conversations";
  const menu = { id: "menu", type: "button", "aria-label": label, "aria-expanded": state.menu };
  const remove = { type: "button", "aria-label": "Delete this conversation", onclick: askToDelete };
  const unnamed = state.showsOverview ? "Overview" : "New conversation";
  const count = waiting > 0 && h("strong.amber", null, ` ${waiting}`);
  return h(
    "header.top",
    null,
    h("button.narrow-only", { ...menu, onclick: () => showMenu(true) }, "☰", count),
    h("h1.clip", null, conversationId ? conversation?.title || "Conversation" : unnamed),
    conversation && h("button.plain", remove, "Delete…"),
  );
}

function askToDelete() {
  const { conversationId } = state;
  const remove = async () => {
    await send("commands", { type: "DeleteConversation", conversation_id: conversationId });
    closeDialog();
    location.hash = "";
  };
  openDialog(() => {
    const unfinished = [...state.plans.values()].filter((plan) => !ended(plan));
    const lines = [
      ...unfinished.map(({ report }) => `This stops the unfinished plan: ${report.plan.request}`),
      "Its plans leave this page, and their branches stay.",
    ];
    const yes = action("dialog", "Delete it", remove, { class: "danger", meaning: lines.join() });
    return { title: "Delete this conversation?", body: sentences(lines), yes };
  });
}

function thread() {
  const key = state.showsOverview ? "#overview" : state.conversationId;
  const content = state.showsOverview ? overview() : entries();
  return h("div.thread", { id: "thread", key, tabindex: -1, "data-landmark": true }, content);
}

function entries() {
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
  const plans = conversation.plan_ids.map((id) => state.plans.get(id));
  const dated = [
    ...conversation.messages.map((said) => [said.created_at, message(said, "request")]),
    ...plans.map((plan) => [plan.report.plan.created_at, withRemarks(plan)]),
  ];
  return dated.sort(([a], [b]) => a - b).map(([, view]) => view);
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

/** What was said about a plan goes above it, since the plan is shown as it now is. */
function withRemarks(plan) {
  return [plan.view.remarks.map((said) => message(said, "")), planView(plan)];
}

function message({ seq, role, content }, kind) {
  const props = { key: seq, class: role === "user" ? `user ${kind}`.trim() : role, "data-anchor": `${seq}` };
  return role === "user" ? h("p.message.prose", props, content) : h("div.message", props, markdown(content));
}

function announcement() {
  const newest = state.plans.get(state.conversation?.plan_ids.at(-1));
  const count = allNeeds().length;
  return newest && `Plan: ${asKnown(newest.view.state).text}. ${count ? `${counted(count, "decision")} to make.` : ""}`;
}
