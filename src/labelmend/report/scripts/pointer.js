// The mouse, the pen and fingers on the stage: they draw, move and resize labels, pan and zoom.
import { config, element } from "./dom.js";
import { Editor } from "./editor.js";
import { WHOLE_IMAGE, areaOf, contains, place, resized, shifted, tidy } from "./geometry.js";
import { filledShare, hullOf, shapeElement, shapeOf, tidyPoint } from "./shapes.js";
import { Viewport } from "./viewport.js";

const CLICK_PIXELS = 4;
/** The corners of a traced outline lie at least this far apart on the screen. */
const CORNER_PIXELS = 8;
/** A path that encloses less of its box is only a stroke, and adds nothing. */
const MIN_FILLED_SHARE = 0.05;
const WHEEL_ZOOM = 0.002;

/**
 * @typedef {object} Drag
 * @property {(event: PointerEvent) => void} move
 * @property {() => void} finish
 */

/**
 * @param {Viewport} viewport
 * @param {() => Editor | undefined} currentEditor
 * @param {() => void} redraw
 */
export function listenToPointers(viewport, currentEditor, redraw) {
  const { stage } = viewport;
  /** @type {Map<number, PointerEvent>} The last event of each pointer that is down. */
  const pointers = new Map();
  /** @type {{ down: PointerEvent, editor: Editor, drag?: Drag } | undefined} */
  let press;

  stage.addEventListener("pointerdown", (event) => {
    const editor = currentEditor();
    if (!editor) return;
    pointers.set(event.pointerId, event);
    press = pointers.size === 1 ? { down: event, editor } : undefined;
    if (!press) redraw();
    stage.setPointerCapture(event.pointerId);
  });
  stage.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    pointers.set(event.pointerId, event);
    const other = [...pointers.values()].find((one) => one !== event);
    if (other) {
      viewport.pan([(event.clientX - last.clientX) / 2, (event.clientY - last.clientY) / 2]);
      viewport.zoomBy(
        distance(event, other) / (distance(last, other) || 1),
        viewport.pointOf(other),
      );
    } else if (press && (press.drag || distance(event, press.down) > CLICK_PIXELS)) {
      press.drag ??= startDrag(press.down, press.editor, viewport);
      press.drag.move(event);
    }
  });
  for (const type of /** @type {const} */ (["pointerup", "pointercancel"])) {
    stage.addEventListener(type, (event) => {
      pointers.delete(event.pointerId);
      if (press && type === "pointerup" && press.editor === currentEditor()) {
        if (press.drag) press.drag.finish();
        else if (event.button === 0) click(viewport.pointOf(event), press.editor);
      }
      press = undefined;
      redraw();
    });
  }
  stage.addEventListener("contextmenu", (event) => event.preventDefault());
  stage.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      viewport.zoomBy(Math.exp(-WHEEL_ZOOM * event.deltaY), viewport.pointOf(event));
    },
    { passive: false },
  );
}

/** @type {(first: MouseEvent, second: MouseEvent) => number} */
const distance = (first, second) =>
  Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);

/**
 * Select the smallest thing at a point. A proposed box that is clicked becomes the current one.
 * @param {Point} point
 * @param {Editor} editor
 */
function click(point, editor) {
  editor.selectAt(point);
  let smallest = editor.box ? areaOf(editor.box.xyxy) : Infinity;
  editor.item.proposals.forEach(({ finding: { proposed_xyxy: xyxy } }, index) => {
    const isOpen = editor.draft.verdicts[index] === "open";
    if (isOpen && xyxy && contains(xyxy, point) && areaOf(xyxy) < smallest) {
      smallest = areaOf(xyxy);
      editor.current = index;
    }
  });
}

/**
 * @param {PointerEvent} down
 * @param {Editor} editor
 * @param {Viewport} viewport
 * @returns {Drag}
 */
function startDrag(down, editor, viewport) {
  if (config.task !== "boxes" || down.button !== 0 || down.shiftKey) return panning(down, viewport);
  const [x, y] = viewport.pointOf(down);
  const { edges } = /** @type {HTMLElement} */ (down.target).dataset;
  const proposal = editor.box ? -1 : editor.current;
  const held = editor.box?.xyxy ?? editor.item.proposals[proposal]?.finding.proposed_xyxy;
  const from = held && (edges || contains(held, [x, y])) ? held : undefined;
  if (from && shapeOf(editor.box ?? { label: "", xyxy: from }, editor.item).is_fixed) {
    return panning(down, viewport);
  }
  const preview = viewport.picture.appendChild(element("div", { className: "box dragged" }));
  if (!from && config.draws_outlines) return tracing(down, editor, viewport, preview);
  let xyxy = tidy([x, y, x, y]);
  return {
    move(event) {
      const [toX, toY] = viewport.pointOf(event);
      if (!from) xyxy = tidy([x, y, toX, toY]);
      else if (edges) xyxy = resized(from, edges, [toX - x, toY - y]);
      else xyxy = shifted(from, [toX - x, toY - y]);
      place(preview, xyxy);
    },
    finish() {
      if (from && proposal >= 0) editor.adopt(proposal);
      if (from) editor.changeBox({ xyxy });
      else editor.addBox(xyxy);
    },
  };
}

/**
 * @param {PointerEvent} down
 * @param {Viewport} viewport
 * @returns {Drag}
 */
function panning(down, viewport) {
  let last = down;
  return {
    move(event) {
      viewport.pan([event.clientX - last.clientX, event.clientY - last.clientY]);
      last = event;
    },
    finish() {},
  };
}

/**
 * Return a drag that adds an object, whose outline is the path of the pointer.
 * @param {PointerEvent} down
 * @param {Editor} editor
 * @param {Viewport} viewport
 * @param {HTMLElement} preview
 * @returns {Drag}
 */
function tracing(down, editor, viewport, preview) {
  const ring = [tidyPoint(viewport.pointOf(down))];
  let last = down;
  return {
    move(event) {
      if (distance(event, last) < CORNER_PIXELS) return;
      last = event;
      ring.push(tidyPoint(viewport.pointOf(event)));
      place(preview, WHOLE_IMAGE).replaceChildren(shapeElement({ outline: [ring] }, WHOLE_IMAGE));
    },
    finish() {
      if (filledShare(ring) > MIN_FILLED_SHARE) editor.addBox(hullOf(ring), [ring]);
    },
  };
}
