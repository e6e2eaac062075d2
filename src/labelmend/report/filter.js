"use strict";
const byId = (id) => document.getElementById(id);

function filter() {
  const kind = byId("kind").value;
  const name = byId("class").value;
  const fits = ({ dataset }) =>
    (!kind || dataset.kind === kind) && (!name || [dataset.given, dataset.proposed].includes(name));
  const cards = [...document.querySelectorAll("article")];
  for (const card of cards) {
    card.hidden = ![...card.querySelectorAll("li")].some(fits);
  }
  for (const gallery of document.querySelectorAll(".gallery")) {
    gallery.hidden = !gallery.querySelector("article:not([hidden])");
  }
  byId("shown").textContent = `${cards.filter((card) => !card.hidden).length} images`;
}

byId("kind").addEventListener("change", filter);
byId("class").addEventListener("change", filter);
filter();
