// Boxes in fractions of their image.

/** @type {Xyxy} */
export const WHOLE_IMAGE = [0, 0, 1, 1];

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** @type {(xyxy: Xyxy) => number} */
export const areaOf = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

/** @type {(xyxy: Xyxy, point: Point) => boolean} */
export const contains = ([x1, y1, x2, y2], [x, y]) => x1 <= x && x <= x2 && y1 <= y && y <= y2;

/** @type {(first: Xyxy, second: Xyxy | undefined) => boolean} */
export const isSameBox = (first, second) =>
  !!second && first.every((edge, index) => Math.abs(edge - second[index]) < 1e-6);

/**
 * Return the box between two corners, within the image and rounded as label files are.
 * @param {Xyxy} corners
 * @returns {Xyxy}
 */
export function tidy(corners) {
  const [x1, y1, x2, y2] = corners.map((edge) => Number(clamp(edge, 0, 1).toFixed(6)));
  return [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}

/**
 * Return a box moved by an offset, but not beyond the image's edge.
 * @param {Xyxy} xyxy
 * @param {Point} offset
 */
export function shifted([x1, y1, x2, y2], [right, down]) {
  const [x, y] = [clamp(right, -x1, 1 - x2), clamp(down, -y1, 1 - y2)];
  return tidy([x1 + x, y1 + y, x2 + x, y2 + y]);
}

/**
 * Return a box with some edges moved by an offset.
 * @param {Xyxy} xyxy
 * @param {string} edges Those that move, as points of the compass, such as "se".
 * @param {Point} offset
 */
export function resized([x1, y1, x2, y2], edges, [right, down]) {
  /** @type {(edge: string, distance: number) => number} */
  const by = (edge, distance) => (edges.includes(edge) ? distance : 0);
  return tidy([x1 + by("w", right), y1 + by("n", down), x2 + by("e", right), y2 + by("s", down)]);
}

/**
 * Return the rectangle around some boxes, or the whole image if there are none.
 * @param {(Xyxy | undefined)[]} boxes
 * @returns {Xyxy}
 */
export function boundsOf(boxes) {
  const present = boxes.filter((box) => box !== undefined);
  if (!present.length) return WHOLE_IMAGE;
  /** @type {(index: number) => number[]} */
  const edges = (index) => present.map((box) => box[index]);
  const [left, top] = [Math.min(...edges(0)), Math.min(...edges(1))];
  return [left, top, Math.max(...edges(2)), Math.max(...edges(3))];
}

/**
 * Lay an element over a part of the picture that holds it.
 * @template {HTMLElement} T
 * @param {T} target
 * @param {Xyxy} xyxy
 */
export function place(target, [x1, y1, x2, y2]) {
  const [left, top, width, height] = [x1, y1, x2 - x1, y2 - y1].map((part) => `${100 * part}%`);
  Object.assign(target.style, { left, top, width, height });
  return target;
}
