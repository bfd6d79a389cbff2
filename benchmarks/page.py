"""The page's main-thread CPU time for a step of the threshold slider, on 400 KB of text."""

import statistics

from benchmarks.browser import ARTICLE, GRAPH_IS_DRAWN, open_result
from benchmarks.common import create_parser, read_sample_texts

TEXT_CHARACTERS = 400_000


def main() -> None:
    options = create_parser(__doc__).parse_args()
    source = "\n\n".join(read_sample_texts(options.input)) if options.input else ARTICLE
    text = (source * (TEXT_CHARACTERS // len(source) + 1))[:TEXT_CHARACTERS]
    with open_result(options.model, text) as page:
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def get_cpu_milliseconds() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return 1000 * next(m["value"] for m in metrics if m["name"] == "TaskDuration")

        durations = []
        for percent in range(90, 5, -5):
            start = get_cpu_milliseconds()
            page.fill("#threshold", f"{percent / 100:g}")
            page.wait_for_selector(GRAPH_IS_DRAWN)
            durations.append(get_cpu_milliseconds() - start)
        print(
            f"up to {page.text_content('#status')}; a step with its graph redraw: "
            f"median {statistics.median(durations):.0f} ms, maximum {max(durations):.0f} ms"
        )


if __name__ == "__main__":
    main()
