// Outlines and keypoints, in fractions of their image.
import { areaOf, boundsOf, clamp, isSameBox, tidy } from "./geometry.js";

const SVG = "http://www.w3.org/2000/svg";
/** Paths are drawn in this many units to the image, since browsers round tiny coordinates. */
const PATH_UNITS = 10000;

/**
 * Return the outline that a box has been given, or else the shape of the label in its place.
 * @param {LabelledBox & { origin?: number }} box
 * @param {Item} item
 * @returns {Shape}
 */
export function shapeOf({ xyxy, outline, origin = -1 }, item) {
  if (outline) return { outline };
  const given = item.given.boxes ?? [];
  const position = [origin, ...given.keys()].find((one) => isSameBox(xyxy, given[one]?.xyxy));
  return item.shapes[position ?? -1] ?? {};
}

/** @type {(point: number[]) => Point} */
export const tidyPoint = ([x, y]) => [
  Number(clamp(x, 0, 1).toFixed(6)),
  Number(clamp(y, 0, 1).toFixed(6)),
];

/**
 * Return the box around a ring.
 * @param {Ring} ring
 */
export const hullOf = (ring) => tidy(boundsOf(ring.map(([x, y]) => [x, y, x, y])));

/**
 * Return the share of its box that a ring encloses, by the shoelace formula.
 * @param {Ring} ring
 */
export function filledShare(ring) {
  const doubledArea = ring.reduce((sum, [x, y], index) => {
    const [nextX, nextY] = ring[(index + 1) % ring.length];
    return sum + x * nextY - nextX * y;
  }, 0);
  return Math.abs(doubledArea) / 2 / areaOf(hullOf(ring));
}

/**
 * Return an outline as it is once its box has been moved or resized.
 * @param {Ring[]} outline
 * @param {Xyxy} from
 * @param {Xyxy} to
 */
export function stretched(outline, from, to) {
  /** @type {(value: number, axis: number) => number} */
  const along = (value, axis) =>
    to[axis] + ((value - from[axis]) * (to[axis + 2] - to[axis])) / (from[axis + 2] - from[axis]);
  return outline.map((ring) => ring.map((point) => tidyPoint(point.map(along))));
}

/**
 * Return the drawing of a shape, to be laid over the element of its box.
 * @param {Shape} shape
 * @param {Xyxy} xyxy
 */
export function shapeElement({ outline = [], keypoints = [] }, [x1, y1, x2, y2]) {
  /** @type {(values: number[]) => string} */
  const text = (values) => values.map((value) => PATH_UNITS * value).join(" ");
  const drawing = document.createElementNS(SVG, "svg");
  drawing.setAttribute("viewBox", text([x1, y1, x2 - x1, y2 - y1]));
  drawing.setAttribute("preserveAspectRatio", "none");
  const paths = {
    outline: outline.map((ring) => `M${text(ring.flat())}Z`).join(""),
    keypoints: keypoints.map((point) => `M${text(point)}h0`).join(""),
  };
  for (const [name, commands] of Object.entries(paths).filter(([, commands]) => commands)) {
    const path = drawing.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("class", name);
    path.setAttribute("d", commands);
  }
  return drawing;
}
