// Searches and folds the rows. It never turns their text into markup.

const { CSS, Highlight, NodeFilter, Range, document } = globalThis;

const MAX_HIGHLIGHTS = 2000;

const search = document.querySelector("#search");
const problems = document.querySelector("#problems");
const rows = [...document.querySelectorAll("article")];
const folds = [...document.querySelectorAll("details")];
/** What the search has unfolded, to be folded again when it no longer matches. */
let unfolded = [];

function* matchesIn(row, pattern) {
  const texts = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const match of texts.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(texts.currentNode, match.index);
      range.setEnd(texts.currentNode, match.index + match[0].length);
      yield range;
    }
  }
}

function highlight(shown, pattern) {
  const found = new Highlight();
  CSS.highlights.set("found", found);
  for (const row of shown) {
    for (const range of matchesIn(row, pattern)) {
      if (found.add(range).size >= MAX_HIGHLIGHTS) return;
    }
  }
}

function filter() {
  const pattern = new RegExp(search.value.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "gi");
  const matches = (element) => element.textContent.search(pattern) >= 0;
  for (const row of rows) {
    row.hidden = !matches(row) || (problems.checked && row.classList.contains("fine"));
  }
  for (const fold of unfolded) fold.open = false;
  unfolded = search.value ? folds.filter((fold) => !fold.open && matches(fold.lastChild)) : [];
  for (const fold of unfolded) fold.open = true;

  const shown = rows.filter((row) => !row.hidden);
  document.querySelector("#count").textContent = `${shown.length} of ${rows.length} rows`;
  if (Highlight) highlight(search.value ? shown : [], pattern);
}

function setAllOpen(open) {
  unfolded = [];
  for (const fold of folds) fold.open = open;
}

search.addEventListener("input", filter);
problems.addEventListener("change", filter);
document.querySelector("#unfold").addEventListener("click", () => setAllOpen(true));
document.querySelector("#fold").addEventListener("click", () => setAllOpen(false));
filter();
