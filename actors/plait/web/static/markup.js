// Markdown and coloured output, which the server sends as trees: a string, or `[tag, attributes, children]`.

import { h, memo } from "./dom.js";

export function nodes(tree) {
  return tree.map((node) => (typeof node === "string" ? node : h(node[0], node[1], nodes(node[2]))));
}

export function markdown(tree, props = null) {
  return tree.length > 0 && memo(tree, [], () => h("div.markdown", props, nodes(tree)));
}
