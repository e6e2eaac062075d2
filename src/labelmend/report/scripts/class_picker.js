// The list of classes, which can be searched. Its first nine have a digit as their key.
import { byId, config, element } from "./dom.js";
import { Editor } from "./editor.js";

const MAX_LISTED = 40;

/** @typedef {{ column: string, name: string, isNew?: boolean }} Choice */

export class ClassPicker {
  search = byId("class-search", HTMLInputElement);
  /** @type {Choice[]} */
  #listed = [];
  /** @type {Editor | undefined} */
  #editor;
  #columns = config.task === "classes" ? config.columns : [{ name: "", choices: config.classes }];

  /** @param {(name: string, column: string) => void} onPick */
  constructor(onPick) {
    this.onPick = onPick;
    this.search.addEventListener("input", () => this.draw(this.#editor));
    this.search.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.repeat || event.isComposing) return;
      event.stopPropagation();
      if (this.search.value.trim()) this.pick(0);
    });
  }

  /** @param {number} position */
  pick(position) {
    const choice = this.#listed[position];
    if (!choice) return;
    if (choice.isNew) {
      this.#columns.find(({ name }) => name === choice.column)?.choices.push(choice.name);
    }
    this.search.value = "";
    byId("stage").focus();
    this.onPick(choice.name, choice.column);
  }

  /**
   * Offer the classes that an earlier decision has added.
   * @param {Draft} draft
   */
  adoptClassesOf({ boxes, cells }) {
    for (const { name, choices } of this.#columns) {
      for (const label of new Set([...boxes.map((box) => box.label), ...(cells[name] ?? [])])) {
        if (label && !choices.includes(label)) choices.push(label);
      }
    }
  }

  /** @param {Editor | undefined} editor */
  draw(editor) {
    this.#editor = editor;
    this.#listed = this.#matches();
    const rows = this.#listed.flatMap((choice, position) => {
      const { column, name, isNew } = choice;
      const key = position < 9 ? [element("kbd", {}, `${position + 1}`)] : [];
      const button = element("button", {}, ...key, isNew ? `Add the class “${name}”` : name);
      button.ariaPressed = `${this.#isChosen(choice)}`;
      button.addEventListener("click", (event) => event.detail < 2 && this.pick(position));
      const startsColumn =
        this.#columns.length > 1 && this.#listed[position - 1]?.column !== column;
      return startsColumn ? [element("b", {}, column), button] : [button];
    });
    byId("class-list").replaceChildren(...rows);
  }

  /** Return the classes that hold the search text, with an exact match or a beginning first. */
  #matches() {
    const typed = this.search.value.trim();
    const text = typed.toLowerCase();
    /** @type {(choice: Choice) => number} */
    const closeness = ({ name }) =>
      Number(name.toLowerCase().startsWith(text)) + Number(name.toLowerCase() === text);
    /** @type {Choice[]} */
    const matches = this.#columns.flatMap(({ name: column, choices }) =>
      choices
        .filter((name) => name.toLowerCase().includes(text))
        .map((name) => ({ column, name }))
        .sort((first, second) => closeness(second) - closeness(first))
        .slice(0, MAX_LISTED),
    );
    matches.sort((first, second) => closeness(second) - closeness(first));
    // A mask's classes are fixed by the values in its files.
    if (typed && config.task !== "masks" && !matches.some(({ name }) => name === typed)) {
      matches.push(
        ...this.#columns.map(({ name }) => ({ column: name, name: typed, isNew: true })),
      );
    }
    return matches;
  }

  /** @param {Choice} choice */
  #isChosen({ column, name }) {
    if (!this.#editor) return false;
    const { draft, box, current } = this.#editor;
    if (config.task === "classes") return !!draft.cells[column]?.includes(name);
    return name === (box?.label ?? draft.proposedLabels[current] ?? Editor.lastClass);
  }
}
