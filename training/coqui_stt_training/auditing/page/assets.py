"""The page's style and its one script."""

STYLE = """
:root { color-scheme: light dark; --ink: #1c2330; --faint: #5d6778; --rule: #dde1e8;
  --paper: #fff; --band: #f4f6f9; --bar: #3b73c4; --error: #b3261e; --warning: #8a5a00;
  --good: #1c7a3e; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ef; --faint: #9aa4b5; --rule: #343b48;
  --paper: #151922; --band: #1e2430; --bar: #6b9fe8; --error: #ff8a80; --warning: #f0bd5b;
  --good: #6fd391; } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 78rem; margin: 2rem auto; padding: 0 1.25rem; }
h1 { font-size: 1.6rem; margin: 0; }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .5rem; }
p { margin: .3rem 0; }
.faint, figcaption { color: var(--faint); font-size: .88rem; }
.error { color: var(--error); } .warning { color: var(--warning); } .good { color: var(--good); }
td.error, td.warning { font-weight: 600; }
.scroll { overflow-x: auto; } .tall { max-height: 26rem; overflow-y: auto; }
table { border-collapse: collapse; width: 100%; font-size: .9rem; }
th, td { text-align: left; vertical-align: top; padding: .35rem .6rem;
  border-bottom: 1px solid var(--rule); }
td.text { overflow-wrap: anywhere; min-width: 9rem; white-space: pre-line; }
th { background: var(--band); position: sticky; top: 0; white-space: nowrap; }
th button { all: unset; cursor: pointer; }
th button:focus-visible { outline: 2px solid var(--bar); }
th button::after { content: " \\2195"; color: var(--faint); }
th[aria-sort=ascending] button::after { content: " \\2191"; }
th[aria-sort=descending] button::after { content: " \\2193"; }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.charts { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(19rem, 1fr)); }
figure { margin: 0; }
svg { width: 100%; } svg rect { fill: var(--bar); } svg line { stroke: var(--rule); }
svg text { fill: var(--faint); font-size: 11px; }
audio { height: 2rem; width: 14rem; display: block; }
h3 { font-size: 1rem; margin: 1.4rem 0 .4rem; }
.pair { display: inline-flex; flex-direction: column; vertical-align: top; text-align: center;
  padding: 0 .2rem; margin: .1rem 0; border-radius: 3px; }
.pair del, .pair ins { text-decoration: none; min-height: 1.45em; }
.pair del { color: var(--good); } .pair ins { color: var(--error); font-weight: 600; }
.pair:has(del) { background: var(--band); outline: 1px solid var(--rule); }
td.difference { width: 55%; } .narrow { max-width: 44rem; }
"""

SCRIPT = """
const collator = new Intl.Collator(undefined, { numeric: true });
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const header = button.parentElement;
    const body = header.closest("table").tBodies[0];
    const ascending = header.getAttribute("aria-sort") !== "ascending";
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      if (header.classList.contains("number")) return a.dataset.value - b.dataset.value;
      return collator.compare(a.textContent, b.textContent);
    };
    body.append(...[...body.rows].sort((a, b) => (ascending ? 1 : -1) * compare(a, b)));
  });
}
"""
