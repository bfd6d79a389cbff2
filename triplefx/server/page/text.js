// The text with its mentions highlighted.
import { createElement, scrollWithin } from "./dom.js";
import { getSpans } from "./record.js";

// The browser lays out only the visible blocks, and only changed blocks are rebuilt. A block ends
// at a line break if there is one in range, else at a sentence end, else at a space.
const BLOCK = /[^]{1,4000}$|[^]{1,4000}\n|[^]{1,4000}[.!?]\s|[^]{1,4000}\s|[^]{1,4000}/gu;

/** Split `text` from `start` to `end` at every span boundary. Yields `{start, end, spans}`. */
export function* splitAtSpans(start, end, spans) {
  const boundaries = new Set([start, end]);
  for (const span of spans)
    boundaries.add(Math.max(start, span.start)).add(Math.min(end, span.end));
  const offsets = Uint32Array.from(boundaries).sort();
  const pending = spans.toSorted((a, b) => b.start - a.start);
  let covering = [];
  for (let index = 1; index < offsets.length; index++) {
    const offset = offsets[index - 1];
    while (pending.at(-1)?.start <= offset) covering.push(pending.pop());
    covering = covering.filter((span) => span.end > offset);
    yield { start: offset, end: offsets[index], spans: [...covering] };
  }
}

export class TextView {
  #panel;
  #text = "";
  #blocks = [];
  #spansByMark = new WeakMap();

  /** `onSelect` receives a predicate over triples. */
  constructor(panel, onSelect) {
    this.#panel = panel;
    panel.addEventListener("click", ({ target }) => {
      const spans = this.#spansByMark.get(target);
      if (spans) onSelect((triple) => getSpans(triple).some((span) => spans.includes(span)));
    });
  }

  setText(text, triples) {
    this.#text = text;
    const pending = triples.flatMap((triple) => getSpans(triple).map((span) => ({ span, triple })));
    pending.sort((a, b) => b.span.start - a.span.start);
    let mentions = [];
    this.#blocks = Array.from(text.matchAll(BLOCK), ({ 0: content, index: start }) => {
      const end = start + content.length;
      mentions = mentions.filter(({ span }) => span.end > start);
      while (pending.at(-1)?.span.start < end) mentions.push(pending.pop());
      return { start, end, mentions, element: createElement("div", { dir: "auto" }), key: null };
    });
    this.#panel.replaceChildren(...this.#blocks.map((block) => block.element));
    this.#panel.scrollTop = 0;
  }

  render(threshold, selection) {
    for (const block of this.#blocks) {
      const mentions = block.mentions.filter(({ triple }) => triple.score >= threshold);
      const selected = mentions.filter(({ triple }) => selection.has(triple));
      const key = `${mentions.length} ${selected.map(({ triple }) => triple.index)}`;
      if (key === block.key) continue;
      block.key = key;
      const selectedSpans = new Set(selected.map(({ span }) => span));
      const segments = splitAtSpans(
        block.start,
        block.end,
        mentions.map(({ span }) => span),
      );
      block.element.replaceChildren(
        ...segments.map((segment) => this.#createNode(segment, selectedSpans)),
      );
    }
  }

  scrollToSelection() {
    const mark = this.#panel.querySelector(".selected");
    if (mark) scrollWithin(this.#panel, mark);
  }

  #createNode({ start, end, spans }, selectedSpans) {
    const content = this.#text.slice(start, end);
    if (!spans.length) return content;
    const className = spans.some((span) => selectedSpans.has(span)) ? "selected" : "";
    const mark = createElement("mark", { className }, [content]);
    this.#spansByMark.set(mark, spans);
    return mark;
  }
}
