// One rule for every control that decides something: it takes no click until the reader has had time to see it. That
// time starts anew when it appears, changes its meaning, or moves into the place of something else that was clickable.

const HOLD = 700; // milliseconds; longer than a slow double click
const DECIDING = "[data-meaning]";
const CLICKABLE = "button:not(.gutter), a"; // to measure a diff's thousands of line numbers would lay them all out

const seen = new WeakMap(); // by control: its meaning, and when its hold ends
let timer;

const controls = () => [...document.querySelectorAll(DECIDING)];
const meaningOf = (control) => `${control.dataset.meaning} ${control.textContent}`;
const isHeld = (control) => performance.now() < seen.get(control).until;
const isInert = (control) => isHeld(control) || control.hasAttribute("data-busy");
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function hold(control, time = HOLD) {
  seen.set(control, { meaning: meaningOf(control), until: performance.now() + time });
}

/** Calls `change`, which may redraw or scroll the page, and holds each control that it made new. */
export function guarding(change) {
  const before = new Map([...document.querySelectorAll(CLICKABLE)].map((each) => [each, each.getBoundingClientRect()]));
  const inSight = [...before].filter(([, place]) => place.bottom > 0 && place.top < innerHeight);
  change();
  for (const control of controls()) {
    const [from, to] = [before.get(control), control.getBoundingClientRect()];
    const isNew = !from || seen.get(control).meaning !== meaningOf(control);
    if (isNew || inSight.some(([, place]) => overlap(place, to) && !overlap(place, from))) hold(control);
  }
  mark();
}

/** For when the page has jumped, so that anything may be under the pointer. */
export function holdAll() {
  controls().forEach((control) => hold(control));
  mark();
}

/** A control is never `disabled`, since that would take its focus away. */
function mark() {
  clearTimeout(timer);
  const all = controls();
  for (const control of all) control.setAttribute("aria-disabled", isInert(control));
  const ends = all.filter(isHeld).map((control) => seen.get(control).until);
  if (ends.length > 0) timer = setTimeout(mark, Math.min(...ends) - performance.now());
}

/** Enter in a field clicks its form's button, so this covers the keyboard too. */
function blockEarlyClick(click) {
  const control = click.target.closest?.(DECIDING);
  if (!control || !(isInert(control) || click.detail > 1)) return;
  click.preventDefault();
  click.stopPropagation();
  if (isHeld(control)) hold(control); // someone who keeps clicking is not reading
  mark();
}

/** Whoever types into a form has seen it, and may send it at once. */
function release({ target }) {
  const button = target.form?.querySelector(`${DECIDING}[type=submit]`);
  if (button) hold(button, 0);
  mark();
}

function blockKeyRepeat(event) {
  if (event.repeat && event.key === "Enter" && !event.shiftKey) event.preventDefault();
}

addEventListener("click", blockEarlyClick, true);
addEventListener("input", release, true);
addEventListener("keydown", blockKeyRepeat, true);
