// Show only the images that have a finding of the chosen kind and class.
// The page's scripts are joined into one, and this one comes first.
"use strict";
const byId = (id) => document.getElementById(id);

function applyFilters() {
  const kind = byId("kind").value;
  const className = byId("class").value;
  const matches = ({ dataset: finding }) =>
    (!kind || finding.kind === kind) &&
    (!className || [finding.given, finding.proposed].includes(className));
  const cards = [...document.querySelectorAll("article")];
  for (const card of cards) {
    card.hidden = ![...card.querySelectorAll("li")].some(matches);
  }
  for (const gallery of document.querySelectorAll(".gallery")) {
    gallery.hidden = !gallery.querySelector("article:not([hidden])");
  }
  byId("visible-count").textContent = `${cards.filter((card) => !card.hidden).length} images`;
}

byId("kind").addEventListener("change", applyFilters);
byId("class").addEventListener("change", applyFilters);
applyFilters();
