"""PDF, Word and HTML as LibreOffice writes them: F1 against plain text, and reading speed.

python -m benchmarks.formats accuracy documents-dev.json.gz
python -m benchmarks.formats speed --input documents-dev.json.gz
"""

import argparse
import multiprocessing
import resource
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

import pypdfium2

from triplefx import Extractor
from triplefx.datasets.labelled import read_examples
from triplefx.datasets.texts import read_texts
from triplefx.evaluation.evaluate import evaluate
from triplefx.readers.dispatch import read_document
from triplefx.samples import SENTENCES

FORMATS = ("pdf", "docx", "html")
PARAGRAPH_COUNT = 500  # of 100 words each
NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in (
        ("office", "office"), ("text", "text"), ("style", "style"), ("fo", "xsl-fo-compatible"),
    )
)  # fmt: skip
TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<office:document {namespaces} office:version="1.3"
 office:mimetype="application/vnd.oasis.opendocument.text">
<office:styles><style:style style:name="Standard" style:family="paragraph">
<style:paragraph-properties fo:text-align="{alignment}" fo:margin-bottom="0.2cm"/>
<style:text-properties fo:font-size="11pt" fo:language="en" fo:country="US"/>
</style:style></office:styles>
<office:automatic-styles><style:page-layout style:name="page">
<style:page-layout-properties fo:page-width="21cm" fo:page-height="{height}cm" fo:margin="1.5cm">
<style:columns fo:column-count="{column_count}" fo:column-gap="0.6cm"/>
</style:page-layout-properties>
<style:header-style><style:header-footer-properties fo:margin-bottom="0.5cm"/></style:header-style>
<style:footer-style><style:header-footer-properties fo:margin-top="0.5cm"/></style:footer-style>
</style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="page">
{margins}</style:master-page></office:master-styles>
<office:body><office:text>{body}</office:text></office:body></office:document>
"""
MARGINS = """<style:header><text:p>Annual report</text:p></style:header>
<style:footer><text:p>Page <text:page-number/></text:p></style:footer>"""
LAYOUTS = {
    "plain": {"alignment": "start", "column_count": 1, "height": 29.7, "margins": ""},
    # The page is short, so that even a short text crosses columns and pages.
    "columns": {"alignment": "justify", "column_count": 2, "height": 8, "margins": MARGINS},
}


def save_documents(
    texts: list[str], directory: Path, layout: str, suffixes: tuple[str, ...]
) -> dict[str, list[Path]]:
    """Return each format's files. A blank line in a text separates paragraphs."""
    directory.mkdir(parents=True, exist_ok=True)
    sources = [directory / f"{index:04}.fodt" for index in range(len(texts))]
    for source, text in zip(sources, texts, strict=True):
        body = "".join(
            f'<text:p text:style-name="Standard">{escape(paragraph)}</text:p>'
            for paragraph in text.split("\n\n")
        )
        content = TEMPLATE.format(namespaces=NAMESPACES, body=body, **LAYOUTS[layout])
        source.write_text(content, "utf-8")
    with TemporaryDirectory() as profile:
        for suffix in suffixes:
            options = [f"-env:UserInstallation={Path(profile).as_uri()}", "--outdir", directory]
            command = ["soffice", "--headless", "--convert-to", suffix, *options, *sources]
            subprocess.run(command, check=True, capture_output=True)
    return {suffix: [path.with_suffix(f".{suffix}") for path in sources] for suffix in suffixes}


def measure_accuracy(options: argparse.Namespace, directory: Path) -> None:
    examples = read_examples(options.labelled)[: options.count]
    originals = [example.text for example in examples]
    extractor = Extractor.load(options.model)
    print(f"text: F1 {100 * evaluate(examples, extractor.extract(originals)).score.f1:.1f}")
    for layout in LAYOUTS:
        for suffix, paths in save_documents(originals, directory / layout, layout, FORMATS).items():
            texts = [read_document(path).fields["text"] for path in paths]
            score = evaluate(examples, extractor.extract(texts)).score
            identical_count = sum(
                text == " ".join(original.split())
                for text, original in zip(texts, originals, strict=True)
            )
            print(f"{suffix}, {layout}: F1 {100 * score.f1:.1f}, {identical_count} texts identical")


def time_reading(warm_up: Path, path: Path) -> tuple[float, float]:
    """Return the CPU seconds to read `path`, and the process's peak memory in MB."""
    read_document(warm_up)
    started = time.process_time()
    read_document(path)
    seconds = time.process_time() - started
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def repeat_pages(source: Path, page_count: int) -> Path:
    output = source.with_name(f"{page_count}-pages.pdf")
    original, repeated = pypdfium2.PdfDocument(source), pypdfium2.PdfDocument.new()
    while len(repeated) < page_count:
        repeated.import_pages(original, list(range(len(original)))[: page_count - len(repeated)])
    repeated.save(output)
    return output


def measure_speed(options: argparse.Namespace, directory: Path) -> None:
    """Word and HTML have no pages of their own, so the PDF's page count stands for all three."""
    words = cycle(
        " ".join(read_texts(options.input, 10_000) if options.input else SENTENCES).split()
    )
    paragraphs = [" ".join(islice(words, 100)) for _ in range(PARAGRAPH_COUNT)]
    files = save_documents(["Warm-up.", "\n\n".join(paragraphs)], directory, "plain", FORMATS)
    pdf = files["pdf"][1]
    page_count = len(pypdfium2.PdfDocument(pdf))
    print(f"{100 * len(paragraphs) / page_count:.0f} words a page")
    cases = [(suffix, page_count, files[suffix][1]) for suffix in ("docx", "html")]
    cases += [("pdf", count, repeat_pages(pdf, count)) for count in (100, 1000)]
    for suffix, count, path in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as executor:
            seconds, peak = executor.submit(time_reading, files[suffix][0], path).result()
        print(
            f"{suffix}, {count:,} pages: {seconds:.2f} CPU s, {count / seconds:,.0f} pages a "
            f"second, peak {peak:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="write the documents to this directory")
    commands = parser.add_subparsers(required=True)
    accuracy = commands.add_parser("accuracy")
    accuracy.add_argument("labelled", type=Path)
    accuracy.add_argument("--count", type=int, default=50)
    accuracy.add_argument("--model", default="bundled")
    accuracy.set_defaults(run=measure_accuracy)
    speed = commands.add_parser("speed")
    speed.add_argument("--input", type=Path)
    speed.set_defaults(run=measure_speed)
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        options.run(options, options.keep or Path(directory))


if __name__ == "__main__":
    main()
