// Node positions. A text's graph has many small components, and ECharts cannot pack them. Each is
// laid out by stress minimization (Zheng, Pawar and Goodman, 2018), and then they are packed.

const ITERATION_COUNT = 30;
const X_STRETCH = 1.35; // labels are wider than they are tall
const [X_GAP, Y_GAP] = [0.9, 0.65]; // between components, in edge lengths
const MAX_EDGE_PIXELS = 140;
const PADDING_PIXELS = 40; // for the labels at the left and right

function findDistances(start, neighbors) {
  const distances = new Map([[start, 0]]);
  for (const [node, distance] of distances) {
    for (const next of neighbors[node.index]) {
      // The edges of a hub are longer, so that its neighbors have room for their labels.
      const length = Math.max(1, Math.sqrt(Math.max(node.degree, next.degree) / 5));
      if (!distances.has(next)) distances.set(next, distance + length);
    }
  }
  return distances;
}

function minimizeStress(nodes, neighbors) {
  let seed = 1; // seeded, so that a graph always has the same layout
  const random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
  const pairs = [];
  for (const a of nodes) {
    [a.x, a.y] = [random(), random()];
    for (const [b, distance] of findDistances(a, neighbors)) {
      if (a.index < b.index) pairs.push({ a, b, distance, order: random() });
    }
  }
  pairs.sort((first, second) => first.order - second.order);
  const initialRate = pairs.reduce((rate, { distance }) => Math.max(rate, distance ** 2), 1);
  for (let iteration = 0; iteration <= ITERATION_COUNT; iteration++) {
    const rate = initialRate * (0.02 / initialRate) ** (iteration / ITERATION_COUNT);
    for (const { a, b, distance } of pairs) {
      const [dx, dy] = [a.x - b.x, a.y - b.y];
      const length = Math.sqrt(dx * dx + dy * dy) || 1;
      const step = (Math.min(1, rate / (distance * distance)) * (length - distance)) / (2 * length);
      a.x -= step * dx;
      a.y -= step * dy;
      b.x += step * dx;
      b.y += step * dy;
    }
  }
}

/** Rotate the principal axis to the horizontal, move the corner to (0, 0), and return the size. */
function normalizeComponent(nodes) {
  const getMean = (getValue) => nodes.reduce((sum, node) => sum + getValue(node), 0) / nodes.length;
  const [meanX, meanY] = [getMean(({ x }) => x), getMean(({ y }) => y)];
  const covariance = getMean(({ x, y }) => (x - meanX) * (y - meanY));
  const angle =
    Math.atan2(
      2 * covariance,
      getMean(({ x, y }) => (x - meanX) ** 2 - (y - meanY) ** 2),
    ) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  for (const node of nodes)
    [node.x, node.y] = [(node.x * cos + node.y * sin) * X_STRETCH, node.y * cos - node.x * sin];
  const [width, height] = ["x", "y"].map((axis) => {
    const minimum = Math.min(...nodes.map((node) => node[axis]));
    return Math.max(...nodes.map((node) => (node[axis] -= minimum)));
  });
  return { nodes, width: width + X_GAP, height: height + Y_GAP };
}

/** Place each box at the topmost free position within `maxWidth`. */
function packBoxes(boxes, maxWidth) {
  const placed = [];
  for (const box of boxes) {
    let best = { x: 0, y: Infinity };
    for (const x of [0, ...placed.map((other) => other.x + other.width)]) {
      if (x && x + box.width > maxWidth) continue;
      const above = placed.filter((other) => other.x < x + box.width && x < other.x + other.width);
      const y = Math.max(0, ...above.map((other) => other.y + other.height));
      if (y < best.y || (y === best.y && x < best.x)) best = { x, y };
    }
    placed.push({ ...box, ...best });
  }
  return {
    boxes: placed,
    width: Math.max(...placed.map((box) => box.x + box.width)),
    height: Math.max(...placed.map((box) => box.y + box.height)),
  };
}

/** Set `x` and `y` on each node, in pixels within `width` and `height`. */
export function computeLayout({ nodes, edges }, width, height) {
  const neighbors = nodes.map(() => []);
  for (const { source, target } of edges) {
    neighbors[source.index].push(target);
    neighbors[target.index].push(source);
  }
  const [boxes, remaining] = [[], new Set(nodes)];
  for (const node of remaining) {
    const component = [...findDistances(node, neighbors).keys()];
    for (const member of component) remaining.delete(member);
    minimizeStress(component, neighbors);
    boxes.push(normalizeComponent(component));
  }
  boxes.sort((a, b) => b.width * b.height - a.width * a.height);
  const area = boxes.reduce((sum, box) => sum + box.width * box.height, 0);
  const [best] = [0.9, 1, 1.1, 1.2, 1.35]
    .map((factor) => packBoxes(boxes, factor * Math.sqrt((area * width) / height)))
    .map((packing) => ({
      ...packing,
      scale: Math.min(
        MAX_EDGE_PIXELS,
        (width - PADDING_PIXELS) / packing.width,
        height / packing.height,
      ),
    }))
    .sort((a, b) => b.scale - a.scale);
  for (const box of best.boxes) {
    for (const node of box.nodes) {
      node.x = width / 2 + (node.x + box.x + (X_GAP - best.width) / 2) * best.scale;
      node.y = height / 2 + (node.y + box.y + (Y_GAP - best.height) / 2) * best.scale;
    }
  }
}
