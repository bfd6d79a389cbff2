// Chooses the labels that fit without overlap at the current zoom. ECharts' `hideOverlap` tries
// only one position for a node's label, and hides every edge label.

export const NODE_FONT = { fontSize: 12, fontWeight: 600, lineHeight: 14 };
export const EDGE_FONT = { fontSize: 11, fontWeight: 400, lineHeight: 12 };
export const LABEL_DISTANCE = 2; // from a label to its node or edge
export const CURVENESS = 0.3; // of two opposite edges
const MARGIN = 1;
const MAX_LINE_CHARACTERS = 24;
const MAX_LINES = 3; // for one name; the table and the evidence have the whole text
const LINE_PATTERNS = [14, 8].map(
  (length) => new RegExp(`\\S.{0,${length - 1}}(?=\\s|$)|\\S{1,${MAX_LINE_CHARACTERS}}`, "gu"),
);
// ECharts' label positions, and their directions.
const NODE_POSITIONS = { top: [0, -1], bottom: [0, 1], right: [1, 0], left: [-1, 0] };
const EDGE_POSITIONS = {
  insideMiddle: [0, 0],
  insideMiddleTop: [0, -1],
  insideMiddleBottom: [0, 1],
};
const context = new OffscreenCanvas(1, 1).getContext("2d");

function wrapText(text, pattern) {
  const lines = text.match(pattern) ?? [];
  return lines.slice(0, MAX_LINES).join("\n") + (lines.length > MAX_LINES ? "…" : "");
}

/** Return `{text, position, x, y, width, height}` for each text and position. `x` and `y` are its center. */
function createCandidates(
  texts,
  positions,
  point,
  gap,
  { fontSize, fontWeight, lineHeight },
  fontFamily,
) {
  context.font = `${fontWeight} ${fontSize}px ${fontFamily}`;
  return [...new Set(texts)].flatMap((text) => {
    const lines = text.split("\n");
    const width = Math.max(...lines.map((line) => context.measureText(line).width));
    const height = lines.length * lineHeight;
    return Object.entries(positions).map(([position, [dx, dy]]) => {
      const [x, y] = [point.x + dx * (gap + width / 2), point.y + dy * (gap + height / 2)];
      return { text, position, x, y, width, height };
    });
  });
}

function createNodeCandidates(node, points, fontFamily) {
  const [texts, gap] = [[wrapText(node.name, LINE_PATTERNS[0])], node.size / 2 + LABEL_DISTANCE];
  return createCandidates(texts, NODE_POSITIONS, points[node.index], gap, NODE_FONT, fontFamily);
}

/** All of an edge's relations, or else the best with a count of the others. */
function createEdgeCandidates(edge, points, fontFamily) {
  const [source, target] = [points[edge.source.index], points[edge.target.index]];
  const bend = edge.hasReverse ? CURVENESS / 2 : 0;
  const [dx, dy] = [target.x - source.x, target.y - source.y];
  const middle = 0.5 - edge.target.size / 4 / (Math.hypot(dx, dy) || 1); // the arrow ends at the node's rim
  const [x, y] = [source.x + dx * middle + dy * bend, source.y + dy * middle - dx * bend];
  const relations = [...edge.relations];
  const count = relations.length > 1 ? ` +${relations.length - 1}` : "";
  const texts = [
    relations.map((name) => wrapText(name, LINE_PATTERNS[0])).join(",\n"),
    ...LINE_PATTERNS.map((pattern) => wrapText(relations[0], pattern) + count),
  ];
  return createCandidates(texts, EDGE_POSITIONS, { x, y }, LABEL_DISTANCE, EDGE_FONT, fontFamily);
}

function isOverlapping(a, b) {
  return (
    Math.abs(a.x - b.x) < (a.width + b.width) / 2 + MARGIN &&
    Math.abs(a.y - b.y) < (a.height + b.height) / 2 + MARGIN
  );
}

/**
 * Return a Map from each node and edge to `{text, position, show}`. `points` has each node's pixel
 * position. Selected items have priority, then nodes by degree, then edges by score.
 */
export function placeLabels({ nodes, edges }, points, { width, height, fontFamily }, isSelected) {
  const candidates = new Map([
    ...nodes
      .toSorted((a, b) => b.degree - a.degree)
      .map((node) => [node, createNodeCandidates(node, points, fontFamily)]),
    ...edges.map((edge) => [edge, createEdgeCandidates(edge, points, fontFamily)]),
  ]);
  const edgeBoxes = edges.map((edge) => candidates.get(edge)[0]);
  for (const node of nodes) {
    for (const box of candidates.get(node))
      box.cost = edgeBoxes.filter((other) => isOverlapping(box, other)).length;
    candidates.get(node).sort((a, b) => a.cost - b.cost);
  }
  const obstacles = nodes.map((node) => ({
    ...points[node.index],
    width: node.size,
    height: node.size,
  }));
  const isFree = (box) =>
    Math.abs(2 * box.x - width) + box.width <= width &&
    Math.abs(2 * box.y - height) + box.height <= height &&
    !obstacles.some((obstacle) => isOverlapping(box, obstacle));
  const labels = new Map();
  for (const item of [...candidates.keys()].sort((a, b) => isSelected(b) - isSelected(a))) {
    const label = candidates.get(item).find(isFree);
    if (label) obstacles.push(label);
    const { text, position } = label ?? candidates.get(item)[0];
    labels.set(item, { text, position, show: Boolean(label) });
  }
  return labels;
}
