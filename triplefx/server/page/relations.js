// The searchable list of the model's relations.
import { fetchJson } from "./api.js";
import { createElement, formatCount, getElement } from "./dom.js";

let relations = null;

const normalize = (text) => text.toLowerCase().replaceAll("_", " ");

function renderRelations() {
  if (!relations) return;
  const words = normalize(getElement("relation-query").value).split(/\s+/);
  const matches = relations.filter((name) => words.every((word) => normalize(name).includes(word)));
  getElement("relation-list").replaceChildren(
    ...matches.map((name) => createElement("li", {}, [name])),
  );
  getElement("relation-status").textContent =
    `${matches.length} of ${formatCount(relations.length, "relation")}`;
}

/** Fetch the list, and show it or the error. Reveals the API key field if the server needs a key. */
export async function loadRelations() {
  try {
    const response = await fetchJson("relations", { apiKey: getElement("key").value });
    relations = response.relations.toSorted(new Intl.Collator("en").compare);
    renderRelations();
  } catch (error) {
    getElement("relation-status").textContent = error.message;
    if (error.status === 401) getElement("key-label").hidden = false;
  }
}

getElement("relation-query").addEventListener("input", renderRelations);
getElement("relations").addEventListener("toggle", ({ target }) => target.open && loadRelations());
getElement("key").addEventListener("change", loadRelations);
