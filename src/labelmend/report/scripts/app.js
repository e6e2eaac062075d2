// The page of `labelmend review`. Its server chooses the images and stores the decisions.
import { connect } from "./controls.js";
import { byId } from "./dom.js";
import { Reviewer } from "./reviewer.js";

/**
 * Call the server, and throw an error that says what went wrong.
 * @param {string} path
 * @param {object} [body]
 */
async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw Error(
      "The server does not answer. Start labelmend review again, and repeat the last step.",
    );
  });
  if (!response.ok) throw Error(await response.text());
  return response.json();
}

/** Return a name for this tab that survives a reload, so that it gets its own image back. */
function pageName() {
  const name = sessionStorage.getItem("labelmend page") ?? `${Math.random()}`;
  sessionStorage.setItem("labelmend page", name);
  return name;
}

const kindFilter = byId("kind", HTMLSelectElement);
const classFilter = byId("class", HTMLSelectElement);
const onlyRandom = byId("only-random", HTMLInputElement);
const rankField = byId("go-to-rank", HTMLInputElement);

const appReviewer = new Reviewer({
  next: (wish) =>
    call("next", {
      ...wish,
      page: pageName(),
      kind: kindFilter.value,
      label: classFilter.value,
      random: onlyRandom.checked,
    }),
  save: (decision) => call("save", decision),
  withdraw: ({ image, reviewer }) => call("withdraw", { image, reviewer }),
  progress: () => call("progress"),
});

for (const control of [kindFilter, classFilter, onlyRandom]) {
  control.addEventListener("change", () => {
    // A random check has to be drawn from all images.
    if (control !== onlyRandom) onlyRandom.checked = false;
    if (onlyRandom.checked) kindFilter.value = classFilter.value = "";
    appReviewer.run(() => appReviewer.start());
  });
}
rankField.addEventListener("change", () => {
  const row = rankField.valueAsNumber - 1;
  rankField.value = "";
  if (Number.isInteger(row))
    appReviewer.run(async () => appReviewer.start(await call(`items/${row}`)));
});
connect(appReviewer, { download: () => byId("download").click() });
appReviewer.dialog.show();
appReviewer.run(() => appReviewer.start());
