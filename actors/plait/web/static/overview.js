// The project at a glance: its tickets and recent conversations by what they need, and what it has spent.

import { fold, goTo, icon, outside } from "./controls.js";
import { costsView } from "./costs.js";
import { h } from "./dom.js";
import { address, asKnown, state } from "./state.js";
import { until, when } from "./words.js";

const COUNTED = ["needs_you", "ready", "waiting", "working"];
const FINISHED = ["merged", "closed", "ignored"];

export function overview() {
  if (!state.project) return null;
  const { items, states, ticket_cost, is_stalled } = state.overview;
  const withStatus = (...wanted) => items.filter(({ status }) => wanted.includes(status));
  const count = (status) => {
    const [{ tone, text }, { length }] = [states[status], withStatus(status)];
    const props = { type: "button", class: length > 0 && tone, onclick: () => goTo(`items ${status}`) };
    return h("button.count", props, h("strong", null, `${length}`), text);
  };
  const group = (status) =>
    withStatus(status).length > 0 &&
    h(
      "section.panel",
      { key: status, id: `items ${status}`, "aria-label": states[status].text, tabindex: -1 },
      h("h2", { class: states[status].tone }, states[status].text),
      h("ul", null, withStatus(status).map(row)),
    );
  const work = h("code", null, "plait work");
  const spent = h("strong", null, ticket_cost);
  const over = withStatus(...FINISHED);
  const finished = () => h("ul", null, over.map(row));
  return [
    h(
      "div.counts-row",
      null,
      COUNTED.map(count),
      ticket_cost && h("p.count", { class: ticket_cost.includes(" ") && "long" }, spent, "Spent on tickets"),
    ),
    is_stalled && h("p.finding", null, "No ", work, " is running, so no ticket moves on until you start one."),
    h(
      "div.columns",
      null,
      h(
        "div.groups",
        null,
        [...COUNTED, "queued"].map(group),
        over.length > 0 && fold("over", `${over.length} finished`, finished, { class: "panel" }),
        items.length === 0 && h("p.quiet", null, "Nothing is under way. The tickets of ", work, " are listed too."),
      ),
      costsView(),
    ),
  ];
}

function row(item) {
  const { id, name, url, title, status, cost, plan_id } = item;
  const { tone, text } = asKnown(state.overview.states[status]);
  const heading = [url && h("span.quiet", null, `${name} `), title];
  return h(
    "li.item",
    { key: id, "data-anchor": id },
    icon(tone),
    h(
      "div",
      null,
      plan_id ? h("a.title", { href: address(id) }, heading) : h("span.title", null, heading),
      h("p.note", null, detailOf(item) || (FINISHED.includes(status) && text)),
    ),
    h("span.links", null, ticketLinks(item)),
    h("small.quiet.cost", null, cost),
  );
}

function detailOf(item) {
  const asOf = item.as_of && `${item.detail ? "as" : "As"} of ${when(item.as_of)}`;
  return [item.detail, item.until && until(item.until, state.now), asOf].filter(Boolean).join(", ");
}

function ticketLinks({ url, pull_request, branch }) {
  return [
    pull_request ? outside(pull_request, "Pull request") : branch && !url && h("code.quiet", null, branch),
    url && outside(url, "Ticket"),
  ];
}

/** Where the open conversation's ticket stands, and the way to the ticket and its pull request. */
export function ticketBar() {
  const item = state.overview.items.find(({ id, name }) => name && id === state.conversationId);
  const latest = (name) => [...state.plans.values()].findLast(({ report }) => report.plan[name])?.report.plan[name];
  const links = { url: item?.url || latest("ticket"), pull_request: item?.pull_request || latest("pull_request") };
  if (!item && !links.url && !links.pull_request) return null;
  const { tone, text } = item ? state.overview.states[item.status] : {};
  return h(
    "div.ticket-bar",
    { role: "group", "aria-label": "Ticket" },
    item && [h("strong", null, item.name), h("span.verdict", { class: tone }, icon(tone), text)],
    h("span.note", null, item && detailOf(item)),
    h("span.links", null, ticketLinks(links)),
  );
}
