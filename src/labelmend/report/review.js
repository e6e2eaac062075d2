// The dialog in which a reviewer accepts or rejects each fix, and saves decisions.json.
// A finding is an <li> of a card. Its data-snapshot holds what the file needs to know of it.
const dialog = byId("review-dialog");
const decisions = new Map(); // from a finding's <li> to "accept" or "reject"
let queue = [];
let position = 0;

const snapshotOf = (item) => JSON.parse(item.dataset.snapshot);
const isZoomed = () => dialog.classList.contains("zoomed");

// Return the rectangle around a finding's boxes, in fractions of the image.
function boundsOf(finding) {
  const boxes = [finding.given_xyxy, finding.proposed_xyxy].filter(Boolean);
  if (!boxes.length) return [0, 0, 1, 1];
  const edges = (index) => boxes.map((box) => box[index]);
  return [Math.min(...edges(0)), Math.min(...edges(1)), Math.max(...edges(2)), Math.max(...edges(3))];
}

function setZoom(zoomed) {
  const [x1, y1, x2, y2] = boundsOf(snapshotOf(queue[position]).finding);
  const scale = Math.max(2, Math.min(8, 0.6 / Math.max(x2 - x1, y2 - y1)));
  const toCentre = `${50 - 50 * (x1 + x2)}%, ${50 - 50 * (y1 + y2)}%`;
  dialog.classList.toggle("zoomed", zoomed);
  for (const picture of dialog.querySelectorAll(".picture")) {
    picture.style.transform = zoomed ? `scale(${scale}) translate(${toCentre})` : "";
  }
}

// Return a copy of a finding's card in which the card's other findings are hidden.
function cardWithOnly(item) {
  const card = item.closest("article");
  const findingIndex = [...card.querySelectorAll("li")].indexOf(item);
  const copy = document.createElement("div");
  copy.append(...card.cloneNode(true).children);
  copy.querySelectorAll("li").forEach((other, index) => (other.hidden = index !== findingIndex));
  for (const box of copy.querySelectorAll(".box[data-finding]")) {
    box.hidden = Number(box.dataset.finding) !== findingIndex;
  }
  return copy;
}

function goTo(newPosition) {
  position = Math.max(0, Math.min(queue.length - 1, newPosition));
  const item = queue[position];
  const { detail } = snapshotOf(item).finding;
  byId("current-card").replaceChildren(cardWithOnly(item));
  byId("question").textContent = `${position + 1} of ${queue.length}: ${detail}`;
  for (const count of document.querySelectorAll(".decided-count")) {
    count.textContent = `${decisions.size} decided`;
  }
  setZoom(isZoomed());
}

// Record a decision about the current finding, and go to the next. An empty one clears it.
function decide(decision) {
  const item = queue[position];
  if (decision) {
    decisions.set(item, decision);
  } else {
    decisions.delete(item);
  }
  item.dataset.decision = decision;
  byId("save-panel").hidden = true;
  goTo(position + 1);
}

function saveDecisions() {
  const textArea = byId("decisions");
  textArea.value = JSON.stringify({
    format_version: Number(dialog.dataset.version),
    decisions: [...decisions].map(([item, decision]) => ({ decision, ...snapshotOf(item) })),
  });
  byId("save-panel").hidden = false;
  byId("download").href = `data:application/json,${encodeURIComponent(textArea.value)}`;
  textArea.select();
  // A sandboxed frame, such as Kubeflow's, allows no download.
  if (window.parent === window) byId("download").click();
}

// Review the cards that the filters show, from `firstCard` or else the first undecided finding.
function startReview(firstCard) {
  queue = [...document.querySelectorAll("article:not([hidden]) li[data-snapshot]")];
  if (!queue.length) return;
  dialog.showModal();
  goTo(queue.findIndex((item) => (firstCard ? firstCard.contains(item) : !decisions.has(item))));
}

// Each button of the dialog has one of these keys as its value.
const dialogActions = {
  a: () => decide("accept"),
  r: () => decide("reject"),
  s: () => decide(""),
  z: () => setZoom(!isZoomed()),
  d: saveDecisions,
  ArrowLeft: () => goTo(position - 1),
  ArrowRight: () => goTo(position + 1),
  Escape: () => dialog.close(),
};
const pageActions = { v: () => startReview() };

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const action = (dialog.open ? dialogActions : pageActions)[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
for (const button of dialog.querySelectorAll("button")) {
  button.addEventListener("click", dialogActions[button.value]);
}
for (const card of document.querySelectorAll("article:has(li[data-snapshot])")) {
  card.addEventListener("dblclick", () => startReview(card));
}
byId("start-review").addEventListener("click", () => startReview());
window.addEventListener("beforeunload", (event) => {
  const hasUnsavedDecisions = decisions.size > 0 && byId("save-panel").hidden;
  if (hasUnsavedDecisions) event.preventDefault();
});
