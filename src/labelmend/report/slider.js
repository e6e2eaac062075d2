const slider = byId("reviewed");
const curve = JSON.parse(slider.dataset.curve);
const x = (index) => (500 * index) / (curve.length - 1);

function slide() {
  const [rank, remaining] = curve[slider.value];
  byId("rank").textContent = rank;
  byId("remaining").textContent = remaining.toFixed(1);
  for (const end of ["x1", "x2"]) {
    document.querySelector("#curve line").setAttribute(end, x(slider.value));
  }
}

const points = curve.map(([, left], index) => `${x(index)},${89 - (87 * left) / (curve[0][1] || 1)}`);
document.querySelector("#curve path").setAttribute("d", `M0,90 L${points.join(" ")} V90 Z`);
slider.value = curve.findIndex(([rank]) => rank >= slider.dataset.stop);
slider.addEventListener("input", slide);
slide();
