"""The page of `tfx serve`, in Chromium."""

import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.http_support import MODEL, TEXT, TWO_FACTS, create_two_page_pdf, create_word_document
from tests.page_support import (
    create_span,
    create_triple,
    drag_mouse,
    drop_files,
    extract_text,
    find_overlapping_labels,
    read_graph,
    set_text,
    show_record,
)
from tests.support import get_keys, run_server
from triplefx import Extractor

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
ARTICLE = (Path(__file__).parent.parent / "benchmarks" / "article.txt").read_text("utf-8")
API_KEY = "clé-鍵"
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def url():
    with run_server("--model", MODEL, "--api-key", API_KEY) as (_, url):
        yield url


@pytest.fixture(scope="module")
def browser_context():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser.new_context(viewport={"width": 1440, "height": 960})


@pytest.fixture(scope="module")
def article_triples():
    with Extractor.load("bundled", "cpu", threads=1) as extractor:
        return [triple.to_dict() for triple in extractor.extract(ARTICLE, threshold=0.5)]


@pytest.fixture
def page(browser_context, url):
    page, request_urls, errors = browser_context.new_page(), [], []
    page.on("request", lambda request: request_urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda log: "Security Policy" in log.text and errors.append(log.text))
    page.goto(url)
    page.fill("#key", API_KEY)  # the field appears once the server has asked for a key
    yield page
    page.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "blob:")) for url in request_urls)


def download_record(page):
    with page.expect_download() as download:
        page.click("#download")
    return json.loads(download.value.path().read_text("utf-8"))


def expect_evidence(page, sentences, mentions):
    expect(page.locator("#evidence blockquote")).to_have_text(sentences)
    expect(page.locator("#marked mark.selected")).to_have_text(mentions)
    expect(page.locator("#triples .selected")).to_have_count(len(sentences))


def expect_error(page, remedy):
    expect(page.locator("#error")).to_contain_text(remedy)
    expect(page.locator("#result")).to_be_hidden()
    expect(page.locator("#download")).to_be_disabled()
    expect(page.locator("#cancel")).to_be_hidden()
    expect(page.locator("#status")).to_be_empty()


def test_mentions_after_emoji_are_highlighted_exactly(page):
    extract_text(page, f"🎉👩‍🔬\n\n{TEXT}")
    expect(page.locator("#marked mark")).to_have_text(["Ember", "Oslo"])
    expect(page.locator("#triples td").nth(1)).to_have_text("based_in")
    assert {label["text"] for label in read_graph(page)["labels"]} == {"based_in", "Ember", "Oslo"}


def test_markup_stays_text_in_every_view(page):
    name, relation = "<img src=x onerror=a()>", "<b>{a}</b>"
    text = f"{name} & </p><script>x()</script>"
    subject, object_ = create_span(text, name), create_span(text, "<script>", "{b|c}")
    show_record(page, text, [create_triple(subject, relation, object_)])
    page.click("#triples tr")
    assert page.text_content("#marked") == page.text_content("#evidence blockquote") == text
    expect(page.locator("#triples td")).to_have_text([name, relation, "{b|c}", "1.00"])
    assert {label["text"] for label in read_graph(page)["labels"]} == {name, relation, "{b|c}"}
    assert page.locator("#result :is(img, b, script)").count() == 0


def test_an_articles_graph_is_complete_and_no_labels_overlap(page, article_triples):
    show_record(page, ARTICLE, article_triples)
    graph = read_graph(page)
    expected_edges = {
        tuple(triple[role].get("name", triple[role]["text"]) for role in ("subject", "object"))
        for triple in article_triples
    }
    assert len(expected_edges) > 50 and set(map(tuple, graph["edges"])) == expected_edges
    labelled_nodes = {label["text"] for label in graph["labels"]} & graph["nodes"].keys()
    assert len(labelled_nodes) > 0.85 * len(graph["nodes"])
    assert len(graph["labels"]) > len(labelled_nodes) + 10  # edges have labels too
    assert find_overlapping_labels(graph["labels"]) == []
    page.click("#zoom-in")
    labels = read_graph(page)["labels"]
    assert labels and find_overlapping_labels(labels) == []
    assert {round(label["size"]) for label in labels} == {11, 12}


def test_the_graph_zooms_pans_and_drags(page):
    def get_positions():
        nodes = read_graph(page)["nodes"]
        return [complex(nodes[name]["x"], nodes[name]["y"]) for name in ("Ember", "Oslo")]

    extract_text(page, TEXT)
    initial = ember, oslo = get_positions()
    drag_mouse(page, ember.real, ember.imag, 10, -80)
    assert get_positions() == pytest.approx([ember + 10 - 80j, oslo], abs=1)
    drag_mouse(page, oslo.real, oslo.imag + 200, 30, 40)
    assert get_positions() == pytest.approx([ember + 40 - 40j, oslo + 30 + 40j], abs=1)
    page.click("#zoom-reset")
    assert get_positions() == pytest.approx(initial, abs=1)
    page.click("#zoom-in")
    zoomed = get_positions()
    assert zoomed[0] - zoomed[1] == pytest.approx(1.5 * (ember - oslo), abs=1)
    page.mouse.move(oslo.real, oslo.imag)
    page.mouse.wheel(0, 200)
    page.wait_for_selector("#graph[aria-busy=true]")
    assert abs(get_positions()[0] - get_positions()[1]) < abs(zoomed[0] - zoomed[1])


def test_a_row_a_highlight_a_node_and_an_edge_show_their_evidence(page):
    born = "Tom Venn was born in Ghent."
    extract_text(page, f"It rained all week. {TWO_FACTS} {born}")
    unselected = read_graph(page)["nodes"]
    page.click("#triples tr:has-text('Ghent')")
    expect_evidence(page, [born], ["Tom Venn", "Ghent"])
    expect(page.locator("#evidence mark")).to_have_text(["Tom Venn", "Ghent"])
    nodes = read_graph(page)["nodes"]
    assert {name for name in nodes if nodes[name] != unselected[name]} == {"Tom Venn", "Ghent"}
    page.click("#marked mark:text('Oslo')")
    expect_evidence(page, [TWO_FACTS], ["Ember", "Oslo"])
    page.mouse.click(nodes["Ember"]["x"], nodes["Ember"]["y"])
    expect_evidence(page, [TWO_FACTS] * 2, ["Ada Venn", "Ember", "Oslo"])
    page.mouse.click(*((nodes["Tom Venn"][axis] + nodes["Ghent"][axis]) / 2 for axis in "xy"))
    expect_evidence(page, [born], ["Tom Venn", "Ghent"])
    page.click("#evidence button")
    expect_evidence(page, [], [])
    page.press("#triples tr:has-text('Oslo')", "Enter")
    expect_evidence(page, [TWO_FACTS], ["Ember", "Oslo"])


def test_a_spans_name_gives_its_node_and_evidence_crosses_sentences(page):
    text = "Dr. Ada Venn\nfounded Ember. It rained. Venn lives in Oslo. It rained."
    ember, oslo = create_span(text, "Ember"), create_span(text, "Oslo")
    surname = create_span(text, "Venn", "Ada Venn", search_start=20)
    triples = [
        create_triple(create_span(text, "Ada Venn"), "founded", ember),
        create_triple(surname, "lives in", oslo),
        create_triple(ember, "based in", oslo),
    ]
    show_record(page, text, triples)
    assert read_graph(page)["nodes"].keys() == {"Ada Venn", "Ember", "Oslo"}
    page.click("#triples tr:has-text('based in')")
    expect_evidence(page, ["Dr. Ada Venn founded Ember. … Venn lives in Oslo."], ["Ember", "Oslo"])


def test_the_relations_are_searchable(page):
    page.click("#relations summary")
    expect(page.locator("#relation-list li")).to_have_text(["based_in", "born_in", "works_for"])
    page.fill("#relation-query", "Born in")
    expect(page.locator("#relation-list li")).to_have_text(["born_in"])
    expect(page.locator("#relation-status")).to_have_text("1 of 3 relations")


def test_a_row_stays_at_a_threshold_equal_to_its_displayed_score(page):
    ember, oslo = create_span(TEXT, "Ember"), create_span(TEXT, "Oslo")
    scores = [0.29, 0.57, 0.9651, 0.97, 0.9999]
    show_record(page, TEXT, [create_triple(ember, f"r{score}", oslo, score) for score in scores])
    for score in scores:
        page.fill("#threshold", "0.05")
        row = page.locator(f"#triples tr:has(td:text-is('r{score}'))")
        displayed = row.locator("td").last.text_content()
        assert 0 <= score - float(displayed) < 0.01
        page.fill("#threshold", f"{float(displayed):g}")
        assert row.count() == 1


def test_the_threshold_filters_the_views_and_the_download(page):
    ada, ember, oslo = (create_span(TWO_FACTS, name) for name in ("Ada Venn", "Ember", "Oslo"))
    triples = [create_triple(ada, "works_for", ember, 0.2), create_triple(ember, "in", oslo, 0.9)]
    show_record(page, TWO_FACTS, triples)
    for threshold, names in ("0.15", ["Ada Venn", "Ember", "Oslo"]), ("0.5", ["Ember", "Oslo"]):
        page.fill("#threshold", threshold)
        expect(page.locator("#marked mark")).to_have_text(names)
        assert sorted(read_graph(page)["nodes"]) == names
    assert download_record(page) == {"text": TWO_FACTS, "triples": triples[1:]}
    page.fill("#threshold", "0.95")
    expect(page.locator("#status")).to_contain_text("Lower it to see up to 2 triples")
    assert read_graph(page)["nodes"] == {}


def test_the_error_of_a_stopped_server_stays_and_the_old_result_is_gone(page):
    with run_server("--model", MODEL) as (_, url):
        page.goto(url)
        extract_text(page, TEXT)
    page.fill("#text", TWO_FACTS)
    page.click("#extract")
    expect_error(page, "Check that tfx serve is running")
    page.fill("#threshold", "0.2")
    expect_error(page, "Check that tfx serve is running")


def test_an_oversized_text_a_proxy_error_and_a_wrong_key_give_the_next_step(page):
    set_text(page, ARTICLE * 900)
    page.click("#extract")
    expect_error(page, "higher --max-body-mb")
    set_text(page, TEXT)
    bad_gateway = {"status": 502, "body": "<html>Bad Gateway</html>"}
    page.route("**/extract", lambda route: route.fulfill(**bad_gateway), times=1)
    page.click("#extract")
    expect_error(page, "(HTTP 502) came from a proxy")
    for key, remedy in ("", "needs an API key. Enter it"), ("wrong", "this API key. Correct it"):
        page.fill("#key", key)
        page.click("#extract")
        expect_error(page, remedy)
    page.fill("#key", API_KEY)
    extract_text(page, "It rained all week.")
    expect(page.locator("#status")).to_contain_text("No triples found. Try a text that")
    expect(page.locator("#error")).to_be_hidden()


def test_a_request_can_be_cancelled(page):
    page.route("**/extract", lambda route: None, times=1)
    page.click("#extract")
    with page.expect_event("requestfailed"):
        page.click("#cancel")
    expect(page.locator("#status")).to_have_text("Cancelled.")
    extract_text(page, TEXT)


def test_a_hung_server_is_reported_but_a_slow_one_is_awaited(page):
    page.clock.install()
    page.route("**/extract", lambda route: None)
    page.click("#extract")
    with page.expect_request_finished(lambda request: request.url.endswith("/health")):
        page.clock.fast_forward(11_000)
    page.route("**/health", lambda route: None)
    page.wait_for_timeout(300)
    with page.expect_request("**/health"):
        page.clock.fast_forward(60_000)
    expect(page.locator("#status")).to_have_text("Extracting…")
    page.clock.fast_forward(26_000)
    expect_error(page, "stopped responding. Restart tfx serve")


def test_nothing_is_off_screen_in_a_narrow_window(page, article_triples):
    page.set_viewport_size({"width": 390, "height": 800})
    show_record(page, f"{ARTICLE} {'x' * 300}", article_triples)
    page.click("#relations summary")
    page.click("#triples tr >> nth=0")
    expect(page.locator("#evidence blockquote")).to_be_in_viewport()
    labels = read_graph(page)["labels"]
    clipped = page.locator("body *:visible").evaluate_all(
        """(elements) => elements.filter((element) =>
          element.getBoundingClientRect().right > 390
          || element.scrollWidth > element.clientWidth + 1
        ).map((element) => element.outerHTML.slice(0, 80))"""
    )
    assert clipped == []
    assert len(labels) > 20 and find_overlapping_labels(labels) == []
    assert all(label["size"] >= 10.9 and 0 < label["x"] < 390 - label["width"] for label in labels)


def test_a_slider_step_on_a_long_text_rebuilds_only_what_changed(page):
    text, triples = "", []
    for index in range(10_000):
        sentence = f"Company {index:05} has its office in City {index:05}. "
        subject, object_ = (
            {"text": sentence[a:b], "start": len(text) + a, "end": len(text) + b}
            for a, b in ((0, 13), (32, 42))
        )
        triples.append(create_triple(subject, "in", object_, 0.9 if index else 0.5))
        text += sentence
    show_record(page, text, triples)
    assert len(text) > 400_000 and page.text_content("#marked") == text
    assert len(read_graph(page)["nodes"]) == 400
    expect(page.locator("#graph-status")).to_contain_text("9,800 lower-scoring triples")
    page.evaluate("window.oldElements = new Set(document.querySelectorAll('*'))")
    page.fill("#threshold", "0.6")
    expect(page.locator("#status")).to_have_text("9,999 triples")
    new_count = page.evaluate(
        "new Set(document.querySelectorAll('*')).difference(oldElements).size"
    )
    assert 0 < new_count < 1500
    page.click("#more-rows")
    page.click("#triples tr >> nth=399")
    expect(page.locator("#marked .selected").first).to_have_text("Company 00400")
    expect(page.locator("#marked .selected").first).to_be_in_viewport()


def test_a_reload_keeps_the_text(page):
    text = ARTICLE * 120
    set_text(page, text)
    page.reload()
    assert page.input_value("#text") == text


def test_a_dropped_pdf_gives_its_text_and_pages(page):
    drop_files(page, {"a & b.pdf": create_two_page_pdf()})
    page.click("#triples tr:has-text('Ghent')")
    expect(page.locator("#evidence")).to_contain_text("page 2")
    record = download_record(page)
    assert (record["id"], record["text"]) == ("a & b.pdf", page.input_value("#text"))
    assert [triple["page"] for triple in record["triples"]] == [1, 2]


def test_a_word_file_is_dropped_or_opened_and_a_bad_file_is_explained(page):
    data = create_word_document(TEXT)
    drop_files(page, {"a.docx": data})
    expect(page.locator("#marked mark")).to_have_text(["Ember", "Oslo"])
    drop_files(page, {"a.docx": data[:100]})
    expect_error(page, "Save it again as .docx")
    drop_files(page, {"a.docx": data, "b.docx": data})
    expect_error(page, "one file at a time")
    with page.expect_file_chooser() as chooser:
        page.click("#open")
    chooser.value.set_files({"name": "a.docx", "mimeType": "application/zip", "buffer": data})
    assert get_keys(download_record(page)["triples"]) == {("Ember", "based_in", "Oslo")}
