"use strict";

const ROWS_AT_FIRST = 25;
const ROWS_IN_PRINT = 200;
const collator = new Intl.Collator(undefined, { numeric: true });

const textOf = (element) => element.textContent.trim();

function sortKey(cell) {
  return "order" in cell.dataset ? Number(cell.dataset.order) : textOf(cell);
}

function compare(first, second, direction) {
  if (first === "" || second === "") return (first === "") - (second === ""); // blanks go last
  const areNumbers = typeof first === "number" && typeof second === "number";
  return direction * (areNumbers ? first - second : collator.compare(first, second));
}

// Text as its words and operators, each between spaces, so that "day=3" reads as " day = 3 ".
// Quotes are dropped, so that it finds day = '3' too.
function spaced(text) {
  const bare = text.toLowerCase().replace(/['"]/g, "");
  return ` ${(bare.match(/[<>!]=|[<>=(),]|(?:[^\s<>=(),!]|!(?!=))+/g) ?? []).join(" ")} `;
}

// Each phrase between ANDs must stand within one condition or cell. With an operator it must match
// whole words, so that "day = 3" finds neither "day = 30" nor "weekday = 3". Without one, a phrase
// that no row has is taken word by word, so that "north phone" finds both, and "call plan" call_plan.
// A heading counts only if no row has the text itself, so that "2024-06" finds that month and not
// every month of a rule that names the date.
function matching(rows, query) {
  return query.split(/\s+and(?:\s+|$)/i).map(spaced).reduce((left, phrase) => {
    const holding = (text) => {
      const having = (part) => left.filter((row) => row[part].some((each) => each.includes(text)));
      const own = having("phrases");
      return own.length ? own : having("context");
    };
    if (!/[<>=]/.test(phrase)) {
      // Whole words come first, so that "week 1" does not find week 10.
      const whole = [/\d $/.test(phrase) ? holding(phrase) : [], holding(phrase.trim())].find((each) => each.length) ?? [];
      const words = phrase.trim().split(" ").map(holding);
      return whole.length ? whole : left.filter((row) => words.every((each) => each.includes(row)));
    }
    const exact = holding(phrase);
    const mayBeHalfTyped = !exact.length && !/\d $/.test(phrase);
    return mayBeHalfTyped ? holding(phrase.trimEnd()) : exact;
  }, rows);
}

function setUpTable(block) {
  const [table, filter, count, more] = ["table", "input", "output", ".more"].map((selector) =>
    block.querySelector(selector),
  );
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...table.querySelectorAll("tr.record")].map((element) => {
    const [body, next] = [element.parentElement, element.nextElementSibling];
    const texts = [...element.querySelectorAll(".condition, .text, td.verdict")].map(textOf);
    const heading = body.querySelector(".group");
    const ofGroup = element.querySelector(".rule") || !heading ? [] : [textOf(heading)];
    const phrases = [...texts, element.dataset.outcome ?? ""].map(spaced);
    const context = ofGroup.map(spaced);
    return { element, body, phrases, context, elements: next?.matches(".opened") ? [element, next] : [element] };
  });
  const groups = [...table.tBodies].map((body) => ({ body, heading: body.querySelectorAll(".group") }));
  let ordered = rows;
  let limit = filter ? ROWS_AT_FIRST : Infinity;

  // Rows never leave their group, so no order mixes the classes.
  function show() {
    const wanted = filter ? matching(ordered, filter.value) : ordered;
    let shown = 0;
    for (const { body, heading } of groups) {
      const room = shown < 2 * limit ? limit : 0;
      // A flagged row, such as a month in which a rule failed, is never folded away.
      const own = wanted
        .filter((row) => row.body === body)
        .filter((row, at) => at < room || row.element.matches(".flagged"));
      body.replaceChildren(...heading, ...own.flatMap((row) => row.elements));
      body.hidden = !own.length;
      shown += own.length;
    }
    more.hidden = shown === wanted.length;
    more.textContent = `Show all ${wanted.length.toLocaleString("en")}`;
    if (count) {
      const [part, all] = [shown, rows.length].map((each) => each.toLocaleString("en"));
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
    const firstNew = matching(ordered, filter.value).find((row) => !row.element.isConnected).element;
    limit = Infinity;
    show();
    // The button is gone now, so the keyboard carries on from the first new row.
    firstNew.tabIndex = -1;
    firstNew.focus();
  });
  // After Back, a browser may refill the box without an input event.
  addEventListener("pageshow", () => filter?.value && show());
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
  await vegaEmbed(figure.querySelector(".chart"), fitted, options);
  for (const button of figure.querySelectorAll("[data-save]")) {
    button.addEventListener("click", async () => {
      const titled = { ...spec, title: JSON.parse(figure.dataset.title) };
      const { view } = await vegaEmbed(document.createElement("div"), titled, options);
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
