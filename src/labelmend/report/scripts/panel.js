// The words around the stage: what is asked, what has been decided, and what each button does.
import { byId, config, element, queryAll } from "./dom.js";
import { changesOf, isAnswer } from "./draft.js";
import { Editor } from "./editor.js";

const DECISION_WORDS = { fine: "fine", corrected: "corrected", wrong: "wrong, to fix elsewhere" };
const VERDICT_WORDS = { open: "", accept: "Accepted: ", reject: "Rejected: " };

/**
 * Return what accepting a proposal does.
 * @param {Finding} finding
 * @param {string} label
 */
function effectOf(finding, label) {
  if (finding.layers) return "use this mask";
  if (config.task !== "boxes") return `make it ${label}`;
  if (!finding.proposed_xyxy) return "delete the box";
  if (!finding.given_xyxy) return `add ${label}`;
  if (label !== finding.given_label) return `make it ${label}`;
  return finding.proposed_outline ? "use this outline" : "move the box";
}

/**
 * @param {Editor} editor
 * @param {number} index
 * @param {() => void} redraw
 */
function proposalRow(editor, index, redraw) {
  const { finding } = editor.item.proposals[index];
  const verdict = editor.draft.verdicts[index];
  const isNewLabel = config.new_label_kinds.includes(finding.kind);
  const probability = (isNewLabel ? finding.certainty : finding.score) ?? 1;
  const title = config.kind_titles[finding.kind] ?? finding.kind.replaceAll("_", " ");
  const row = element(
    "li",
    { className: index === editor.current ? "current" : verdict },
    VERDICT_WORDS[verdict],
    element("span", { className: "kind" }, title),
    ` ${finding.detail ?? ""} `,
    element("span", { className: "quiet" }, probability ? `${Math.round(100 * probability)}%` : ""),
  );
  row.addEventListener("click", () => {
    editor.current = index;
    redraw();
  });
  return row;
}

/** @param {Editor} editor */
function questionOf({ item, draft }) {
  if (config.task !== "classes") {
    return item.labelled ? "Are all labels of this image right?" : "Label this image.";
  }
  const cells = config.columns.map(({ name }) => {
    const label = draft.cells[name]?.join(", ") || "no label";
    return config.columns.length > 1 ? `${name}: ${label}` : label;
  });
  return isAnswer(draft, item) ? `Labelled ${cells.join("; ")}` : "Pick a class for this image.";
}

/**
 * @param {string} action
 * @param {boolean} isEnabled
 * @param {string} [text]
 */
export function setButton(action, isEnabled, text) {
  const [button] = queryAll(`#review-dialog [data-action="${action}"]`);
  button.toggleAttribute("disabled", !isEnabled);
  if (text) queryAll("span", button)[0].textContent = button.title = text;
}

/**
 * @param {Editor} editor
 * @param {() => void} redraw
 */
export function drawPanel(editor, redraw) {
  const { item, draft, current } = editor;
  byId("rank-shown").textContent = item.rank ? `${item.rank}` : "";
  byId("image-name").textContent = byId("image-name").title = item.image;
  byId("question").textContent = questionOf(editor);
  byId("spot-check").hidden = !item.spot_check;
  byId("reason").textContent = item.proposals.length ? "" : item.reason;
  byId("proposals").replaceChildren(
    ...item.proposals.map((_, i) => proposalRow(editor, i, redraw)),
  );
  const decided = item.decisions.map(
    ({ decision, reviewer }) =>
      `Saved${reviewer ? ` by ${reviewer}` : ""}: ${DECISION_WORDS[decision]}.`,
  );
  byId("decided").textContent = decided.join(" ");
  const classes = new Set([...item.mask_classes, ...draft.proposedLabels]);
  const swatches = Object.entries(config.colours)
    .filter(([name]) => classes.has(name))
    .map(([name, colour]) => {
      const swatch = element("i", {});
      swatch.style.background = colour;
      return element("span", {}, swatch, name);
    });
  byId("mask-key").replaceChildren(...swatches);

  const finding = item.proposals[current]?.finding;
  const effect = finding ? `Accept: ${effectOf(finding, draft.proposedLabels[current])}` : "Accept";
  setButton("accept", !!finding, effect);
  setButton("reject", !!finding);
  const isEmpty = config.task === "boxes" && !item.labelled && !draft.boxes.length;
  const hasChanges = Object.keys(changesOf(draft, item)).length > 0;
  setButton(
    "save",
    isAnswer(draft, item),
    isEmpty ? "No objects" : hasChanges ? "Save" : "Fine as it is",
  );
  setButton("wrong", item.labelled || item.proposals.length > 0);
  setButton("skip", true);
  if (config.task === "boxes") setButton("delete", !!editor.box);
}
