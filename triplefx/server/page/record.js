// A server record in the form that the views use.

/** Truncates, so that a triple shown as 0.97 passes a threshold of 0.97. */
export function formatScore(score) {
  return (Math.floor(Math.round(score * 10_000) / 100) / 100).toFixed(2);
}

/**
 * Return the record's triples with `index`, `source` (the triple as the server gave it), and spans
 * of `{name, type, start, end}`. Their offsets count UTF-16 units, where the server's count code points.
 */
export function prepareTriples({ text, triples }) {
  const offsets = [0];
  for (const character of text) offsets.push(offsets.at(-1) + character.length);
  const convertSpan = (span) => ({
    name: (span.name ?? span.text).replace(/\s+/g, " "),
    type: span.type,
    start: offsets[span.start],
    end: offsets[span.end],
  });
  return triples.map((source, index) => ({
    ...source,
    index,
    source,
    subject: convertSpan(source.subject),
    object: convertSpan(source.object),
  }));
}

export const getSpans = (triple) => [triple.subject, triple.object];
