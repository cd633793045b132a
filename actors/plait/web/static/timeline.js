// The timeline: a lane for each agent, in which work is a bar and waiting a line.

import { fold } from "./controls.js";
import { h } from "./dom.js";
import { state } from "./state.js";
import { agentOf, duration, inAttempt } from "./words.js";

const WORK = {
  setup: "Setup",
  model: "Model",
  tool: "Tool",
  verify: "Verify",
  choice: "Choice",
  merge: "Merge",
  check: "Check",
};
const WAITS = { dependency: "Waits for others", permit: "Waits for a permit", approval: "Waits for you" };
const ORDER = ["planner", "replanner", "subtask", "judge", "merger", "reviewer", "summary"];
const TICKS = [0, 0.25, 0.5, 0.75, 1];

export function timeline(plan) {
  const { created_at: start, completed_at } = plan.report.plan;
  const ids = plan.report.subtasks.map(({ id }) => id);
  const compare = (a, b) =>
    ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind) || ids.indexOf(a.name) - ids.indexOf(b.name) || a.attempt - b.attempt;
  const lanes = [...plan.lanes.values()]
    .filter(({ spans }) => spans.length)
    .map((lane) => ({ ...lane, ...agentOf(lane.id) }))
    .sort(compare);
  const spans = lanes.flatMap((lane) => lane.spans);
  const lastHeard = spans.reduce((last, span) => Math.max(last, span.end ?? span.start), start);
  const end = completed_at ?? (plan.report.owner !== null ? Math.max(state.now, lastHeard) : lastHeard);
  const { share, moment, idle } = scale(spans, start, end);
  const extent = (from, to) => `left: ${100 * share(from)}%; width: ${100 * (share(to) - share(from))}%`;
  const length = (span) => duration((span.end ?? end) - span.start);

  const bar = (span) => {
    const [kind, style] = [span.kind in WORK ? "work" : "wait", extent(span.start, span.end ?? end)];
    return h("span.span", { class: kind, "data-kind": span.kind, style, title: `${span.text} (${length(span)})` });
  };
  const step = (span) =>
    h(
      "li",
      null,
      h("time", null, duration(span.start - start)),
      h("span.clip", null, span.text),
      h("time", null, length(span)),
    );
  const lane = ({ id, spans, kind, name: own, attempt }) => {
    const props = { class: kind !== "subtask" && "quiet", title: own + inAttempt(id) };
    const number = attempt > 0 && h("span.attempt-number", null, ` #${attempt}`);
    const name = h("span.line", props, h("span.clip", null, own), number);
    const shades = idle.map(([from, to]) => h("span.idle", { style: extent(from, to) }));
    const track = h("span.track", { "aria-hidden": true }, shades, spans.map(bar));
    return fold(`lane ${plan.id} ${id}`, [name, track], () => h("ol.steps", null, spans.map(step)), { class: "lane" });
  };
  const key =
    (kind) =>
    ([name, text]) =>
      h("li", null, h("span.span", { class: kind, "data-kind": name }), text);

  return h(
    "div.timeline",
    { role: "group", "aria-label": "Timeline" },
    h(
      "div.axis",
      { "aria-hidden": true },
      TICKS.map((tick) => h("span", null, h("time", null, duration(moment(tick) - start)))),
    ),
    h("div.lanes", null, lanes.map(lane)),
    h(
      "ul.legend",
      null,
      Object.entries(WORK)
        .filter(([kind]) => spans.some((span) => span.kind === kind))
        .map(key("work")),
      Object.entries(WAITS).map(key("wait")),
      idle.length > 0 && h("li", null, h("span.idle"), "Idle, drawn shorter"),
    ),
  );
}

/** Maps time to a share of the width, and back. Idle time is shortened, or a night's wait would hide all work. */
function scale(spans, start, end) {
  const work = spans.filter(({ kind }) => kind in WORK).sort((a, b) => a.start - b.start);
  const gaps = [];
  let reached = start;
  for (const span of [...work, { start: end }]) {
    if (span.start > reached) gaps.push([reached, span.start]);
    reached = Math.max(reached, span.end ?? end);
  }
  const busy = gaps.reduce((left, [from, to]) => left - (to - from), end - start);
  const longest = Math.max(busy / 5, 1);
  const idle = gaps.filter(([from, to]) => to - from > longest);
  const points = [[start, 0]];
  for (const [from, to] of [...idle, [end, end]]) {
    const [time, drawn] = points.at(-1);
    points.push([from, drawn + from - time], [to, drawn + from - time + Math.min(to - from, longest)]);
  }
  const total = points.at(-1)[1] || 1;
  const inverse = points.map(([time, drawn]) => [drawn, time]);
  return { idle, share: (time) => along(points, time) / total, moment: (share) => along(inverse, share * total) };
}

function along(points, x) {
  const next = points.findIndex(([at]) => at >= x);
  if (next <= 0) return points.at(next)[1];
  const [[x0, y0], [x1, y1]] = [points[next - 1], points[next]];
  return y0 + ((x - x0) / (x1 - x0)) * (y1 - y0);
}
