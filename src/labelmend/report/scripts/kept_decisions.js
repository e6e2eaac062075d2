// The decisions of a report. They stay in the browser where it allows that, and go to and from files.
import { config, recall, remember } from "./dom.js";
import { canonical } from "./draft.js";

const DECISIONS_KEY = `decisions ${config.dataset_digest}`;

/** @typedef {FixDecision | ImageDecision} Decision */

/**
 * @param {Decision} decision
 * @returns {decision is ImageDecision}
 */
function isAboutImage(decision) {
  return !("finding" in decision);
}

/** @type {(decision: Decision) => string} Of two decisions with one subject, only one is kept. */
function subjectOf(decision) {
  if (isAboutImage(decision)) return JSON.stringify([decision.image, decision.reviewer ?? ""]);
  return JSON.stringify(decision.finding);
}

/** @type {(value: any) => boolean} */
function isDecision(value) {
  if (typeof value?.pixels !== "string") return false;
  if (["accept", "reject"].includes(value.decision))
    return typeof value.finding?.image === "string";
  const isKnown = ["fine", "corrected", "wrong"].includes(value.decision);
  return isKnown && typeof value.image === "string" && !!value.given && !!Date.parse(value.time);
}

export class KeptDecisions {
  /** @type {Decision[]} */
  all = recall(DECISIONS_KEY) ?? [];
  /** Whether the browser holds them all. A sandboxed frame holds none. */
  isKept = remember(DECISIONS_KEY, this.all);
  /** Whether they would be lost if the page were closed. */
  isAtRisk = false;

  /**
   * Return the decisions that are about an image with the labels that it has in this report.
   * @param {Item} item
   */
  about({ image, pixels, given }) {
    const mine = this.all.filter(
      (one) => one.pixels === pixels && (isAboutImage(one) ? one : one.finding).image === image,
    );
    return {
      decisions: mine
        .filter(isAboutImage)
        .filter((one) => canonical(one.given) === canonical(given)),
      fix_decisions: mine.filter((one) => "finding" in one),
    };
  }

  /** Take over what other tabs have stored. */
  refresh() {
    if (this.isKept) this.all = recall(DECISIONS_KEY) ?? this.all;
  }

  /**
   * @param {Decision[]} removed
   * @param {Decision[]} added
   */
  replace(removed, added) {
    this.refresh();
    const subjects = new Set(removed.map(subjectOf));
    this.all = [...this.all.filter((one) => !subjects.has(subjectOf(one))), ...added];
    this.isKept = remember(DECISIONS_KEY, this.all);
    this.isAtRisk = !this.isKept;
  }

  /**
   * Add a file's decisions, and return their number. A later one of the same reviewer stays.
   * @param {string} text
   */
  load(text) {
    let file;
    try {
      file = JSON.parse(text.replace(/^\uFEFF/, ""));
    } catch {
      throw Error("That is not a file of decisions: it is not JSON.");
    }
    if (file?.format_version > config.format_version) {
      throw Error("A later labelmend saved that file; upgrade to open it.");
    }
    if (!Array.isArray(file?.decisions) || !file.decisions.every(isDecision)) {
      throw Error("That is not a file of decisions, or it is damaged.");
    }
    const timeOf = (/** @type {Decision} */ one) => (isAboutImage(one) ? Date.parse(one.time) : 0);
    const times = new Map(this.all.map((one) => [subjectOf(one), timeOf(one)]));
    /** @type {Decision[]} */
    const loaded = file.decisions;
    const newer = loaded.filter((one) => timeOf(one) >= (times.get(subjectOf(one)) ?? 0));
    this.replace(newer, newer);
    return loaded.length;
  }

  /** Return the content of `decisions.json`. */
  text() {
    return JSON.stringify({ format_version: config.format_version, decisions: this.all });
  }
}
