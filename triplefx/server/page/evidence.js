// The sentences that support the selected triples.
import { createElement, formatCount } from "./dom.js";
import { formatScore, getSpans } from "./record.js";
import { splitAtSpans } from "./text.js";

const MAX_TRIPLES = 50;
const MAX_CONTEXT_CHARACTERS = 400; // on each side of a span
const segmenter = new Intl.Segmenter("en", { granularity: "sentence" });

function findSentence(text, { start, end }) {
  const origin = Math.max(0, start - MAX_CONTEXT_CHARACTERS);
  const context = text
    .slice(origin, end + MAX_CONTEXT_CHARACTERS)
    // Neither hard wrapping nor a title or an initial ends a sentence. Lengths are unchanged.
    .replace(/(?<![\r\n])\r?\n(?![\r\n])/g, (lineBreak) => " ".repeat(lineBreak.length))
    .replace(/\b(\p{Lu}|Mrs?|Ms|Dr|St|Prof)\./gu, "$1 ");
  const sentences = segmenter.segment(context);
  const [first, last] = [
    sentences.containing(start - origin),
    sentences.containing(end - 1 - origin),
  ];
  return { start: origin + first.index, end: origin + last.index + last.segment.length };
}

/** The sentence of both spans, or the two sentences with an ellipsis for the text between. */
function createQuote(text, spans) {
  const [first, second] = spans
    .map((span) => findSentence(text, span))
    .sort((a, b) => a.start - b.start);
  const isContiguous = second.start <= first.end;
  const ranges = isContiguous
    ? [{ start: first.start, end: Math.max(first.end, second.end) }]
    : [first, second];
  const quote = createElement("blockquote", { dir: "auto" });
  for (const range of ranges) {
    if (range === second) quote.append(" … ");
    const contained = spans.filter((span) => span.start < range.end && span.end > range.start);
    for (const segment of splitAtSpans(range.start, range.end, contained)) {
      const content = text.slice(segment.start, segment.end);
      quote.append(
        segment.spans.length
          ? createElement("mark", { className: "selected" }, [content])
          : content,
      );
    }
  }
  return quote;
}

export function renderEvidence(panel, text, triples, onClose) {
  const items = triples.slice(0, MAX_TRIPLES).map((triple) => {
    const { subject, relation, object, score, page } = triple;
    const caption = createElement("figcaption", {}, [
      createElement("strong", {}, [`${subject.name} → ${relation} → ${object.name}`]),
      createElement("span", { className: "hint" }, [
        `score ${formatScore(score)}${page ? `, page ${page}` : ""}`,
      ]),
    ]);
    return createElement("figure", {}, [caption, createQuote(text, getSpans(triple))]);
  });
  const addHint = (hint) => items.push(createElement("p", { className: "hint" }, [hint]));
  if (!triples.length) addHint("Click a row, a highlight, a node or an edge to see its evidence.");
  if (triples.length > MAX_TRIPLES)
    addHint(`These are the first ${MAX_TRIPLES} of ${formatCount(triples.length, "triple")}.`);
  if (triples.length)
    items.unshift(
      createElement("button", { ariaLabel: "Clear the selection", onclick: onClose }, ["×"]),
    );
  panel.classList.toggle("has-selection", triples.length > 0);
  panel.replaceChildren(...items);
  panel.scrollTop = 0;
}
