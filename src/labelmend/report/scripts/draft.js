// An image's labels while they are edited, and the decision that they become.
import { config } from "./dom.js";
import { isSameBox } from "./geometry.js";

/**
 * Return the labels as given, with every proposal still open.
 * @param {Item} item
 * @returns {Draft}
 */
export function freshDraft(item) {
  return {
    boxes: (item.given.boxes ?? []).map((box, origin) => ({ ...box, origin })),
    cells: structuredClone(item.given.cells ?? {}),
    verdicts: item.proposals.map(() => "open"),
    proposedLabels: item.proposals.map(({ finding }) => finding.proposed_label ?? ""),
    edited: false,
  };
}

/**
 * Return the labels as a decision has left them, or as any decisions about single fixes have.
 * @param {Item} item
 * @param {ImageDecision | undefined} decision
 */
export function draftOf(item, decision) {
  const draft = freshDraft(item);
  if (!decision) {
    for (const { finding, decision: verdict } of item.fix_decisions ?? []) {
      const index = item.proposals.findIndex((proposal) => isSameFix(proposal.finding, finding));
      if (index >= 0 && verdict === "accept") accept(draft, item, index);
      if (index >= 0 && verdict === "reject") draft.verdicts[index] = "reject";
    }
    return draft;
  }
  if (decision.labels) {
    draft.cells = structuredClone(decision.labels.cells ?? {});
    draft.boxes = (decision.labels.boxes ?? []).map((box) => ({
      ...box,
      origin: originOf(item, box.label, box.xyxy),
    }));
  }
  draft.verdicts = item.proposals.map(({ finding }, index) => {
    const fix = decision.fixes?.find((one) => isSamePart(one.finding, finding));
    if (fix) draft.proposedLabels[index] = fix.finding.proposed_label ?? "";
    return fix || (decision.labels && hasEffect(draft, finding)) ? "accept" : "reject";
  });
  return draft;
}

/** @type {(first: Finding, second: Finding) => boolean} */
const isSamePart = (first, second) =>
  first.region === second.region && first.given_label === second.given_label;

/** @type {(first: Finding, second: Finding) => boolean} */
function isSameFix(first, second) {
  /** @type {(finding: Finding) => string} */
  const effect = ({ head, given_label, given_xyxy, proposed_label, proposed_xyxy }) =>
    JSON.stringify([head, given_label, given_xyxy, proposed_label, proposed_xyxy]);
  return effect(first) === effect(second);
}

/** @type {(item: Item, label: string | undefined, xyxy: Xyxy | undefined) => number} */
const originOf = (item, label, xyxy) =>
  (item.given.boxes ?? []).findIndex((box) => box.label === label && isSameBox(box.xyxy, xyxy));

/**
 * Return whether the labels are as a finding proposes.
 * @param {Draft} draft
 * @param {Finding} finding
 */
function hasEffect(draft, finding) {
  if (finding.head) {
    const { column, tag } = config.heads[finding.head];
    const names = draft.cells[column] ?? [];
    const label = finding.proposed_label ?? "";
    return tag ? names.includes(tag) === (label === tag) : names.includes(label);
  }
  if (!finding.proposed_xyxy) {
    return !draft.boxes.some((box) => isSameBox(box.xyxy, finding.given_xyxy));
  }
  return draft.boxes.some(
    (box) =>
      box.label === finding.proposed_label &&
      isSameBox(box.xyxy, finding.proposed_xyxy) &&
      (!finding.proposed_outline || !!box.outline),
  );
}

/**
 * Return the position among the draft's boxes of the given box that a finding is about, or -1.
 * @param {Draft} draft
 * @param {Item} item
 * @param {Finding} finding
 */
export function suspectOf(draft, item, finding) {
  return draft.boxes.findLastIndex(({ origin }) => {
    const given = item.given.boxes?.[origin];
    return (
      given?.label === finding.given_label && !!given && isSameBox(given.xyxy, finding.given_xyxy)
    );
  });
}

/**
 * Reject the open proposals about a box, since it has been changed in another way.
 * @param {Draft} draft
 * @param {Item} item
 * @param {number} position
 */
export function closeProposalsAbout(draft, item, position) {
  item.proposals.forEach(({ finding }, index) => {
    if (draft.verdicts[index] === "open" && suspectOf(draft, item, finding) === position) {
      draft.verdicts[index] = "reject";
    }
  });
}

/**
 * Make a proposed fix, and return the position of the box that it leaves, or -1.
 * @param {Draft} draft
 * @param {Item} item
 * @param {number} index
 */
export function accept(draft, item, index) {
  const { finding } = item.proposals[index];
  const label = draft.proposedLabels[index];
  draft.verdicts[index] = "accept";
  if (finding.head) {
    const { column, tag } = config.heads[finding.head];
    setLabel(draft, column, tag || label, !tag || label === tag);
  }
  if (config.task !== "boxes") return -1;
  const position = suspectOf(draft, item, finding);
  let origin = -1;
  if (position >= 0) {
    closeProposalsAbout(draft, item, position);
    [{ origin }] = draft.boxes.splice(position, 1);
  }
  if (!finding.proposed_xyxy) return -1;
  const { proposed_xyxy: xyxy, proposed_outline: outline } = finding;
  return draft.boxes.push({ label, xyxy, outline, origin }) - 1;
}

/**
 * Set the class in a column, or add or remove one of its tags.
 * @param {Draft} draft
 * @param {string} column
 * @param {string} name
 * @param {boolean} isPresent
 */
export function setLabel(draft, column, name, isPresent) {
  const head = Object.values(config.heads).find((one) => one.column === column);
  if (!head?.tag || name === head.nothing) {
    draft.cells[column] = [name];
    return;
  }
  const tags = (draft.cells[column] ?? []).filter((tag) => tag !== name && tag !== head.nothing);
  if (isPresent) tags.push(name);
  draft.cells[column] = tags.length || !head.nothing ? tags : [head.nothing];
}

/**
 * Return what a draft would change: its labels if they differ, and its accepted parts of a mask.
 * @param {Draft} draft
 * @param {Item} item
 * @returns {Pick<ImageDecision, "labels" | "fixes">}
 */
export function changesOf(draft, item) {
  if (config.task === "masks") {
    const fixes = item.proposals
      .map((snapshot, index) => withLabel(snapshot, draft.proposedLabels[index]))
      .filter((_, index) => draft.verdicts[index] === "accept");
    return fixes.length ? { fixes } : {};
  }
  const labels = {
    boxes: draft.boxes.map(({ label, xyxy, outline }) => ({ label, xyxy, outline })),
    cells: structuredClone(draft.cells),
  };
  const isFirstLabel = config.task === "boxes" && !item.labelled;
  return isFirstLabel || canonical(labels) !== canonical(item.given) ? { labels } : {};
}

/** @type {(snapshot: Snapshot, label: string) => Snapshot} */
function withLabel(snapshot, label) {
  if (label === (snapshot.finding.proposed_label ?? "")) return snapshot;
  const detail = `changed a region to ${label}`;
  return { ...snapshot, finding: { ...snapshot.finding, proposed_label: label, detail } };
}

/**
 * Return a text that is the same for equal labels, in whatever order they are listed.
 * @param {LabelState} state
 */
export function canonical({ boxes = [], cells = {}, mask = "" }) {
  const parts = [
    ...boxes.map(({ label, xyxy, outline = [] }) => [label, ...xyxy, ...outline]),
    ...Object.entries(cells).flatMap(([column, names]) => names.map((name) => [column, name])),
  ];
  return [mask, ...parts.map((part) => JSON.stringify(part)).sort()].join("\n");
}

/**
 * Return whether a draft says anything. An unlabelled image needs a class first.
 * @param {Draft} draft
 * @param {Item} item
 */
export function isAnswer(draft, item) {
  return config.task !== "classes" || item.labelled || "labels" in changesOf(draft, item);
}
