"""The page of `tfx serve` in Chromium, for the scripts that draw it or time it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.service import run_server

ARTICLE = Path(__file__).with_name("article.txt").read_text("utf-8")  # invented
GRAPH_IS_DRAWN = "#graph[aria-busy=false]"
OFFLINE = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def open_result(model: str, text: str) -> Iterator[Page]:
    """Yield the page once it shows the triples of `text`."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    with run_server(model) as (_, url), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1440, "height": 960})
        page.goto(url, wait_until="networkidle")
        page.locator("#text").evaluate("(input, text) => { input.value = text; }", text)
        page.click("#extract")
        page.wait_for_selector(GRAPH_IS_DRAWN, timeout=300_000)
        yield page
