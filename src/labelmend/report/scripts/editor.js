// The edits that a reviewer can make to one image, each of which can be undone.
import { config } from "./dom.js";
import { accept, closeProposalsAbout, freshDraft, setLabel } from "./draft.js";
import { areaOf, contains } from "./geometry.js";
import { shapeOf, stretched } from "./shapes.js";

export class Editor {
  /** @type {Draft[]} */
  #earlier = [];
  /** The position of the selected box, or -1. */
  selected = -1;
  /** The proposal that the reviewer has clicked on, or -1. */
  #chosen = -1;
  /** The class that a new box gets: the one that was picked last. */
  static lastClass = "";

  /**
   * @param {Item} item
   * @param {Draft} draft
   */
  constructor(item, draft) {
    this.item = item;
    this.draft = draft;
  }

  /** The proposal that accepting and rejecting act on, or -1 if all are decided. */
  get current() {
    const isOpen = this.draft.verdicts[this.#chosen] === "open";
    return isOpen ? this.#chosen : this.draft.verdicts.indexOf("open");
  }

  set current(index) {
    this.#chosen = index;
    this.selected = -1;
  }

  /** @returns {DraftBox | undefined} */
  get box() {
    return this.draft.boxes[this.selected];
  }

  get canUndo() {
    return this.#earlier.length > 0;
  }

  /** Note the labels as they are, so that the next edit can be undone. */
  checkpoint() {
    this.#earlier.push(structuredClone(this.draft));
  }

  undo() {
    this.draft = this.#earlier.pop() ?? this.draft;
    this.selected = -1;
  }

  startOver() {
    this.checkpoint();
    this.draft = freshDraft(this.item);
    this.selected = -1;
  }

  /** @param {"accept" | "reject"} verdict */
  decideCurrent(verdict) {
    this.checkpoint();
    if (verdict === "accept") accept(this.draft, this.item, this.current);
    else this.draft.verdicts[this.current] = verdict;
    this.selected = -1;
  }

  acceptAll() {
    this.checkpoint();
    while (this.current >= 0) accept(this.draft, this.item, this.current);
    this.selected = -1;
  }

  /**
   * Accept a proposed box and select it, so that it can be adjusted.
   * @param {number} index
   */
  adopt(index) {
    this.checkpoint();
    this.selected = accept(this.draft, this.item, index);
    this.draft.edited = true;
  }

  /**
   * Select the smallest box at a point, or the next larger one if that is selected already.
   * @param {Point} point
   */
  selectAt(point) {
    const { boxes } = this.draft;
    const under = [...boxes.keys()]
      .filter((position) => contains(boxes[position].xyxy, point))
      .sort((first, second) => areaOf(boxes[first].xyxy) - areaOf(boxes[second].xyxy));
    this.selected = under[(under.indexOf(this.selected) + 1) % under.length] ?? -1;
  }

  /** @param {1 | -1} step */
  selectNext(step) {
    const count = this.draft.boxes.length;
    const from = this.selected < 0 && step < 0 ? 0 : this.selected;
    this.selected = count ? (from + step + count) % count : -1;
  }

  /**
   * @param {Xyxy} xyxy
   * @param {Ring[]} [outline]
   */
  addBox(xyxy, outline) {
    if (!this.isLargeEnough(xyxy)) return;
    this.checkpoint();
    const label = Editor.lastClass || this.draft.boxes.at(-1)?.label || config.classes[0] || "";
    this.selected = this.draft.boxes.push({ label, xyxy, outline, origin: -1 }) - 1;
    this.draft.edited = true;
  }

  /** @param {Xyxy} xyxy */
  isLargeEnough([x1, y1, x2, y2]) {
    return (x2 - x1) * this.item.width >= 1 && (y2 - y1) * this.item.height >= 1;
  }

  /**
   * Change the selected box, or delete it. An outline follows its box.
   * @param {Partial<LabelledBox> | null} change
   */
  changeBox(change) {
    if (!this.box) return;
    const { outline, is_fixed } = shapeOf(this.box, this.item);
    if (change?.xyxy && (is_fixed || !this.isLargeEnough(change.xyxy))) return;
    this.checkpoint();
    closeProposalsAbout(this.draft, this.item, this.selected);
    this.draft.edited = true;
    if (change?.xyxy && outline?.length) {
      this.box.outline = stretched(outline, this.box.xyxy, change.xyxy);
    }
    if (change) {
      Object.assign(this.box, change);
    } else {
      this.draft.boxes.splice(this.selected, 1);
      this.selected = -1;
    }
  }

  /**
   * Give a class to the image, or else to the selected box, or else to the current proposal.
   * @param {string} name
   * @param {string} column
   */
  pick(name, column) {
    if (config.task === "classes") {
      this.#pickForImage(name, column);
    } else if (this.box) {
      this.changeBox({ label: name });
    } else if (this.item.proposals[this.current]?.finding.proposed_xyxy) {
      this.checkpoint();
      this.draft.proposedLabels[this.current] = name;
    }
    Editor.lastClass = name;
  }

  /** @type {(name: string, column: string) => void} */
  #pickForImage(name, column) {
    this.checkpoint();
    setLabel(this.draft, column, name, !this.draft.cells[column]?.includes(name));
    this.draft.edited = true;
    this.item.proposals.forEach(({ finding }, index) => {
      const head = config.heads[finding.head ?? ""];
      if (head?.column === column && [name, ""].includes(head.tag)) {
        this.draft.verdicts[index] = finding.proposed_label === name ? "accept" : "reject";
      }
    });
  }
}
