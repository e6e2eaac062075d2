const dialog = byId("reviewing");
const decided = new Map();
let queue = [];
let turn = 0;

const saved = () =>
  JSON.stringify({
    format_version: Number(dialog.dataset.version),
    decisions: [...decided].map(([item, decision]) => ({ decision, ...JSON.parse(item.dataset.subject) })),
  });

function zoom(closer) {
  const { given_xyxy: given, proposed_xyxy: proposed } = JSON.parse(queue[turn].dataset.subject).finding;
  const boxes = [given, proposed].filter(Boolean);
  const edge = (pick, index, whole) => (boxes.length ? pick(...boxes.map((box) => box[index])) : whole);
  const [x1, y1, x2, y2] = [edge(Math.min, 0, 0), edge(Math.min, 1, 0), edge(Math.max, 2, 1), edge(Math.max, 3, 1)];
  const scale = Math.max(2, Math.min(8, 0.6 / Math.max(x2 - x1, y2 - y1)));
  const shift = `${50 - 50 * (x1 + x2)}%, ${50 - 50 * (y1 + y2)}%`;
  dialog.classList.toggle("zoomed", closer);
  for (const picture of dialog.querySelectorAll(".picture")) {
    picture.style.transform = closer ? `scale(${scale}) translate(${shift})` : "";
  }
}

function show(step) {
  turn = Math.max(0, Math.min(queue.length - 1, turn + step));
  const item = queue[turn];
  const card = item.closest("article");
  const copy = document.createElement("div");
  copy.append(...card.cloneNode(true).children);
  const position = [...card.querySelectorAll("li")].indexOf(item);
  copy.querySelectorAll("li").forEach((other, index) => (other.hidden = index !== position));
  for (const box of copy.querySelectorAll(".box[data-finding]")) {
    box.hidden = Number(box.dataset.finding) !== position;
  }
  byId("shown-card").replaceChildren(copy);
  const { finding } = JSON.parse(item.dataset.subject);
  byId("question").textContent = `${turn + 1} of ${queue.length}: ${finding.detail}`;
  byId("tally").textContent = byId("decided").textContent = `${decided.size} decided`;
  zoom(dialog.classList.contains("zoomed"));
}

function decide(decision) {
  const item = queue[turn];
  decision ? decided.set(item, decision) : decided.delete(item);
  item.dataset.decision = decision;
  byId("saving").hidden = true;
  show(1);
}

function save() {
  const text = byId("decisions");
  text.value = saved();
  byId("saving").hidden = false;
  byId("download").href = `data:application/json,${encodeURIComponent(text.value)}`;
  text.select();
  // A sandboxed frame, as Kubeflow's, allows no download.
  if (window.parent === window) byId("download").click();
}

function begin(from) {
  queue = [...document.querySelectorAll("article:not([hidden]) li[data-subject]")];
  if (!queue.length) return;
  turn = Math.max(0, queue.findIndex((item) => (from ? from.contains(item) : !decided.has(item))));
  dialog.showModal();
  show(0);
}

const actions = {
  a: () => decide("accept"),
  r: () => decide("reject"),
  s: () => decide(""),
  z: () => zoom(!dialog.classList.contains("zoomed")),
  d: save,
  ArrowLeft: () => show(-1),
  ArrowRight: () => show(1),
  Escape: () => dialog.close(),
};
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const action = dialog.open ? actions[event.key] : event.key === "v" && (() => begin());
  if (action) {
    event.preventDefault();
    action();
  }
});
for (const button of dialog.querySelectorAll("button")) {
  button.addEventListener("click", actions[button.value]);
}
for (const card of document.querySelectorAll("article:has(li[data-subject])")) {
  card.addEventListener("dblclick", () => begin(card));
}
byId("begin").addEventListener("click", () => begin());
window.addEventListener("beforeunload", (event) => decided.size && byId("saving").hidden && event.preventDefault());
