// Synchronises each plot with its <select>, which the keyboard and the form use.

function findNearestIndex(points, event) {
  const distances = points.map((point) => {
    const box = point.getBoundingClientRect();
    return Math.hypot(box.x + box.width / 2 - event.clientX, box.y + box.height / 2 - event.clientY);
  });
  return distances.indexOf(Math.min(...distances));
}

for (const plot of document.querySelectorAll(".plot")) {
  const [select, output, ring] = ["select", "output", ".ring"].map((selector) => plot.closest("form").querySelector(selector));
  const points = [...plot.querySelectorAll(".point")];
  const showSelection = () => {
    for (const name of ["cx", "cy"]) ring.setAttribute(name, points[select.selectedIndex].getAttribute(name));
    ring.removeAttribute("visibility");
    output.textContent = select.selectedOptions[0].dataset.reading;
  };
  select.addEventListener("input", showSelection);
  plot.addEventListener("click", (event) => {
    select.selectedIndex = findNearestIndex(points, event);
    showSelection();
  });
  showSelection();
}
