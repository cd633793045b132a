// One file of a change: its heading, and its numbered rows.

import { path } from "./controls.js";
import { h, memo } from "./dom.js";
import { attempt } from "./notice.js";
import { read } from "./server.js";
import { counted } from "./words.js";

const CHUNK = 100; // rows; the browser lays out only the chunks that are in sight

export function counts({ added, removed }) {
  const count = (colour, sign, number) => number > 0 && h("span", { class: colour }, `${sign}${number}`);
  return h("small.counts", null, count("green", "+", added), count("red", "−", removed));
}

/** `comments` makes the rows take comments. `above` and `below` go around them. */
export function fileView({ diff, authors }, { id, comments, above, below } = {}) {
  const chunks = [];
  for (let start = 0; start < diff.rows.length; start += CHUNK) chunks.push(chunk(diff, start, id, comments));
  return h(
    "section.file",
    { key: diff.path, id, "aria-label": diff.path, tabindex: -1, "data-anchor": id && diff.path },
    h(
      "header",
      null,
      path(diff.path),
      counts(diff),
      diff.note && h("small.quiet", null, diff.note),
      authors.length > 0 && h("small.authors", null, `by ${authors.join(", ")}`),
    ),
    above,
    h("div.rows", comments?.props, chunks),
    below,
  );
}

/** A very long file comes in parts. `of` is the request that gave the file, which was number `file` of the reply. */
export function moreButton({ diff, length }, of, file) {
  const left = length - diff.rows.length;
  const load = async () => {
    diff.rows = diff.rows.concat(await read({ type: "ReadRows", of, file, start: diff.rows.length }));
  };
  const props = { type: "button", onclick: () => attempt(`rows ${diff.path}`, load) };
  return left > 0 && h("button.more", props, `Show more of the ${counted(left, "line")} left`);
}

function chunk({ path, rows: all }, start, id, comments) {
  const rows = all.slice(start, start + CHUNK);
  const build = () => {
    const views = rows.map((row, offset) => [rowView(all, start + offset, comments), comments?.under(row)]);
    const style = `contain-intrinsic-block-size: auto ${rows.length * 19}px`;
    return h("div.chunk", { style, "data-anchor": id && `${path} ${start}` }, views);
  };
  const hasComment = Boolean(comments) && rows.some(comments.has);
  return memo(rows[0], [rows.length, Boolean(comments), hasComment && {}], build);
}

function rowView(rows, index, comments) {
  const { kind, pieces, old, new: now, by, disputed } = rows[index];
  // A carriage return at the very end belongs to the line's end.
  const text = (piece, place) => (place === pieces.length - 1 ? piece.replace(/\r$/, "") : piece);
  const code = pieces.map(([colour, piece], place) =>
    colour ? h("span", { class: colour }, text(piece, place)) : text(piece, place),
  );
  if (index === 0 && Math.max(rows[1]?.old ?? 0, rows[1]?.new ?? 0) === 1) return null; // nothing is left out above
  if (!old && !now) return h("div.row", { class: kind }, h("span"), h("code", null, code));
  const numbers = { "data-old": old ?? "", "data-new": now ?? "" };
  const label = `Comment on ${now ? `line ${now}` : `removed line ${old}`}`;
  // One tab stop for each file, and arrow keys within.
  const button = { type: "button", "data-row": index, "aria-label": label, tabindex: index === 1 ? 0 : -1 };
  return h(
    "div.row",
    { class: disputed ? `${kind} disputed` : kind, title: disputed && "Both sides change these lines" },
    comments ? h("button.gutter", { ...numbers, ...button }) : h("span.gutter", numbers),
    h("code", null, code),
    by && by !== rows[index - 1]?.by && h("small.persona", null, by),
  );
}
