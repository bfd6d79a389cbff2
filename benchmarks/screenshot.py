"""Regenerate docs/page.png: the page on an article, with one triple selected."""

from pathlib import Path

from benchmarks.browser import ARTICLE, GRAPH_IS_DRAWN, open_result

OUTPUT = Path(__file__).parent.parent / "docs" / "page.png"


def main() -> None:
    with open_result("bundled", ARTICLE) as page:
        page.locator("#triples tr", has_text="Braga").first.click()
        page.mouse.move(0, 0)
        page.wait_for_selector(GRAPH_IS_DRAWN)
        page.screenshot(path=OUTPUT)


if __name__ == "__main__":
    main()
