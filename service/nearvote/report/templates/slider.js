// Redraws the cross-validated confusion matrix, in the format of the `matrix` macro in parts.html, and moves the
// marker on the curve of k, which is that chart's last shapes.
const card = document.getElementById("slider");
const stops = JSON.parse(card.querySelector("[type='application/json']").textContent);
const slider = card.querySelector("input");
const marker = [...document.querySelector("#curve svg").children].slice(-stops.markers[0].length);

slider.addEventListener("input", () => {
  card.querySelector("output").value = stops.k[slider.value];
  stops.markers[slider.value].forEach(([, attributes, text], place) => {
    Object.entries(attributes).forEach(([name, value]) => marker[place].setAttribute(name, value));
    marker[place].textContent = slider.ariaValueText = text;
  });
  stops.counts[slider.value].forEach((counts, actual) => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    const cells = card.querySelector("tbody").rows[actual].querySelectorAll("td");
    counts.forEach((count, predicted) => {
      const cell = cells[predicted];
      cell.style.setProperty("--share", count / total);
      cell.querySelector("b").textContent = count ? `${(100 * (count / total)).toFixed(1)}%` : "·";
      cell.querySelector("small").textContent = count ? count.toLocaleString("en-US") : "";
    });
  });
});
