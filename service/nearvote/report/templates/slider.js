// Redraws the cross-validated confusion matrix, in the format of the `matrix` macro in parts.html.
const card = document.getElementById("slider");
const stops = JSON.parse(card.querySelector("[type='application/json']").textContent);
const slider = card.querySelector("input");

slider.addEventListener("input", () => {
  card.querySelector("output").value = slider.ariaValueText = stops.k[slider.value];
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
