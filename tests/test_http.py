"""The routes of `tfx serve`, and who may call them."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import jsonschema_rs
import pytest
from fastapi.testclient import TestClient

from tests.http_support import (
    MODEL,
    TEXT,
    TWO_FACTS,
    create_two_page_pdf,
    create_word_document,
    get_metric,
    send_headers,
    send_request,
)
from tests.support import generate_examples, get_keys, run_server
from triplefx import Extractor
from triplefx.server.admission import AdmissionController
from triplefx.server.app import create_app
from triplefx.server.origins import OriginPolicy

BASED_IN, WORKS_FOR = ("Ember", "based_in", "Oslo"), ("Ada Venn", "works_for", "Ember")
API_KEY_HEADER = {"Authorization": "Bearer s3cret"}


@pytest.fixture(scope="module")
def url():
    with run_server("--model", MODEL, "--allowed-host", "https://Triples.example") as (_, url):
        yield url


@pytest.fixture(scope="module")
def default_url():
    with run_server("--model", MODEL) as (_, url):
        yield url


@pytest.fixture(scope="module")
def restricted_url():
    options = "--api-key", "s3cret", "--relations", "based_in,born_in"
    with run_server("--model", MODEL, *options) as (_, url):
        yield url


@pytest.fixture
def extractor():
    with Extractor.load(MODEL, "cpu") as extractor:
        yield extractor


def create_client(extractor):
    app = create_app(extractor, AdmissionController(None, 10**6, 4), OriginPolicy())
    return TestClient(app, "http://localhost", raise_server_exceptions=False)


def get_triple_keys(response):
    status, content = response
    assert status == 200, content
    return get_keys(content["results"][0]["triples"])


def test_concurrent_responses_equal_the_extractors_results(url, extractor):
    sentences = [record["text"] for record in generate_examples(2000, seed=8)]
    unusual_texts = ["", "\ud83d " + TEXT, '"\\\0\u2028🎉 ' + TEXT, " ".join(sentences)]
    requests = [[sentence] for sentence in sentences[:300]] + [[], unusual_texts]
    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(lambda texts: send_request(url, {"texts": texts}), requests))
    for texts, response in zip(requests, responses, strict=True):
        expected = [
            {"text": text, "triples": [triple.to_dict() for triple in extractor.extract(text)]}
            for text in texts
        ]
        assert response == (200, {"results": expected})
    assert get_metric(url, "tfx_texts_total") >= 304
    assert get_metric(url, "tfx_triples_total") > 1000
    assert get_metric(url, "tfx_batch_texts_sum") >= 303


def test_a_request_selects_its_relations_and_threshold(url):
    def extract(**options):
        return get_triple_keys(send_request(url, {"texts": [TWO_FACTS], **options}))

    assert extract(relations=["Works_For"]) == {WORKS_FOR}
    assert extract(relations=["based_in", "born_in"], threshold=0.4) == {BASED_IN}
    assert extract(threshold=1) == set()
    assert extract() == {BASED_IN, WORKS_FOR}


def test_relations_are_listed_and_limited_by_the_servers_option(url, restricted_url):
    relations = ["based_in", "born_in", "works_for"]
    assert send_request(url, path="/relations") == (200, {"relations": relations})
    _, content = send_request(restricted_url, path="/relations", headers=API_KEY_HEADER)
    assert content == {"relations": relations[:2]}
    body = {"texts": [TWO_FACTS]}
    assert get_triple_keys(send_request(restricted_url, body, headers=API_KEY_HEADER)) == {BASED_IN}
    body["relations"] = ["works_for"]
    assert send_request(restricted_url, body, headers=API_KEY_HEADER)[0] == 422


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/extract", b"{", 400, "not JSON"),
        ("/extract", b"[" * 100_000, 400, "nested"),
        ("/extract", {"text": TEXT}, 422, "texts"),
        ("/extract", {"texts": TEXT}, 422, "list"),
        ("/extract", {"texts": [1]}, 422, "texts.0"),
        ("/extract", {"texts": [""] * 10_001}, 422, "10000"),
        ("/extract", {"texts": [], "threshold": 0}, 422, "threshold"),
        ("/extract", {"texts": [], "threshold": "0.5"}, 422, "threshold"),
        ("/extract", {"texts": [], "\ud83d": 0}, 422, "Send JSON"),
        ("/extract", {"texts": [], "relations": []}, 422, "at least 1"),
        ("/extract", {"texts": [], "relations": ["a," * 500_000]}, 422, "255"),
        ("/extract", {"texts": [], "relations": ["born"]}, 422, "'born_in'? GET /relations"),
        ("/extract", None, 405, "GET /extract: method not allowed"),
        ("/missing", None, 404, "GET /missing: not found"),
        ("/page/missing.js", None, 404, "not found"),
        ("/page/main.js", b"", 405, "method not allowed"),
        ("/extract-document", b"text", 422, "?name=report.pdf"),
        ("/extract-document?name=a.txt&treshold=1", b"text", 422, "treshold"),
        ("/extract-document?name=a.doc", b"text", 415, ".docx"),
        ("/extract-document?name=a.pdf", b"text", 422, "a.pdf: this is not a valid PDF"),
        ("/extract-document?name=a.docx", create_word_document("a " * 1_100_000), 413, "Split"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_response_names_the_cause(url, path, body, status, cause):
    actual_status, content = send_request(url, body, path)
    assert actual_status == status and cause in content["error"]


def test_a_pdf_gives_its_text_and_each_triples_page(url):
    _, content = send_request(url, create_two_page_pdf(), "/extract-document?name=Report.PDF")
    (record,) = content["results"]
    assert record["id"] == "Report.PDF"
    assert [
        (record["text"][triple["object"]["start"] : triple["object"]["end"]], triple["page"])
        for triple in record["triples"]
    ] == [("Oslo", 1), ("Ghent", 2)]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.docx", create_word_document(TWO_FACTS)),
        ("a.html", f"<p>{TWO_FACTS}</p>".encode()),
        ("a.md", TWO_FACTS.replace("Ember", "[Ember](a/b)").encode()),
        ("a.txt", f"\ufeff{TWO_FACTS}\r\n".encode()),
    ],
    ids=["docx", "html", "md", "txt"],
)
def test_a_document_takes_options_in_its_query(url, name, data):
    path = f"/extract-document?name={name}"
    assert get_triple_keys(send_request(url, data, path)) == {BASED_IN, WORKS_FOR}
    options = "&relations=born_in&relations=works_for&threshold=0.4"
    assert get_triple_keys(send_request(url, data, path + options)) == {WORKS_FOR}
    assert get_triple_keys(send_request(url, data, path + "&threshold=1")) == set()


@pytest.mark.parametrize(
    ("headers", "default_status", "status_with_allowed_host"),
    [
        ({}, 200, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200, 200),
        ({"Host": "[::1]:8000"}, 200, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200, 200),
        ({"Host": "triples.example:8443"}, 403, 200),
        ({"Origin": "https://triples.example"}, 403, 200),
        ({"Origin": "https://other.example", "Sec-Fetch-Site": "cross-site"}, 403, 403),
        ({"Origin": "https://triples.example.other.example"}, 403, 403),
        ({"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403, 403),
        ({"Host": "localhost.other.example", "Sec-Fetch-Site": "same-origin"}, 403, 403),
    ],
)
def test_a_foreign_host_or_origin_is_rejected(
    default_url, url, headers, default_status, status_with_allowed_host
):
    for server_url, expected in (default_url, default_status), (url, status_with_allowed_host):
        for path, body in ("/extract", {"texts": [TEXT]}), ("/page/main.js", None):
            status, content = send_request(server_url, body, path, headers)
            assert status == expected
            assert status == 200 or "--allowed-host" in content["error"]


def test_a_server_with_an_api_key_accepts_any_host_but_no_foreign_origin(restricted_url):
    headers = API_KEY_HEADER | {"Host": "proxy.example"}
    assert send_request(restricted_url, {"texts": []}, headers=headers)[0] == 200
    headers["Origin"] = "https://other.example"
    assert send_request(restricted_url, {"texts": []}, headers=headers)[0] == 403


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/extract", {"texts": [TEXT]}),
        ("/extract-document?name=a.txt", TEXT),
        ("/relations", None),
        ("/metrics", None),
    ],
)
def test_a_route_requires_the_api_key(restricted_url, path, body):
    for headers in {}, {"Authorization": "Bearer \xe9"}, {"Authorization": "Basic s3cret"}:
        assert send_request(restricted_url, body, path, headers)[0] == 401
    assert send_request(restricted_url, body, path, API_KEY_HEADER)[0] == 200


@pytest.mark.parametrize("path", ["/extract", "/extract-document?name=a.pdf"])
def test_an_oversized_body_is_rejected(url, path):
    assert send_headers(url, 2_000_001, path).getresponse().status == 413
    assert send_request(url, iter([b" " * 1_000_001] * 2), path)[0] == 413  # chunked


def test_invalid_options_are_errors(tfx, url):
    assert "Give another --host or --port" in tfx("serve", "--port", url.split(":")[-1]).err
    assert "empty" in tfx("serve", "--api-key", "").err
    assert "one host name" in tfx("serve", "--allowed-host", "*").err


def test_a_model_failure_gives_a_json_error(extractor):
    client = create_client(extractor)
    with mock.patch.object(extractor.backend, "acquire_session", side_effect=RuntimeError):
        responses = client.get("/health"), client.post("/extract", json={"texts": [TEXT]})
    assert [response.status_code for response in responses] == [503, 500]
    assert all("RuntimeError" in response.json()["error"] for response in responses)
    assert client.get("/health").json()["status"] == "ok"


def test_the_pages_files_have_a_policy_and_are_revalidated(extractor):
    client = create_client(extractor)
    for path in "/", "/page/index.html", "/page/main.js", "/page/echarts/index.js":
        headers = client.get(path).raise_for_status().headers
        assert "default-src 'self'" in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-cache"


def test_no_kernel_is_loaded_after_start_up():
    script = """
from numba.core.event import install_recorder
from tests.test_http import *
client = create_client(Extractor.load(MODEL, "cpu"))
with install_recorder("numba:compiler_lock") as recorder:
    for texts in [TWO_FACTS], [""], ["é", TEXT * 30]:
        client.post("/extract", json={"texts": texts}).raise_for_status()
    client.post("/extract-document?name=a.pdf", content=create_two_page_pdf()).raise_for_status()
assert not recorder.buffer
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def test_the_schema_describes_name_and_page(url):
    components = send_request(url, path="/openapi.json")[1]["components"]
    schema = {"$ref": "#/components/schemas/Triple", "components": components}
    span = {"text": "Venn", "start": 0, "end": 4, "name": "Ada Venn"}
    triple = {"subject": span, "relation": "r", "object": span, "score": 1, "page": 2}
    assert jsonschema_rs.is_valid(schema, triple)
    assert not jsonschema_rs.is_valid(schema, triple | {"page": "two"})
    assert not jsonschema_rs.is_valid(schema, triple | {"object": span | {"name": 1}})


def test_responses_conform_to_the_schema(url):
    program = shutil.which("schemathesis", path=Path(sys.executable).parent)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = ["--checks", checks, "--max-examples", "25", "--seed", "0"]
    result = subprocess.run(
        [program, "run", f"{url}/openapi.json", *options], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
