// The plan as a graph: a column for each layer, and an arrow for each dependency.

import { showCard, stateOf } from "./cards.js";
import { icon, worker } from "./controls.js";
import { h } from "./dom.js";
import { choose, chosen } from "./state.js";

const GAP = 10; // pixels between rows
const LINE = 18; // pixels for a line of an id
const MARGINS = 44; // pixels of a node's width that its id cannot use
const WIDEST = 270; // pixels of a node; a longer id wraps
const SHARE = 0.8; // of a column that a node fills; x is measured in columns, so the graph stretches to any width
const CENTRED_UP_TO = 6; // rows; in a taller graph, a centred short layer would be out of sight
const STEPS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

const ruler = document.createElement("canvas").getContext("2d");

/** Every node is large enough for the longest id, so that none is cut. */
function nodeSize(subtasks) {
  ruler.font = `600 13px ${getComputedStyle(document.body).fontFamily}`;
  const longest = Math.max(...subtasks.map(({ id }) => ruler.measureText(id).width)) + 2;
  const width = Math.min(Math.max(longest + MARGINS, innerWidth < 600 ? 135 : 190), WIDEST);
  return { width, height: 34 + LINE * Math.ceil(longest / (width - MARGINS - (width === WIDEST ? 12 : 0))) };
}

export function graph(plan) {
  const size = nodeSize(plan.report.subtasks);
  const pitch = size.height + GAP;
  const layers = [];
  for (const subtask of plan.report.subtasks) (layers[subtask.layer] ??= []).push(subtask);
  const rows = Math.max(...layers.map((layer) => layer.length));
  const places = new Map();
  for (const [x, layer] of layers.entries()) {
    const above = rows > CENTRED_UP_TO ? 0 : (rows - layer.length) / 2;
    for (const [row, { id }] of layer.entries()) places.set(id, { x, row, y: (above + row) * pitch });
  }
  const [width, height] = [layers.length - 1 + SHARE, rows * pitch - GAP];
  const last = chosen(`node ${plan.id}`);
  const current = places.has(last) ? last : undefined; // an amendment may have removed it

  const node = (subtask) => {
    const { x, row, y } = places.get(subtask.id);
    const { tone, text } = stateOf(plan, subtask);
    const onkeydown = (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      const [across, down] = STEPS[event.key];
      const layer = layers[x + across] ?? [];
      const next = layer[Math.min(row + down, layer.length - 1)];
      if (next) document.getElementById(`node ${plan.id} ${next.id}`).focus();
    };
    const after = subtask.deps.length ? `, after ${subtask.deps.join(", ")}` : "";
    const props = {
      key: subtask.id,
      id: `node ${plan.id} ${subtask.id}`,
      type: "button",
      class: `${tone} ${subtask.deps.length ? "entered" : ""}`,
      "data-reason": subtask.reason,
      style: `left: ${(100 * x) / width}%; width: ${(100 * SHARE) / width}%; top: ${y}px; height: ${size.height}px`,
      title: subtask.intent,
      "aria-label": `${subtask.id}, ${plan.view.subtasks[subtask.id].who}${after}: ${text}`,
      tabindex: subtask.id === (current ?? layers[0][0].id) ? 0 : -1, // one tab stop, and arrow keys within
      onfocus: () => choose(`node ${plan.id}`, subtask.id),
      onclick: () => showCard(plan, subtask.id),
      onkeydown,
    };
    const name = h("span.line", null, icon(tone), h("strong", null, subtask.id));
    return h("button.node", props, name, h("span.line", null, h("small.clip", null, text), worker(plan, subtask)));
  };

  const edges = plan.report.subtasks.flatMap(({ id, deps }) => deps.map((dep) => [dep, id]));
  const path = (some) => some.map(([from, to]) => curve(places.get(from), places.get(to), size.height)).join("");
  const arrows = h(
    "svg.edges",
    { viewBox: `0 0 ${100 * width} ${height}`, preserveAspectRatio: "none", "aria-hidden": true },
    h("path", { d: path(edges) }),
    h("path.near", { d: path(edges.filter((edge) => edge.includes(current))) }),
  );
  const canvas = h(
    "div.canvas",
    { style: `--columns: ${width}; --column: ${Math.ceil(size.width / SHARE)}px; height: ${height}px` },
    arrows,
    plan.report.subtasks.map(node),
  );
  return h("div.graph", { role: "group", "aria-label": "Subtasks by layer. Arrow keys move between them." }, canvas);
}

/** An edge that skips layers runs in the gap below its source's row, so as not to seem to leave another node. */
function curve(from, to, height) {
  const gap = 100 * (1 - SHARE);
  const bend = (x, y0, y1) => `C${x + gap / 2} ${y0} ${x + gap / 3} ${y1} ${x + gap * 0.85} ${y1}h${gap * 0.15}`;
  const [x0, x1] = [100 * (from.x + SHARE), 100 * to.x - gap];
  const [y0, y1] = [from.y + height / 2, to.y + height / 2];
  if (to.x === from.x + 1) return `M${x0} ${y0}${bend(x0, y0, y1)}`;
  const between = y0 + (height + GAP) / 2;
  return `M${x0} ${y0}${bend(x0, y0, between)}H${x1}${bend(x1, between, y1)}`;
}
