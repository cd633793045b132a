// A unified diff, coloured by line.

import { block } from "./controls.js";
import { h } from "./dom.js";
import { choose, chosen } from "./state.js";

const PAGE = 1000; // lines
const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

export function diff(key, label, text) {
  if (!text.trim()) return h("p.quiet", null, "No change.");
  const lines = [...classified(text.replace(/\n$/, "").split("\n"))];
  const shown = chosen(`lines ${key}`, PAGE);
  const more = { type: "button", onclick: () => choose(`lines ${key}`, shown + PAGE) };
  return h(
    "div.diff",
    null,
    block(
      label,
      h(
        "code",
        null,
        lines.slice(0, shown).map(([kind, line]) => h("span", { class: kind }, `${line}\n`)),
      ),
    ),
    lines.length > shown && h("button.link", more, `Show more of the ${lines.length - shown} lines left`),
  );
}

/** Git's four lines of heading become one. What else it says of a file (new, renamed, binary) is kept. */
function* classified(lines) {
  let inHeading = false;
  for (const line of lines) {
    if (line.startsWith("diff --git ")) {
      inHeading = true;
      yield ["file", line.replace(/^diff --git a\/(.*) b\/\1$/, "$1")];
    } else if (inHeading && !line.startsWith("@@")) {
      if (!/^(index|---|\+\+\+) /.test(line)) yield ["hunk", line];
    } else {
      inHeading = false;
      yield [KINDS[line[0]], line];
    }
  }
}
