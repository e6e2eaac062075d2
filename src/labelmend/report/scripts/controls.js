// The keys and the buttons of a review. One press does one thing, to what is on the screen.
import { config, queryAll } from "./dom.js";
import { WHOLE_IMAGE, boundsOf, resized, shifted, tidy } from "./geometry.js";
import { listenToPointers } from "./pointer.js";
import { Reviewer } from "./reviewer.js";

const ZOOM_STEP = 1.5;
const PAN_PIXELS = 80;
const NUDGE_PIXELS = 3;
const NEW_BOX_PIXELS = 40;

/** @type {Record<string, string>} */
const ACTION_BY_KEY = {
  a: "accept",
  A: "acceptAll",
  r: "reject",
  Enter: "save",
  f: "save",
  x: "wrong",
  s: "skip",
  u: "undo",
  o: "startOver",
  c: "search",
  n: "new",
  Delete: "delete",
  Backspace: "delete",
  "]": "nextBox",
  "[": "previousBox",
  z: "zoom",
  "+": "zoomIn",
  "=": "zoomIn",
  "-": "zoomOut",
  h: "hide",
  d: "download",
  ArrowLeft: "back",
  ArrowRight: "skip",
  Escape: "escape",
};
/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** @type {Record<string, Point>} */
const PAN_KEYS = { j: [1, 0], l: [-1, 0], i: [0, 1], k: [0, -1] };

/** @typedef {Record<string, () => void>} Actions */

/**
 * @param {Reviewer} reviewer
 * @returns {Actions}
 */
function actionsOf(reviewer) {
  const { viewport, dialog } = reviewer;
  return {
    accept: () => reviewer.decide("accept"),
    acceptAll: () => reviewer.decide("all"),
    reject: () => reviewer.decide("reject"),
    save: () => reviewer.save(),
    wrong: () => reviewer.save({ isWrong: true }),
    skip: () => reviewer.move(1),
    back: () => reviewer.move(-1),
    undo: () => reviewer.undo(),
    restart: () => reviewer.run(() => reviewer.start()),
    startOver: () => reviewer.editor?.startOver(),
    search: () => reviewer.picker.search.focus(),
    delete: () => reviewer.editor?.changeBox(null),
    nextBox: () => reviewer.editor?.selectNext(1),
    previousBox: () => reviewer.editor?.selectNext(-1),
    zoomIn: () => viewport.zoomBy(ZOOM_STEP),
    zoomOut: () => viewport.zoomBy(1 / ZOOM_STEP),
    hide: () => void dialog.classList.toggle("bare"),
    new() {
      const [x, y] = viewport.centre;
      const [width, height] = viewport.toFractions([NEW_BOX_PIXELS, NEW_BOX_PIXELS]);
      const xyxy = tidy([x - width, y - height, x + width, y + height]);
      if (config.task === "boxes") reviewer.editor?.addBox(xyxy);
    },
    zoom() {
      const { editor } = reviewer;
      const finding = editor?.item.proposals[editor.current]?.finding;
      const target = editor?.box?.xyxy ?? boundsOf([finding?.given_xyxy, finding?.proposed_xyxy]);
      if (viewport.zoom > 1) viewport.show(WHOLE_IMAGE);
      else if (target === WHOLE_IMAGE) viewport.zoomBy(2);
      else viewport.show(target);
    },
    escape() {
      if (reviewer.editor?.box) reviewer.editor.selected = -1;
      else if (dialog.matches(":modal")) dialog.close();
    },
  };
}

/**
 * Move or resize the selected box, or pan. Return whether the key does one of those.
 * @param {KeyboardEvent} event
 * @param {Reviewer} reviewer
 */
function steer({ key, shiftKey }, { editor, viewport }) {
  if (key in PAN_KEYS) {
    viewport.pan([PAN_PIXELS * PAN_KEYS[key][0], PAN_PIXELS * PAN_KEYS[key][1]]);
    return true;
  }
  if (!(key in ARROWS && editor?.box)) return false;
  const offset = viewport.toFractions([
    NUDGE_PIXELS * ARROWS[key][0],
    NUDGE_PIXELS * ARROWS[key][1],
  ]);
  const { xyxy } = editor.box;
  editor.changeBox({ xyxy: shiftKey ? resized(xyxy, "se", offset) : shifted(xyxy, offset) });
  return true;
}

/**
 * Make a reviewer answer to keys, buttons and pointers.
 * @param {Reviewer} reviewer
 * @param {Actions} pageActions The actions that only this page has.
 */
export function connect(reviewer, pageActions) {
  const actions = { ...actionsOf(reviewer), ...pageActions };
  const { dialog, viewport, picker } = reviewer;
  /** @param {() => void} [action] */
  const perform = (action) => {
    if (reviewer.isBusy) return;
    action?.();
    reviewer.redraw();
  };

  document.addEventListener("keydown", (event) => {
    const { key } = event;
    const target = /** @type {HTMLElement} */ (event.target);
    const withControl = event.ctrlKey || event.metaKey;
    if (!dialog.open || event.altKey || (withControl && key !== "z")) return;
    if (target.matches("select, textarea, input:not([type=checkbox])")) {
      if (key !== "Escape" && (key !== "Enter" || target.matches("textarea"))) return;
      event.preventDefault();
      picker.search.value = "";
      viewport.stage.focus();
      reviewer.redraw();
      return;
    }
    // Whoever has reached a control with the Tab key can press it, but not hold it.
    if (target.matches("button, summary, input, a") && [" ", "Enter"].includes(key)) {
      if (event.repeat) event.preventDefault();
      return;
    }
    const action = withControl ? actions.undo : actions[ACTION_BY_KEY[key]];
    if (!reviewer.isBusy && steer(event, reviewer)) reviewer.redraw();
    else if (/^[1-9]$/.test(key)) perform(() => !event.repeat && picker.pick(Number(key) - 1));
    else if (!action && key !== " ") return;
    else if (!event.repeat) perform(action);
    event.preventDefault();
  });
  for (const button of queryAll("[data-action]", dialog)) {
    button.addEventListener("click", (event) => {
      const name = button.dataset.action ?? "";
      if (event.detail > 0) viewport.stage.focus();
      // The second click of a double click would decide on an image that nobody has seen.
      if (event.detail < 2 || name.startsWith("zoom")) perform(actions[name]);
    });
  }
  listenToPointers(
    viewport,
    () => (reviewer.isBusy ? undefined : reviewer.editor),
    () => reviewer.redraw(),
  );
}
