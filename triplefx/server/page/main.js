// The page's state: one request, its record, the threshold and the selected triples.
import { RequestError, fetchJson, monitorHealth } from "./api.js";
import { createElement, formatCount, getElement } from "./dom.js";
import { renderEvidence } from "./evidence.js";
import { GraphView } from "./graph.js";
import { prepareTriples } from "./record.js";
import { loadRelations } from "./relations.js";
import { TableView } from "./table.js";
import { TextView } from "./text.js";

const STORAGE_KEY = "triplefx.text";
const [textInput, slider, fileInput] = ["text", "threshold", "file"].map(getElement);
// A request uses the slider's minimum, so that moving the slider only filters.
const minThreshold = Number(slider.min);
const textView = new TextView(getElement("marked"), selectTriples);
const tableView = new TableView(selectTriples);
const graphView = new GraphView(selectTriples);

let record = null;
let allTriples = [];
let visibleTriples = [];
let selection = new Set();
let activeRequest = null; // an AbortController
let hasMovedSlider = false;

function setStatus(status, error = "") {
  getElement("status").textContent = status;
  getElement("error").textContent = error;
}

function describeResult() {
  if (visibleTriples.length) return formatCount(visibleTriples.length, "triple");
  if (allTriples.length)
    return `No triples at this threshold. Lower it to see up to ${formatCount(allTriples.length, "triple")}.`;
  return "No triples found. Try a text that names people, organizations or places, or see the list of relations below.";
}

function renderSelection() {
  textView.render(slider.valueAsNumber, selection);
  tableView.setSelection(selection);
  graphView.setSelection(selection);
  renderEvidence(getElement("evidence"), record.text, [...selection], clearSelection);
}

function selectTriples(isSelected) {
  if (!record) return;
  selection = new Set(visibleTriples.filter(isSelected));
  renderSelection();
  textView.scrollToSelection();
  tableView.scrollToSelection();
}

function clearSelection() {
  selectTriples(() => false);
}

function applyThreshold() {
  getElement("threshold-value").value = slider.valueAsNumber.toFixed(2);
  if (!record) return;
  visibleTriples = allTriples.filter((triple) => triple.score >= slider.valueAsNumber);
  selection = new Set(visibleTriples.filter((triple) => selection.has(triple)));
  tableView.setTriples(visibleTriples);
  graphView.setTriples(visibleTriples);
  renderSelection();
  getElement("status").textContent = describeResult();
}

function setRecord(newRecord) {
  record = newRecord;
  getElement("result").hidden = getElement("download").disabled = !record;
  allTriples = record ? prepareTriples(record) : [];
  textView.setText(record?.text ?? "", allTriples);
  graphView.clear();
  applyThreshold();
}

/** Replace the current record with the response's, and return it. On failure there is no record. */
async function requestRecord(path, body) {
  activeRequest?.abort();
  const request = (activeRequest = new AbortController());
  setRecord(null);
  setStatus("Extracting…");
  getElement("cancel").hidden = false;
  monitorHealth(request);
  try {
    const response = await fetchJson(path, {
      apiKey: getElement("key").value,
      body,
      signal: request.signal,
    });
    setRecord(response.results[0]);
    return record;
  } catch (error) {
    if (request !== activeRequest) return null; // a newer request has replaced this one
    if (error.status === 401) {
      getElement("key-label").hidden = false;
      getElement("key").focus();
    }
    if (error.name === "AbortError") setStatus("Cancelled.");
    else
      setStatus(
        "",
        error instanceof RequestError
          ? error.message
          : `The result cannot be shown (${error}). Reload the page.`,
      );
    return null;
  } finally {
    request.abort(); // ends its health checks
    if (request === activeRequest) getElement("cancel").hidden = true;
  }
}

async function extractFile(file) {
  const query = new URLSearchParams({ name: file.name, threshold: minThreshold });
  const result = await requestRecord(`extract-document?${query}`, file);
  if (result) textInput.value = result.text;
}

function downloadRecord() {
  const line =
    JSON.stringify({ ...record, triples: visibleTriples.map((triple) => triple.source) }) + "\n";
  const href = URL.createObjectURL(new Blob([line], { type: "application/x-ndjson" }));
  createElement("a", { href, download: "triples.jsonl" }).click();
  URL.revokeObjectURL(href);
}

/** Session storage belongs to this tab, so the text is not left on a shared computer. */
function accessStorage(operation) {
  try {
    operation(sessionStorage);
  } catch (error) {
    console.warn("The text is not kept across reloads: storage is disabled or full.", error);
  }
}

function saveText() {
  accessStorage((storage) => {
    storage.removeItem(STORAGE_KEY); // if the new text exceeds the quota, the old must not return
    storage.setItem(STORAGE_KEY, textInput.value);
  });
}

getElement("form").addEventListener("submit", (event) => {
  event.preventDefault();
  requestRecord("extract", JSON.stringify({ texts: [textInput.value], threshold: minThreshold }));
});
getElement("cancel").addEventListener("click", () => activeRequest.abort());
getElement("download").addEventListener("click", downloadRecord);
getElement("open").addEventListener("click", () => fileInput.click());
fileInput.addEventListener("change", () => {
  if (fileInput.files.length) extractFile(fileInput.files[0]);
  fileInput.value = ""; // so that choosing the same file again is a change
});
slider.addEventListener("input", () => {
  hasMovedSlider = true;
  applyThreshold();
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && clearSelection());
document.addEventListener(
  "dragover",
  (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
);
document.addEventListener("drop", (event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  if (files.length === 1) extractFile(files[0]);
  else
    getElement("error").textContent =
      "Drop one file at a time. For many files, use tfx serve-batch.";
});
document.addEventListener("visibilitychange", saveText);
window.addEventListener("pagehide", saveText);

accessStorage((storage) => (textInput.value = storage.getItem(STORAGE_KEY) ?? textInput.value));
applyThreshold();
loadRelations();
// If this fails, the slider keeps its default, and the first request reports the failure.
const health = await fetchJson("health").catch(() => null);
if (health && !hasMovedSlider) {
  slider.value = health.threshold;
  applyThreshold();
}
