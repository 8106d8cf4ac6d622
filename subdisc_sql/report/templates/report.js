"use strict";

const ROWS_AT_FIRST = 25;
const ROWS_IN_PRINT = 200;
const collator = new Intl.Collator(undefined, { numeric: true });

// A rule's folded SQL and remarks are not part of its text.
const textOf = (cell) => (cell.querySelector("summary") ?? cell).textContent.trim();

function sortKey(cell) {
  return "order" in cell.dataset ? Number(cell.dataset.order) : textOf(cell);
}

function compare(first, second, direction) {
  if (first === "" || second === "") return (first === "") - (second === ""); // blanks go last
  const areNumbers = typeof first === "number" && typeof second === "number";
  return direction * (areNumbers ? first - second : collator.compare(first, second));
}

function setUpTable(block) {
  const [body, filter, count, more] = ["tbody", "input", "output", ".more"].map((selector) =>
    block.querySelector(selector),
  );
  const headings = [...block.querySelectorAll("th")];
  const rows = [...body.rows].map((element) => ({
    element,
    words: [...element.querySelectorAll(".rule, .text, td.verdict")].map(textOf).join(" ").toLowerCase(),
  }));
  let ordered = rows;
  let limit = filter ? ROWS_AT_FIRST : Infinity;

  function show() {
    const wanted = filter ? filter.value.toLowerCase().split(/\s+/) : [];
    const matching = ordered.filter((row) => wanted.every((word) => row.words.includes(word)));
    const shown = matching.slice(0, limit);
    body.replaceChildren(...shown.map((row) => row.element));
    more.hidden = shown.length === matching.length;
    more.textContent = `Show all ${matching.length.toLocaleString("en")}`;
    if (count) {
      const [part, all] = [shown, rows].map((each) => each.length.toLocaleString("en"));
      count.value = part === all ? "" : `Showing ${part} of ${all}`;
    }
  }

  function sortBy(heading) {
    const usual = heading.matches(".number") ? "descending" : "ascending";
    const opposite = { ascending: "descending", descending: "ascending" };
    const order = opposite[heading.getAttribute("aria-sort")] ?? usual;
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", order);
    ordered = rows
      .map((row) => ({ row, key: sortKey(row.element.cells[heading.cellIndex]) }))
      .sort((first, second) => compare(first.key, second.key, order === "ascending" ? 1 : -1))
      .map(({ row }) => row);
    show();
  }

  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => sortBy(heading));
  }
  filter?.addEventListener("input", show);
  more.addEventListener("click", () => {
    limit = Infinity;
    show();
  });
  addEventListener("beforeprint", () => {
    limit = Math.max(limit, ROWS_IN_PRINT);
    show();
  });
  show();
  block.dataset.live = "";
}

async function copySql(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // the browser keeps its clipboard to itself
  }
  setTimeout(() => (button.textContent = "Copy SQL"), 2000);
}

async function drawChart(figure) {
  const spec = JSON.parse(figure.querySelector("script").textContent);
  const fitted = { ...spec, width: "container", autosize: { type: "fit-x", contains: "padding" } };
  // With `ast`, Vega interprets its expressions, so the page need not allow eval.
  const options = { actions: false, renderer: "svg", ast: true };
  const { view } = await vegaEmbed(figure.querySelector(".chart"), fitted, options);
  for (const button of figure.querySelectorAll("[data-save]")) {
    button.addEventListener("click", async () => {
      const format = button.dataset.save;
      const link = document.createElement("a");
      link.href = await view.toImageURL(format, format === "png" ? 2 : 1);
      link.download = `${figure.dataset.name}.${format}`;
      link.click();
    });
  }
}

document.querySelectorAll(".table").forEach(setUpTable);
document.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copySql(target));
Promise.all([...document.querySelectorAll("figure")].map(drawChart)).finally(() => {
  document.body.dataset.ready = "";
});
