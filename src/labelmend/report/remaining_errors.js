// Chart the errors that are expected to remain after each rank, with a slider to read them off.
const slider = byId("reviewed");
const curve = JSON.parse(slider.dataset.curve); // pairs of a rank and the errors that remain

// The chart is 500 by 90 units, with a margin for the width of its line.
const chartX = (index) => (500 * index) / (curve.length - 1);
const chartY = (errors) => 89 - (87 * errors) / (curve[0][1] || 1);

function showSliderValue() {
  const [rank, errors] = curve[slider.value];
  byId("rank").textContent = rank;
  byId("remaining").textContent = errors.toFixed(1);
  const marker = document.querySelector("#curve line");
  marker.setAttribute("x1", chartX(slider.value));
  marker.setAttribute("x2", chartX(slider.value));
}

const points = curve.map(([, errors], index) => `${chartX(index)},${chartY(errors)}`);
document.querySelector("#curve path").setAttribute("d", `M0,90 L${points.join(" ")} V90 Z`);
slider.value = curve.findIndex(([rank]) => rank >= slider.dataset.stop);
slider.addEventListener("input", showSliderValue);
showSliderValue();
