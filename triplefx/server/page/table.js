// The table of triples.
import { createElement, getElement, scrollWithin } from "./dom.js";
import { formatScore } from "./record.js";

const PAGE_ROW_COUNT = 200;

export class TableView {
  #body = getElement("triples");
  #triples = [];
  #selection = new Set();

  /** `onSelect` receives a predicate over triples. */
  constructor(onSelect) {
    const selectRow = ({ target }) => {
      const selected = this.#triples[target.closest("tr")?.sectionRowIndex];
      if (selected) onSelect((triple) => triple === selected);
    };
    this.#body.addEventListener("click", selectRow);
    this.#body.addEventListener("keydown", (event) => event.key === "Enter" && selectRow(event));
    getElement("more-rows").addEventListener("click", () => this.#appendRows());
  }

  setTriples(triples) {
    this.#triples = triples;
    this.#body.replaceChildren();
    this.#appendRows();
  }

  setSelection(selection) {
    this.#selection = selection;
    for (const [index, row] of [...this.#body.rows].entries()) {
      row.classList.toggle("selected", selection.has(this.#triples[index]));
    }
  }

  scrollToSelection() {
    const row = this.#body.querySelector(".selected");
    if (row) scrollWithin(getElement("table"), row);
  }

  #appendRows() {
    const start = this.#body.rows.length;
    const createEntityCell = ({ name, type }) => createElement("td", { title: type ?? "" }, [name]);
    for (const triple of this.#triples.slice(start, start + PAGE_ROW_COUNT)) {
      const cells = [
        createEntityCell(triple.subject),
        createElement("td", {}, [triple.relation]),
        createEntityCell(triple.object),
        createElement("td", {}, [formatScore(triple.score)]),
      ];
      const className = this.#selection.has(triple) ? "selected" : "";
      this.#body.append(createElement("tr", { tabIndex: 0, className }, cells));
    }
    getElement("more-rows").hidden = this.#body.rows.length === this.#triples.length;
  }
}
