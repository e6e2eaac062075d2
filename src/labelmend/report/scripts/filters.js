// Show only the report's cards that have a finding of the chosen kind, class and metadata.
import { byId, counted, queryAll } from "./dom.js";

const kindChoice = byId("kind", HTMLSelectElement);
const classChoice = byId("class", HTMLSelectElement);
const metadataChoice = byId("metadata", HTMLSelectElement);

/**
 * Return whether a finding is what the filters ask for.
 * @param {Finding} finding
 */
export function matchesFilters({ kind, given_label, proposed_label }) {
  return (
    [kind, ""].includes(kindChoice.value) &&
    [given_label, proposed_label, ""].includes(classChoice.value)
  );
}

function applyFilters() {
  const images = new Set();
  for (const card of queryAll("article")) {
    const kinds = queryAll("li", card).map((finding) => finding.dataset.kind);
    const classes = JSON.parse(card.dataset.classes ?? "[]");
    const rates = (card.dataset.rates ?? "").split(" ");
    card.hidden = !(
      [...kinds, ""].includes(kindChoice.value) &&
      [...classes, ""].includes(classChoice.value) &&
      [...rates, ""].includes(metadataChoice.value)
    );
    if (!card.hidden) images.add(card.dataset.row);
  }
  for (const gallery of queryAll(".gallery")) {
    gallery.hidden = !gallery.querySelector("article:not([hidden])");
  }
  byId("visible-count").textContent = counted(images.size, "image");
}

export function startFilters() {
  for (const choice of [kindChoice, classChoice, metadataChoice]) {
    choice.addEventListener("change", applyFilters);
  }
  // After the Back button, the browser restores the choices only once the page has loaded.
  addEventListener("pageshow", () => setTimeout(applyFilters));
  applyFilters();
}
