// A finding, and what it blocks.

import { h } from "./dom.js";

export function findingView(plan, { heading, detail, blocks }) {
  const bar = blocks && (plan.report.plan.applied ? "Applied all the same" : blocks);
  return h(
    "p.finding.prose",
    { class: blocks && "blocking" },
    h("strong", null, heading),
    " ",
    bar && [h("span.risk.high", null, bar), " "],
    detail,
  );
}
