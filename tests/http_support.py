"""An HTTP client for the tests' own `tfx serve` processes."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from tests.document_fixtures import create_docx, create_pdf, create_run, place_lines

MODEL = Path(__file__).parent / "version3" / "bundle"
TEXT = "Ember is based in Oslo."
TWO_FACTS = "Ada Venn works for Ember, which is based in Oslo."


def create_two_page_pdf():
    return create_pdf([place_lines([TEXT]), place_lines(["Tom Venn was born in Ghent."])])


def create_word_document(text):
    return create_docx(f"<w:p>{create_run(text)}</w:p>")


def open_connection(url):
    return HTTPConnection(url.removeprefix("http://"), timeout=60)


def send_request(url, body=None, path="/extract", headers=None):
    """Return the status and the response's body, which is parsed if it is JSON."""
    with closing(open_connection(url)) as connection:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        response = connection.getresponse()
        content = response.read().decode()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(content) if is_json else content


def send_headers(url, content_length, path="/extract"):
    """Start a request whose body never arrives."""
    connection = open_connection(url)
    connection.request("POST", path, headers={"Content-Length": content_length})
    return connection


def get_metric(url, name, headers=None):
    lines = send_request(url, path="/metrics", headers=headers)[1].splitlines()
    return float(next((line.split()[1] for line in lines if line.startswith(f"{name} ")), 0))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
