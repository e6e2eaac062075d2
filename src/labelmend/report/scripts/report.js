// The single-file report of an audit or a mend. It reviews the cards that its filters show.
import { connect } from "./controls.js";
import { startCurve } from "./curve.js";
import { byId, counted, queryAll } from "./dom.js";
import { matchesFilters, startFilters } from "./filters.js";
import { KeptDecisions } from "./kept_decisions.js";
import { Reviewer } from "./reviewer.js";

/** @type {Item[]} The images in the order of the review. Their cards hold the rest of each. */
const items = JSON.parse(byId("items").textContent ?? "");
const cardsByRow = Map.groupBy(queryAll("article"), (card) => Number(card.dataset.row));
const kept = new KeptDecisions();
const fileText = byId("decisions", HTMLTextAreaElement);

/** @type {(row: number) => Item} */
function itemAt(row) {
  const cards = cardsByRow.get(row) ?? [];
  /** @type {(selector: string) => HTMLElement[]} */
  const within = (selector) => cards.flatMap((card) => queryAll(selector, card));
  const urlOf = (/** @type {HTMLElement} */ picture) => picture.getAttribute("src") ?? "";
  /** @type {Snapshot[]} */
  const proposals = within("[data-snapshot]")
    .map((finding) => JSON.parse(finding.dataset.snapshot ?? ""))
    .sort((a, b) => Number(matchesFilters(b.finding)) - Number(matchesFilters(a.finding)));
  const layers = within("[data-layer]").map((layer) => [layer.dataset.layer, urlOf(layer)]);
  const [{ style }] = within(".layers, img");
  const url = style.getPropertyValue("--image").slice(4, -1) || urlOf(within("img")[0]);
  return {
    ...items[row],
    ...kept.about(items[row]),
    proposals,
    url,
    layers: Object.fromEntries(layers),
  };
}

/** Mark the cards that have a decision, and return the progress in sentences. */
function markCards() {
  let decided = 0;
  for (const [row, cards] of cardsByRow) {
    const { decisions, fix_decisions } = kept.about(items[row]);
    const mark = decisions.at(-1)?.decision ?? (fix_decisions.length ? "partly reviewed" : "");
    for (const card of cards) card.dataset.decision = mark;
    decided += Number(decisions.length > 0);
  }
  const short = `${decided} of ${items.length} reviewed`;
  byId("decided-count").textContent = short;
  const where = kept.isKept
    ? "This browser keeps your decisions. Save them to apply them or to pass them on."
    : "This page cannot keep your decisions. Save them before you close or reload it.";
  return [short, where];
}

/** @type {(removed: ImageDecision[], added: ImageDecision[]) => Promise<void>} */
async function store(removed, added) {
  kept.replace(removed, added);
  byId("file-text").hidden = true;
}

const reportReviewer = new Reviewer({
  async next({ holding, skipped }) {
    const start = (holding[0] ?? -1) + 1;
    const rows = [...items.keys()].map((offset) => (start + offset) % items.length);
    const row = rows.find(
      (one) =>
        ![...holding, ...skipped].includes(one) &&
        cardsByRow.get(one)?.some((card) => !card.hidden) &&
        !kept.about(items[one]).decisions.length,
    );
    return row === undefined ? null : itemAt(row);
  },
  save: (decision) => store([decision], [decision]),
  withdraw: (decision) => store([decision], []),
  progress: async () => markCards(),
});

/** @param {number} [row] */
function openReview(row) {
  kept.refresh();
  if (!reportReviewer.dialog.open) reportReviewer.dialog.showModal();
  return reportReviewer.start(row === undefined ? undefined : itemAt(row));
}

function download() {
  kept.refresh();
  byId("failure").textContent = kept.all.length ? "" : "There is no decision to save yet.";
  if (!kept.all.length) return;
  fileText.value = kept.text();
  byId("file-text").hidden = false;
  byId("file-text").scrollIntoView({ block: "nearest" });
  const link = byId("download", HTMLAnchorElement);
  link.href = URL.createObjectURL(new Blob([fileText.value], { type: "application/json" }));
  // A sandboxed frame, such as Kubeflow's, allows no download. There the text is copied.
  if (window.parent === window) link.click();
  else fileText.select();
  kept.isAtRisk = false;
}

const fileField = byId("load-file", HTMLInputElement);
fileField.addEventListener("change", () => {
  const files = [...(fileField.files ?? [])];
  fileField.value = "";
  reportReviewer.run(async () => {
    let count = 0;
    for (const file of files) count += kept.load(await file.text());
    byId("loaded").textContent = `Loaded ${counted(count, "decision")}.`;
    await openReview();
  });
});
connect(reportReviewer, {
  download,
  close: () => reportReviewer.dialog.close(),
  loadFile: () => fileField.click(),
});
byId("start-review").addEventListener("click", () => reportReviewer.run(openReview));
for (const [row, cards] of cardsByRow) {
  for (const picture of cards.flatMap((card) => queryAll(".picture", card))) {
    picture.addEventListener("click", () => reportReviewer.run(() => openReview(row)));
  }
}
document.addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
  const isTyped = event.target instanceof HTMLSelectElement || reportReviewer.dialog.open;
  if (event.key === "v" && isPlain && !isTyped) reportReviewer.run(openReview);
});
// In Kubeflow's frame, a link to a fragment would load the page around the frame.
byId("to-review")?.addEventListener("click", (event) => {
  event.preventDefault();
  byId("review").scrollIntoView();
});
addEventListener("beforeunload", (event) => kept.isAtRisk && event.preventDefault());
startFilters();
startCurve();
markCards();
