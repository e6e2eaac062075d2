// Draw an image with its masks and boxes on the stage.
import { byId, config, element, queryAll } from "./dom.js";
import { suspectOf } from "./draft.js";
import { Editor } from "./editor.js";
import { WHOLE_IMAGE, isSameBox, place } from "./geometry.js";
import { shapeElement, shapeOf } from "./shapes.js";

const HANDLES = ["nw", "n", "ne", "e", "se", "s", "sw", "w"];
/** The captions of the masks that the reviewer has turned off. */
const hiddenLayers = new Set(["uncertainty"]);

/**
 * Load and decode all of an item's pictures, so that showing them takes no time.
 * @param {Item} item
 */
export async function loadPictures(item) {
  const pictures = [
    place(element("img", { src: item.url, alt: item.image }), WHOLE_IMAGE),
    ...item.details.map(({ xyxy, url }) => place(element("img", { src: url, alt: "" }), xyxy)),
    ...Object.entries(item.layers).map(([caption, url]) =>
      place(element("img", { src: url, alt: caption, className: "layer" }), WHOLE_IMAGE),
    ),
  ];
  for (const picture of pictures) picture.draggable = false;
  await Promise.allSettled(pictures.map((picture) => picture.decode()));
  return pictures;
}

/** @param {HTMLImageElement[]} pictures */
export function showPictures(pictures) {
  byId("picture").replaceChildren(...pictures);
  const layers = pictures.filter((picture) => picture.classList.contains("layer"));
  const switches = layers.map((layer) => {
    const isOff = hiddenLayers.has(layer.alt);
    layer.toggleAttribute("hidden", isOff);
    const box = element("input", { type: "checkbox", checked: !isOff });
    box.addEventListener("change", () => {
      layer.toggleAttribute("hidden", !box.checked);
      hiddenLayers[box.checked ? "delete" : "add"](layer.alt);
    });
    const label = element("label", { textContent: layer.alt });
    label.prepend(box);
    return label;
  });
  byId("layer-switches").replaceChildren(...switches);
}

/**
 * @param {LabelledBox} box
 * @param {string} style
 * @param {Shape} [shape]
 * @param {boolean} [isHeld] Whether it is the box that a drag moves.
 */
function boxElement({ label, xyxy }, style, shape = {}, isHeld = false) {
  const drawn = element("div", { className: `box ${style}` }, element("span", {}, label || "?"));
  // A name lies above its box, or below a proposed one, unless the image ends there.
  drawn.classList.toggle("at-edge", style.includes("proposed") ? xyxy[3] > 0.97 : xyxy[1] < 0.03);
  if (shape.outline?.length || shape.keypoints?.length) drawn.prepend(shapeElement(shape, xyxy));
  for (const edges of isHeld && !shape.is_fixed ? HANDLES : []) {
    drawn.appendChild(element("i", {})).dataset.edges = edges;
  }
  return place(drawn, xyxy);
}

/** @param {Editor} editor */
export function drawBoxes({ item, draft, selected, current }) {
  const open = [...item.proposals.keys()].filter((index) => draft.verdicts[index] === "open");
  const suspects = new Map(
    open
      .toReversed()
      .map((index) => [suspectOf(draft, item, item.proposals[index].finding), index]),
  );
  const boxes = draft.boxes.map((box, position) => {
    const given = item.given.boxes?.[box.origin];
    const isAsGiven = given?.label === box.label && isSameBox(box.xyxy, given.xyxy) && !box.outline;
    const styles = [suspects.has(position) ? "suspect" : isAsGiven ? "given" : "changed"];
    if (position === selected) styles.push("selected");
    if (suspects.get(position) === current) styles.push("current");
    return boxElement(box, styles.join(" "), shapeOf(box, item), position === selected);
  });
  const proposed = open.flatMap((index) => {
    const { proposed_xyxy: xyxy, proposed_outline: outline } = item.proposals[index].finding;
    if (!xyxy) return [];
    const box = { label: draft.proposedLabels[index], xyxy, outline };
    const style = index === current ? "proposed current" : "proposed";
    const isHeld = index === current && selected < 0 && config.task === "boxes";
    return [boxElement(box, style, shapeOf(box, item), isHeld)];
  });
  const ignored = item.ignored.map((box) => boxElement(box, "ignored"));
  for (const drawn of queryAll("#picture .box")) drawn.remove();
  byId("picture").append(...ignored, ...boxes, ...proposed);
}
