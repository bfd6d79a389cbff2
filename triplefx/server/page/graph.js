// The triples as a graph. Apache ECharts draws it, and handles zoom, pan, drag and hit testing.
import { formatCount, getElement } from "./dom.js";
import { echarts } from "./echarts/index.js";
import { CURVENESS, EDGE_FONT, LABEL_DISTANCE, NODE_FONT, placeLabels } from "./labels.js";
import { computeLayout } from "./layout.js";
import { getSpans } from "./record.js";

const MAX_NODES = 400; // layout time is quadratic in this
const REDRAW_DELAY_MS = 120;
const ZOOM_STEP = 1.5;
// ECharts fits its view to the nodes. Two invisible nodes at these coordinates keep it fixed.
const ANCHOR_COORDINATES = [-20_000, 20_000];
const TYPE_COLORS = ["#2563eb", "#16a34a", "#9333ea", "#0891b2", "#db2777", "#65a30d", "#78716c"];
const SERIES = { seriesIndex: 0 };

/** One node for each name, and one edge for each ordered pair. Past MAX_NODES, the best scores stay. */
function buildGraph(triples) {
  const [nodes, edges] = [new Map(), new Map()];
  let omittedCount = 0;
  for (const triple of triples.toSorted((a, b) => b.score - a.score)) {
    const newSpans = getSpans(triple).filter(({ name }) => !nodes.has(name));
    if (nodes.size + newSpans.length > MAX_NODES) {
      omittedCount++;
      continue;
    }
    const [source, target] = getSpans(triple).map(({ name, type }) => {
      if (!nodes.has(name))
        nodes.set(name, { index: nodes.size, name, type, degree: 0, triples: [] });
      nodes.get(name).triples.push(triple);
      return nodes.get(name);
    });
    const key = `${source.index} ${target.index}`;
    if (!edges.has(key)) {
      edges.set(key, { source, target, relations: new Set(), triples: [] });
      source.degree++;
      target.degree++;
    }
    edges.get(key).relations.add(triple.relation);
    edges.get(key).triples.push(triple);
  }
  for (const node of nodes.values()) node.size = Math.min(24, 8 + 2 * Math.sqrt(node.degree));
  for (const edge of edges.values())
    edge.hasReverse = edges.has(`${edge.target.index} ${edge.source.index}`);
  return { nodes: [...nodes.values()], edges: [...edges.values()], omittedCount };
}

export class GraphView {
  #container = getElement("graph");
  #chart = null;
  #triples = [];
  #selection = new Set();
  #graph = null; // null until `#triples` are laid out
  #typeIndices = new Map();
  #redrawTimer;
  #onSelect;

  /** `onSelect` receives a predicate over triples. */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    const resetView = () => this.setTriples(this.#triples);
    getElement("zoom-in").addEventListener("click", () => this.#zoom(ZOOM_STEP));
    getElement("zoom-out").addEventListener("click", () => this.#zoom(1 / ZOOM_STEP));
    getElement("zoom-reset").addEventListener("click", resetView);
    new ResizeObserver(resetView).observe(this.#container);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
      this.#scheduleRedraw(),
    );
  }

  clear() {
    this.#chart?.clear();
    this.setTriples([]);
  }

  setTriples(triples) {
    this.#triples = triples;
    this.#graph = null;
    this.#scheduleRedraw();
  }

  setSelection(selection) {
    this.#selection = selection;
    this.#scheduleRedraw();
  }

  /** Debounced, so that dragging the slider or the view does not redraw at every step. */
  #scheduleRedraw() {
    clearTimeout(this.#redrawTimer);
    this.#container.ariaBusy = "true";
    this.#redrawTimer = setTimeout(() => this.#draw(), REDRAW_DELAY_MS);
  }

  #createChart() {
    const chart = echarts.init(this.#container);
    const getItem = ({ dataType, dataIndex }) => this.#graph?.[`${dataType}s`][dataIndex];
    chart.on("click", (event) => {
      const triples = new Set(getItem(event)?.triples);
      this.#onSelect((triple) => triples.has(triple));
    });
    chart.getZr().on("click", ({ target }) => target || this.#onSelect(() => false));
    chart.on("graphroam", () => this.#scheduleRedraw());
    let pressedNode;
    chart.on("mousedown", { dataType: "node" }, (event) => (pressedNode = getItem(event)));
    chart.getZr().on("drag", () => clearTimeout(this.#redrawTimer));
    chart.getZr().on("dragend", ({ target }) => {
      if (!target || !pressedNode) return;
      [pressedNode.x, pressedNode.y] = chart.convertFromPixel(
        SERIES,
        target.transformCoordToGlobal(0, 0),
      );
      this.#scheduleRedraw();
    });
    return chart;
  }

  #zoom(factor) {
    const [originX, originY] = [this.#container.clientWidth / 2, this.#container.clientHeight / 2];
    this.#chart?.dispatchAction({ type: "graphRoam", zoom: factor, originX, originY });
  }

  #draw() {
    const { clientWidth: width, clientHeight: height } = this.#container;
    if (!width) return;
    const style = getComputedStyle(this.#container);
    const getColor = (name) => style.getPropertyValue(`--${name}`);
    const { fontFamily } = style;
    const isNewGraph = !this.#graph;
    if (isNewGraph) {
      this.#graph = buildGraph(this.#triples);
      computeLayout(this.#graph, width, height);
      this.#chart ??= this.#createChart();
      this.#chart.clear();
      this.#chart.resize();
    }
    const { nodes, edges, omittedCount } = this.#graph;
    const points = nodes
      .map(({ x, y }) => (isNewGraph ? [x, y] : this.#chart.convertToPixel(SERIES, [x, y])))
      .map(([x, y]) => ({ x, y }));
    const isSelected = (item) => item.triples.some((triple) => this.#selection.has(triple));
    const labels = placeLabels(this.#graph, points, { width, height, fontFamily }, isSelected);
    const getLabel = (item) => {
      const { text, position, show } = labels.get(item);
      return { show, position, formatter: () => text }; // a string would be read as a template
    };
    const labelStyle = {
      fontFamily,
      distance: LABEL_DISTANCE,
      textBorderColor: getColor("background"),
      textBorderWidth: 3,
    };
    const [minCoordinate, maxCoordinate] = ANCHOR_COORDINATES;
    const series = {
      type: "graph",
      left: minCoordinate,
      top: minCoordinate,
      width: maxCoordinate - minCoordinate,
      height: maxCoordinate - minCoordinate,
      roam: true,
      roamTrigger: "global",
      scaleLimit: { min: 0.3, max: 20 },
      draggable: true,
      nodeScaleRatio: 1e-9, // constant size; 0 would select the default
      edgeSymbol: ["none", "arrow"],
      edgeSymbolSize: 7,
      label: { ...labelStyle, ...NODE_FONT, color: getColor("text") },
      edgeLabel: { ...labelStyle, ...EDGE_FONT, color: getColor("muted"), rotate: 0 },
      emphasis: { edgeLabel: { show: true } },
      nodes: [
        ...nodes.map((node) => ({
          x: node.x,
          y: node.y,
          symbolSize: node.size,
          label: getLabel(node),
          itemStyle: {
            color: isSelected(node) ? getColor("selected") : this.#getTypeColor(node.type),
          },
        })),
        ...ANCHOR_COORDINATES.map((coordinate) => ({
          x: coordinate,
          y: coordinate,
          symbol: "none",
        })),
      ],
      edges: edges.map((edge) => ({
        source: edge.source.index,
        target: edge.target.index,
        label: getLabel(edge),
        lineStyle: {
          color: getColor(isSelected(edge) ? "selected" : "edge"),
          width: isSelected(edge) ? 3 : 1.5,
          opacity: 1,
          curveness: edge.hasReverse ? CURVENESS : 0,
        },
      })),
    };
    this.#chart.setOption({ animation: false, series });
    getElement("graph-status").textContent = omittedCount
      ? `Only in the table: ${formatCount(omittedCount, "lower-scoring triple")}.`
      : "Drag to move. Zoom in for more labels.";
    this.#container.ariaBusy = "false";
  }

  #getTypeColor(type) {
    if (!this.#typeIndices.has(type)) this.#typeIndices.set(type, this.#typeIndices.size);
    return TYPE_COLORS[this.#typeIndices.get(type) % TYPE_COLORS.length];
  }
}
