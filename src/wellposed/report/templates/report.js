for (const box of document.querySelectorAll("input[data-table]")) {
  const rows = document.getElementById(box.dataset.table).tBodies[0].rows;
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const row of rows) {
      const texts = [...row.querySelectorAll(".text")].map((cell) => cell.textContent.toLowerCase());
      row.hidden = !texts.some((text) => text.includes(wanted));
    }
  });
}

const collator = new Intl.Collator(undefined, { numeric: true });
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("keydown", (event) => event.key === "Enter" && heading.click());
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // blanks last
      if ("value" in a.dataset) return sign * (a.dataset.value - b.dataset.value);
      return sign * collator.compare(a.textContent, b.textContent);
    };
    for (const row of [...body.rows].sort(compare)) body.append(row);
  });
}
