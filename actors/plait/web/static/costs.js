// What the project has spent: a bar for each day, in a colour for each model, and the sums beneath.

import { switcher } from "./controls.js";
import { h } from "./dom.js";
import { query } from "./server.js";
import { chosen, state } from "./state.js";

const PERIODS = { "7 days": 7, "30 days": 30 };
const MEASURES = {
  Dollars: { of: "dollars", format: { style: "currency", currency: "USD", trailingZeroDisplay: "stripIfInteger" } },
  Tokens: { of: "tokens", format: { notation: "compact" } },
};
const HUES = ["blue", "teal", "amber", "violet", "green", "red"];
const LABELS = 7; // days that are named under the chart

const hue = (place) => `--hue: var(--${HUES[place] ?? "edge"})`;
const dayName = (day) => new Date(`${day}T12:00`).toLocaleDateString([], { month: "short", day: "numeric" });

export function costsView() {
  const period = chosen("cost period", "7 days");
  // This reads every plan of the period, so it is asked for only once a minute, or when something ends.
  const tones = state.conversations.map((each) => each.state?.tone);
  const settled = state.overview.items.map(({ status, cost }) => status !== "working" && cost);
  const revision = `${Math.floor(state.now / 60)} ${tones} ${settled}`;
  const { reply, error } = query({ type: "ReadCosts", days: PERIODS[period] }, revision);
  const measure = chosen("cost measure", reply?.total.tokens && !reply.total.dollars ? "Tokens" : "Dollars");
  return h(
    "section.panel.costs",
    { "aria-label": "Cost", "data-anchor": "costs" },
    h(
      "header.facts",
      null,
      h("h2", null, "Spent by all plans ", h("span.quiet", null, reply?.total.text)),
      switcher("cost measure", "Measure", Object.keys(MEASURES), measure),
      switcher("cost period", "Period", Object.keys(PERIODS), period),
    ),
    reply?.by_model.length > 0
      ? [chart(reply, MEASURES[measure]), table(reply)]
      : h("p.quiet", null, error ?? (reply ? "No model was called in this time." : "Loading…")),
  );
}

/** The least round number that `value` fits under. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].map((factor) => factor * power).find((each) => each >= value);
}

function chart({ days, by_model }, { of, format }) {
  const top = ceiling(Math.max(0.02, ...days.map(({ total }) => total[of])));
  const number = (value) => value.toLocaleString("en", format);
  const every = Math.ceil(days.length / LABELS);
  const column = ({ day, total, by_model: own }, index) => {
    const used = by_model.map(([model], place) => [model, own[model], place]).filter(([, spent]) => spent);
    const lines = [`${dayName(day)}: ${total.text}`, ...used.map(([model, { text }]) => `${model}: ${text}`)];
    const part = ([, spent, place]) => h("span", { style: `${hue(place)}; height: ${(100 * spent[of]) / top}%` });
    return h(
      "li",
      { title: lines.join("\n"), "aria-label": lines.join(", ") },
      h("div.stack", null, used.map(part), every === 1 && total[of] > 0 && h("small", null, number(total[of]))),
      h("time", null, (days.length - 1 - index) % every === 0 && dayName(day)),
    );
  };
  const tick = (share) => h("span", null, number(top * share));
  return h(
    "div.bars",
    null,
    h("div.scale", { "aria-hidden": true }, [1, 0.5, 0].map(tick)),
    h("ol", { "aria-label": "By day" }, days.map(column)),
  );
}

function table({ by_model }) {
  const cells = (tag, texts) => texts.map((text) => h(tag, null, text));
  const row = ([model, { finished, tokens, text, is_priced }], place) =>
    h(
      "tr",
      { key: model },
      h("th", { scope: "row" }, h("span.line", null, h("span.swatch", { style: hue(place) }), model)),
      cells("td", [`${finished}`, tokens.toLocaleString("en", MEASURES.Tokens.format), is_priced ? text : "no price"]),
    );
  return h(
    "table",
    { "aria-label": "By model" },
    h("thead", null, h("tr", null, cells("th", ["Model", "Subtasks", "Tokens", "Cost"]))),
    h("tbody", null, by_model.map(row)),
  );
}
