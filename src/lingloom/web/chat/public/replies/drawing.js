// A reply as elements of the page.

import { t } from "../page.js";
import { hljs, katex } from "../vendor/libraries.js";
import { copy } from "./clipboard.js";
import { toHtml } from "./markdown.js";

// Both libraries can take quadratic time. What is longer is shown plain.
const MAX_FORMULA_CHARS = 10_000;
const MAX_HIGHLIGHTED_CHARS = 20_000;
const MAX_UNBROKEN_CHARS = 10;
const ARC = "\\overset{\\frown}{#1}";
const MACROS = { "\\label": "\\@firstoftwo{}", "\\mbox": "\\text", "\\overarc": ARC, "\\wideparen": ARC };
const COPY = t("Copy code");

const drawnFrom = new WeakMap();

/** Make `reply` show `text`. Blocks that have not changed stay, with the reader's selection in them. */
export function draw(reply, text, sources) {
  const blocks = toHtml(text, sources);
  const old = [...reply.children];
  blocks.forEach((html, index) => {
    if (drawnFrom.get(old[index]) === html) return;
    const block = build(html);
    drawnFrom.set(block, html);
    if (old[index]) old[index].replaceWith(block);
    else reply.append(block);
  });
  for (const block of old.slice(blocks.length)) block.remove();
}

function build(html) {
  const block = document.createElement("div");
  block.innerHTML = html;
  block.querySelectorAll("figure").forEach(finishCode);
  block.querySelectorAll("th, td").forEach(sizeCell);
  block.querySelectorAll("[data-tex]").forEach(typeset);
  return block;
}

function sizeCell(cell) {
  cell.className = cell.textContent.length <= MAX_UNBROKEN_CHARS ? "short" : "long";
}

function typeset(formula) {
  const { tex } = formula.dataset;
  if (tex.length > MAX_FORMULA_CHARS) return;
  try {
    formula.innerHTML = katex.renderToString(withPrices(withPercentSigns(tex)), {
      displayMode: formula.classList.contains("display"),
      strict: "ignore",
      maxSize: 20,
      macros: { ...MACROS }, // KaTeX writes a formula's own definitions into it
    });
  } catch {
    // It is not TeX that KaTeX knows, so its source stays.
  }
}

/** To TeX, a percent sign hides the rest of the line. Models mean that only in a formula of several lines. */
function withPercentSigns(tex) {
  const signs = tex.trim().includes("\n") ? /\\.|\d ?%/g : /\\.|%/g;
  return tex.replace(signs, (found) => (found[0] === "\\" ? found : found.replace("%", "\\%")));
}

/** Models forget to escape a price. A sign with no digit after it closes a formula inside \text. */
function withPrices(tex) {
  const hasInnerFormula = /\$(?!\d)/.test(tex.replace(/\\./g, ""));
  return hasInnerFormula ? tex : tex.replace(/\\.|\$/g, (found) => (found === "$" ? "\\$" : found));
}

function finishCode(figure) {
  const code = figure.querySelector("code");
  const text = code.textContent;
  const [language] = figure.querySelector("figcaption").textContent.split(/[\s:{]/);
  if (hljs.getLanguage(language) && text.length <= MAX_HIGHLIGHTED_CHARS) {
    code.innerHTML = hljs.highlight(text, { language, ignoreIllegals: true }).value;
  }
  const button = figure.querySelector("button");
  button.title = button.ariaLabel = COPY;
  button.onclick = () => {
    copy(text);
    button.className = "copied";
    setTimeout(() => (button.className = ""), 2000);
  };
}
