// Describing elements, and bringing the page in line with a description. Elements that stay are never rebuilt, which
// is what keeps focus, selection and scroll through live updates. Strings become text nodes, and nothing else.

const SVG = "http://www.w3.org/2000/svg";
// Control characters, and the marks that reorder text: with them, a command could look like another.
const INVISIBLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)/g;
const LIVE = { value: true, checked: true }; // the properties that the reader changes too

const described = new WeakMap();
const memos = new WeakMap();

/** `h("button.primary", {onclick}, "Send")`. Falsy children are left out. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, class: more, ...rest } = props ?? {};
  return { tag, key, props: { ...rest, class: [...classes, more].filter(Boolean).join(" ") || null }, children };
}

/** The description that `build` last gave for `owner`, while `inputs` are the same. `patch` then passes over it. */
export function memo(owner, inputs, build) {
  const last = memos.get(owner);
  if (!last || inputs.some((input, index) => input !== last.inputs[index])) memos.set(owner, { inputs, view: build() });
  return memos.get(owner).view;
}

export function patch(parent, children) {
  const wanted = identified(children);
  const kept = new Map();
  for (let node = parent.firstChild, following; node; node = following) {
    following = node.nextSibling;
    const { id } = described.get(node);
    if (wanted.has(id)) kept.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const node = kept.get(id) ?? create(child, parent);
    const before = described.get(node)?.child;
    if (child !== before && child.tag) update(node, child, before?.props ?? {});
    else if (child !== before) write(node, String(child).replace(INVISIBLE, spelled));
    described.set(node, { id, child });
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A child is identified by its key, or else by its index. Absent children count towards the index. */
function identified(children, path = "", found = new Map()) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) identified(child, `${path}${index}.`, found);
    else if (child) found.set(`${child.tag} ${child.key === undefined ? path + index : `#${child.key}`}`, child);
  });
  return found;
}

function create({ tag }, parent) {
  if (!tag) return document.createTextNode("");
  return document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
}

function write(node, text) {
  if (text.startsWith(node.data))
    node.appendData(text.slice(node.data.length)); // a selection survives this
  else node.data = text;
}

export function spelled(character) {
  const code = character.codePointAt(0).toString(16).padStart(4, "0");
  return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
}

function update(element, { props, children }, before) {
  patch(element, children); // first, since a select takes its value from its options
  for (const name in before) if (!(name in props)) set(element, name, null);
  for (const name in props) if (props[name] !== before[name] || name in LIVE) set(element, name, props[name]);
}

function set(element, name, value) {
  if (name in LIVE) {
    if (element[name] !== value) element[name] = value; // or the caret would jump
  } else if (name.startsWith("on")) {
    element[name] = value && ((event) => void value(event)); // a handler that returned false would cancel the event
  } else if (name === "style") element.style.cssText = value ?? "";
  else if (name.startsWith("aria-") && value != null) element.setAttribute(name, String(value));
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}
