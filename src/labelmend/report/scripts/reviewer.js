// Go through the images of a source. The page moves on only once a decision has been stored.
import { ClassPicker } from "./class_picker.js";
import { byId, config, counted, element, recall, remember } from "./dom.js";
import { changesOf, draftOf, isAnswer } from "./draft.js";
import { Editor } from "./editor.js";
import { boundsOf } from "./geometry.js";
import { drawPanel, setButton } from "./panel.js";
import { drawBoxes, loadPictures, showPictures } from "./picture.js";
import { Viewport } from "./viewport.js";

/** @typedef {{ item: Item, editor?: Editor, pictures?: Promise<HTMLImageElement[]> }} Visit */

const DRAFT_KEY = `draft ${config.dataset_digest}`;

/** Wait until the image is on the screen, so that other work does not hold it up. */
const afterPaint = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

export class Reviewer {
  dialog = byId("review-dialog", HTMLDialogElement);
  name = byId("reviewer", HTMLInputElement);
  viewport = new Viewport();
  picker = new ClassPicker((name, column) => this.#pick(name, column));
  /** @type {Visit[]} The images that have been shown. A position beyond them is the end. */
  #visits = [];
  #position = 0;
  /** @type {Promise<Visit | null> | undefined} The next image, which is fetched in advance. */
  #ready;
  /** @type {{ visit: Visit, saved: ImageDecision, before?: ImageDecision }[]} */
  #saves = [];

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
    this.name.value = recall("reviewer") ?? config.reviewer;
    this.name.addEventListener("change", () => remember("reviewer", this.name.value.trim()));
  }

  /** The editor of the image on the stage. There is none at the end. */
  get editor() {
    return this.#visits[this.#position]?.editor;
  }

  get isBusy() {
    return this.dialog.ariaBusy === "true";
  }

  /**
   * Run a step that waits, and show its failure if it has one. Meanwhile no key counts.
   * @param {() => Promise<void>} step
   */
  async run(step) {
    if (this.isBusy) return;
    this.dialog.ariaBusy = "true";
    byId("failure").textContent = "";
    try {
      await step();
    } catch (error) {
      byId("failure").textContent = /** @type {Error} */ (error).message;
    }
    this.dialog.ariaBusy = "false";
    this.redraw();
  }

  /**
   * Begin anew, with an image or else the first that has no decision. Skipped ones come again.
   * @param {Item} [item]
   */
  async start(item) {
    [this.#visits, this.#ready] = [item ? [{ item }] : [], undefined];
    await this.#goTo(0);
  }

  /** @param {1 | -1} step */
  move(step) {
    const position = this.#position + step;
    if (position >= 0 && position <= this.#visits.length) this.run(() => this.#goTo(position));
  }

  /** @param {number} position */
  async #goTo(position) {
    if (position === this.#visits.length) {
      const ready = this.#ready;
      this.#ready = undefined;
      const visit = (await ready) ?? (await this.#fetch());
      if (visit) this.#visits.push(visit);
    }
    const visit = this.#visits[position];
    const pictures = visit && (await (visit.pictures ?? loadPictures(visit.item)));
    this.#position = position;
    this.dialog.classList.toggle("ended", !visit);
    if (visit) {
      visit.pictures = undefined;
      visit.editor ??= new Editor(visit.item, this.#firstDraft(visit.item));
      this.picker.adoptClassesOf(visit.editor.draft);
      showPictures(pictures);
      this.viewport.reset(visit.item);
      if (!this.#isLoaded()) byId("failure").textContent = "The image cannot be loaded.";
      this.#ready ??= afterPaint()
        .then(() => this.#fetch())
        .catch(() => null);
    }
    byId("stage").focus();
    afterPaint().then(() => this.#showProgress());
  }

  /** @returns {Promise<Visit | null>} */
  async #fetch() {
    const holding = this.#visits.slice(-1).map(({ item }) => item.row);
    const item = await this.source.next({ holding, skipped: this.#skipped() });
    return item && { item, pictures: loadPictures(item) };
  }

  #skipped() {
    return this.#visits.filter(({ item }) => !item.decisions.length).map(({ item }) => item.row);
  }

  /** @param {Item} item */
  #ownDecision(item) {
    return item.decisions.find(({ reviewer = "" }) => reviewer === this.name.value.trim());
  }

  /** @param {Item} item */
  #firstDraft(item) {
    const unsaved = recall(DRAFT_KEY);
    if (unsaved?.about === JSON.stringify([item.image, item.proposals]) && !item.decisions.length) {
      return /** @type {Draft} */ (unsaved.draft);
    }
    return draftOf(item, this.#ownDecision(item) ?? item.decisions.at(-1));
  }

  async #showProgress() {
    const [short, ...others] = await this.source.progress().catch(() => []);
    if (!short) return;
    byId("progress-short").textContent = short;
    byId("progress").replaceChildren(...others.map((sentence) => element("p", {}, sentence)));
  }

  redraw() {
    const { editor } = this;
    if (editor) {
      drawBoxes(editor);
      drawPanel(editor, () => this.redraw());
      const { item, draft, canUndo } = editor;
      const about = JSON.stringify([item.image, item.proposals]);
      remember(DRAFT_KEY, canUndo || draft.edited || editor.current > 0 ? { about, draft } : null);
    } else {
      for (const action of ["accept", "reject", "save", "wrong", "skip"]) setButton(action, false);
      const skipped = this.#skipped().length;
      setButton(
        "restart",
        skipped > 0,
        `Go through the ${counted(skipped, "skipped image")} again`,
      );
    }
    this.picker.draw(editor);
    setButton("undo", !!editor?.canUndo || this.#saves.length > 0);
    setButton("back", this.#position > 0);
  }

  /**
   * Decide on the current proposal, or on all. After the last, an image that needs no more is saved.
   * @param {"accept" | "reject" | "all"} verdict
   */
  decide(verdict) {
    const { editor } = this;
    if (!editor || editor.current < 0) return;
    if (verdict === "all") editor.acceptAll();
    else editor.decideCurrent(verdict);
    const { draft, item } = editor;
    const next = item.proposals[editor.current]?.finding;
    if (next && this.viewport.zoom > 1) {
      this.viewport.show(boundsOf([next.given_xyxy, next.proposed_xyxy]));
    }
    // The proposals for an unlabelled image may lack objects, and rejecting one gives no class.
    const hasClass = config.task === "classes" && !draft.verdicts.includes("reject");
    const isWhole = item.labelled || config.task === "masks" || hasClass;
    if (editor.current < 0 && !draft.edited && isWhole) this.save({ undoesEdit: true });
  }

  /** @type {(name: string, column: string) => void} */
  #pick(name, column) {
    if (!this.editor || this.isBusy) return;
    this.editor.pick(name, column);
    const [only, ...others] = config.columns;
    if (only && !only.several && !others.length) this.save({ undoesEdit: true });
    else this.redraw();
  }

  /**
   * Store the image's labels as they are shown, or else that it is wrong, and go to the next.
   * With `undoesEdit`, the last edit and the saving are undone together.
   */
  save({ isWrong = false, undoesEdit = false } = {}) {
    const visit = this.#visits[this.#position];
    const editor = visit?.editor;
    if (!editor || !(isWrong || isAnswer(editor.draft, editor.item))) return;
    const { item, draft } = editor;
    const changes = isWrong ? {} : changesOf(draft, item);
    /** @type {ImageDecision} */
    const saved = {
      decision: isWrong ? "wrong" : Object.keys(changes).length ? "corrected" : "fine",
      image: item.image,
      pixels: item.pixels,
      task: config.task,
      given: item.given,
      ...changes,
      reviewer: this.name.value.trim(),
      time: new Date().toISOString(),
      spot_check: item.spot_check,
    };
    this.run(async () => {
      if (changes.labels?.boxes?.some((box) => !box.label)) throw Error("A box has no class yet.");
      if (!this.#isLoaded()) throw Error("The image cannot be loaded, so it can only be skipped.");
      await this.source.save(saved);
      if (undoesEdit) editor.undo();
      this.#saves.push({ visit: { item, editor }, saved, before: this.#ownDecision(item) });
      item.decisions = [...item.decisions.filter((one) => one !== this.#ownDecision(item)), saved];
      visit.editor = new Editor(item, draftOf(item, saved));
      await this.#goTo(this.#position + 1);
    });
  }

  #isLoaded() {
    return !!this.viewport.picture.querySelector("img")?.naturalWidth;
  }

  /** Undo the last edit of this image, or else take back the last decision and return to it. */
  undo() {
    const last = this.#saves.at(-1);
    if (this.editor?.canUndo) {
      this.editor.undo();
    } else if (last) {
      const { visit, saved, before } = last;
      this.run(async () => {
        await (before ? this.source.save(before) : this.source.withdraw(saved));
        this.#saves.pop();
        const others = visit.item.decisions.filter(
          ({ reviewer = "" }) => reviewer !== saved.reviewer,
        );
        visit.item.decisions = before ? [...others, before] : others;
        const found = this.#visits.findLastIndex(({ item }) => item.row === visit.item.row);
        const position = found < 0 ? this.#position : found;
        this.#visits.splice(position, found < 0 ? 0 : 1, visit);
        await this.#goTo(position);
      });
    }
  }
}
