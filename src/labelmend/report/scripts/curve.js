// Chart the errors that are expected to remain after each rank, with a slider to read them off.
import { byId, counted } from "./dom.js";

export function startCurve() {
  const slider = byId("reviewed", HTMLInputElement);
  if (!slider) return;
  /** @type {[rank: number, errors: number][]} */
  const curve = JSON.parse(slider.dataset.curve ?? "");
  // The chart is 500 by 90 units, with a margin for the width of its line.
  const chartX = (/** @type {number} */ index) => (500 * index) / (curve.length - 1);
  const chartY = (/** @type {number} */ errors) => 89 - (87 * errors) / (curve[0][1] || 1);

  function showSliderValue() {
    const [rank, errors] = curve[slider.valueAsNumber];
    byId("rank").textContent = counted(rank, "image");
    byId("remaining").textContent = errors.toFixed(1);
    for (const end of ["x1", "x2"]) {
      document.querySelector("#curve line")?.setAttribute(end, `${chartX(slider.valueAsNumber)}`);
    }
  }

  const points = curve.map(([, errors], index) => `${chartX(index)},${chartY(errors)}`);
  document.querySelector("#curve path")?.setAttribute("d", `M0,90 L${points.join(" ")} V90 Z`);
  slider.valueAsNumber = curve.findIndex(([rank]) => rank >= Number(slider.dataset.stop));
  slider.addEventListener("input", showSliderValue);
  showSliderValue();
}
