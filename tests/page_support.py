"""Driving the page of `tfx serve` in Chromium."""

import base64
from itertools import combinations

from playwright.sync_api import expect

# What ECharts has painted on its canvas, in the window's pixels.
READ_GRAPH = """async () => {
  const { echarts } = await import("./page/echarts/index.js");
  const container = document.getElementById("graph");
  const chart = echarts.getInstanceByDom(container);
  const { left, top } = container.getBoundingClientRect();
  const getBox = (element) => {
    const box = element.getBoundingRect().clone();
    box.applyTransform(element.getComputedTransform());
    return { x: left + box.x, y: top + box.y, width: box.width, height: box.height };
  };
  const lines = chart.getZr().storage.getDisplayList(true).filter(({ type }) => type === "tspan");
  const labels = Array.from(new Set(lines.map((line) => line.parent)), (label) => ({
    ...getBox(label),
    text: label.style.text.replaceAll("\\n", " "),
    size: parseFloat(label.style.fontSize) * label.getGlobalScale()[1],
  }));
  const [series] = chart.getOption().series;
  const getName = (item) => item.label.formatter().replaceAll("\\n", " ");
  const nodes = series.nodes.filter((node) => node.label).map((node) => {
    const [x, y] = chart.convertToPixel({ seriesIndex: 0 }, [node.x, node.y]);
    return [getName(node), { x: left + x, y: top + y, color: node.itemStyle.color }];
  });
  const edges = series.edges.map(({ source, target }) => [nodes[source][0], nodes[target][0]]);
  return { labels, nodes: Object.fromEntries(nodes), edges };
}"""
DROP_FILES = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, data] of files) {
    dataTransfer.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name));
  }
  const options = { dataTransfer, bubbles: true, cancelable: true };
  const events = ["dragover", "drop"].map((type) => new DragEvent(type, options));
  return events.every((event) => !document.body.dispatchEvent(event));
}"""


def set_text(page, text):
    """Far faster than `page.fill` on a long text."""
    page.locator("#text").evaluate("(input, text) => { input.value = text; }", text)


def extract_text(page, text):
    set_text(page, text)
    page.click("#extract")
    expect(page.locator("#result")).to_be_visible()


def create_span(text, mention, name=None, search_start=0):
    start = text.index(mention, search_start)
    span = {"text": mention, "start": start, "end": start + len(mention)}
    return span | {"name": name} if name else span


def create_triple(subject, relation, object_, score=1):
    return {"subject": subject, "relation": relation, "object": object_, "score": score}


def show_record(page, text, triples):
    """Extract `text`, with `triples` as the server's response."""
    response = {"results": [{"text": text, "triples": triples}]}
    page.route("**/extract", lambda route: route.fulfill(json=response), times=1)
    extract_text(page, text)


def drop_files(page, files):
    encoded = [[name, base64.b64encode(data).decode()] for name, data in files.items()]
    assert page.evaluate(DROP_FILES, encoded)  # otherwise the browser would open the file


def read_graph(page):
    page.wait_for_selector("#graph[aria-busy=false]")
    return page.evaluate(READ_GRAPH)


def find_overlapping_labels(labels):
    def is_overlapping(a, b, axis, size):
        return min(a[axis] + a[size], b[axis] + b[size]) - max(a[axis], b[axis]) > 2  # the halo

    return [
        (a["text"], b["text"])
        for a, b in combinations(labels, 2)
        if is_overlapping(a, b, "x", "width") and is_overlapping(a, b, "y", "height")
    ]


def drag_mouse(page, x, y, dx, dy):
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + dx, y + dy, steps=3)
    page.mouse.up()
