// Users' text reaches the page only as text nodes and canvas text, so markup in it stays text.

export const getElement = (id) => document.getElementById(id);

/** Create an element. A string among `children` becomes a text node. */
export function createElement(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) element.append(child);
  return element;
}

/** Center `element` in its scrolling `panel`, unless it is visible. The page does not scroll. */
export function scrollWithin(panel, element) {
  const [outer, inner] = [panel.getBoundingClientRect(), element.getBoundingClientRect()];
  const margin = outer.height / 8;
  if (inner.top < outer.top + margin || inner.bottom > outer.bottom) {
    panel.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
