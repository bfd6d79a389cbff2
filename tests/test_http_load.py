"""Scheduling, load limits, cancellation and shutdown of `tfx serve`."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest

from tests.http_support import (
    MODEL,
    TEXT,
    get_metric,
    open_connection,
    send_headers,
    send_request,
    wait_until,
)
from tests.support import generate_examples, run_server
from triplefx import Extractor
from triplefx.server import connections, service
from triplefx.server.admission import AdmissionController
from triplefx.server.app import create_app
from triplefx.server.origins import OriginPolicy

DOCUMENT = " ".join(record["text"] for record in generate_examples(50_000, seed=8))


@contextmanager
def run_in_thread(max_requests=256):
    """A server in this process. It runs no batch while `is_running` is clear."""
    is_running, batch_sizes = threading.Event(), []

    def record_batch(size):
        batch_sizes.append(size)
        is_running.wait()

    with (
        Extractor.load(MODEL, "cpu", threads=1) as extractor,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        admission = AdmissionController(None, 2_000_000, max_requests)
        server = connections.HttpServer(create_app(extractor, admission, OriginPolicy()), admission)
        extractor.observe_shared_batches(record_batch)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        is_running.set()
        try:
            yield SimpleNamespace(
                url=url,
                http=server,
                event_loop_thread=thread,
                extractor=extractor,
                admission=admission,
                is_running=is_running,
                batch_sizes=batch_sizes,
            )
        finally:
            is_running.set()
            server.should_exit = True
            thread.join()


def start_request(url, text, path="/extract"):
    """Send a request from a socket with a small receive buffer, and read nothing."""
    connection = open_connection(url)
    connection.sock = socket.socket()
    connection.sock.settimeout(60)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.sock.connect((connection.host, connection.port))
    connection.request("POST", path, json.dumps({"texts": [text]}) if path == "/extract" else text)
    return closing(connection)


def test_short_requests_share_a_batch_and_overtake_a_long_one(monkeypatch):
    futures, finished_lengths = [], []
    with run_in_thread() as server, ThreadPoolExecutor(21) as pool:
        submit = server.extractor.submit

        def record_submission(texts, **options):
            futures.append(future := submit(texts, **options))
            future.add_done_callback(lambda _: finished_lengths.append(len(texts[0])))
            return future

        monkeypatch.setattr(server.extractor, "submit", record_submission)
        server.is_running.clear()
        pool.submit(send_request, server.url, {"texts": [DOCUMENT[:100_000]]})
        wait_until(lambda: server.batch_sizes)
        for relations in [["based_in", "born_in"], ["born_in", "BASED_IN"]] * 10:
            pool.submit(send_request, server.url, {"texts": [TEXT], "relations": relations})
        wait_until(lambda: len(futures) == 21)
        server.is_running.set()
    assert finished_lengths == [len(TEXT)] * 20 + [100_000]
    assert 20 in server.batch_sizes


@pytest.mark.parametrize("path", ["/extract", "/extract-document?name=a.txt"])
def test_a_disconnect_cancels_the_remaining_work(path):
    with run_in_thread() as server:
        server.is_running.clear()
        with start_request(server.url, DOCUMENT, path):
            wait_until(lambda: server.batch_sizes)
        wait_until(lambda: server.admission.request_count == 0)
        assert server.admission.reserved_bytes == 0
        assert get_metric(server.url, 'tfx_refusals_total{status="499"}') == 1
    assert len(server.batch_sizes) == 1  # closing the extractor runs all the work that is left


def test_a_large_response_is_written_off_the_event_loop(monkeypatch):
    threads, write_json = [], service.write_json

    def record_thread(*arguments):
        threads.append(threading.current_thread())
        return write_json(*arguments)

    with run_in_thread() as server:
        monkeypatch.setattr(service, "write_json", record_thread)
        for text in TEXT, DOCUMENT[:20_000]:
            assert send_request(server.url, {"texts": [text]})[0] == 200
    assert [thread is server.event_loop_thread for thread in threads] == [True, False]


def test_a_full_queue_gives_429_and_large_bodies_do_not_displace_small_ones():
    with run_in_thread(max_requests=40) as server, ExitStack() as stack:
        url, document_path = server.url, "/extract-document?name=a.txt"
        for _ in range(8):
            stack.callback(send_headers(url, 2_000_000).close)
        wait_until(lambda: get_metric(url, "tfx_queued_requests") == 8)
        assert send_headers(url, 100_000).getresponse().status == 429
        assert send_headers(url, 100_000, document_path).getresponse().status == 429
        assert send_request(url, iter([b" " * 20_000]))[0] == 429  # chunked
        assert send_request(url, {"texts": [TEXT]})[0] == 200
        for _ in range(32):
            stack.callback(send_headers(url, 100).close)
        wait_until(lambda: get_metric(url, "tfx_queued_requests") == 40)
        assert send_request(url, {"texts": [TEXT]})[0] == 429
        assert send_request(url, TEXT, document_path)[0] == 429
        assert send_request(url, path="/health")[0] == 200
        stack.close()
        wait_until(lambda: get_metric(url, "tfx_queued_requests") == 0)
        assert server.admission.reserved_bytes == 0


def test_small_chunked_requests_are_all_admitted():
    body = json.dumps({"texts": [TEXT]}).encode()
    with run_in_thread() as server, ExitStack() as stack:
        server.is_running.clear()
        clients = [stack.enter_context(closing(open_connection(server.url))) for _ in range(128)]
        for client in clients:
            client.request("POST", "/extract", iter([body]))
        wait_until(lambda: server.admission.request_count == 128)
        server.is_running.set()
        assert [client.getresponse().status for client in clients] == [200] * 128


def test_rejections_are_delayed_only_above_the_rate_limit():
    admission = AdmissionController(None, 1, 1)
    assert [admission.reserve_rejection_delay(now / 10) for now in range(10)] == [0] * 10
    delays = [admission.reserve_rejection_delay(5.0) for _ in range(1000)]
    assert (delays[0], delays[300], delays[-1]) == pytest.approx((0, 1, 2))
    assert admission.reserve_rejection_delay(8.0) == 0


def test_a_client_that_reads_nothing_is_disconnected(monkeypatch):
    monkeypatch.setattr(connections, "SEND_TIMEOUT_SECONDS", 0.5)
    with run_in_thread() as server, start_request(server.url, DOCUMENT) as client:
        open_connections = server.http.server_state.connections
        wait_until(lambda: any(c.transport.get_write_buffer_size() for c in [*open_connections]))
        wait_until(lambda: not open_connections)
        assert client.getresponse().status == 200


def test_shutdown_waits_for_a_request_that_outlasts_the_shutdown_timeout(monkeypatch):
    monkeypatch.setattr(connections, "SHUTDOWN_TIMEOUT_SECONDS", 0.1)
    with run_in_thread() as server, closing(send_headers(server.url, 100)) as stalled:
        server.is_running.clear()
        with start_request(server.url, TEXT) as accepted:
            wait_until(lambda: server.batch_sizes and server.admission.request_count == 2)
            server.http.should_exit = True
            assert stalled.getresponse().status == 408
            server.is_running.set()
            assert accepted.getresponse().status == 200


def test_sigterm_finishes_accepted_requests_despite_stalled_clients():
    with run_server("--model", MODEL) as (process, url), ExitStack() as stack:
        stack.callback(process.kill)
        assert url.startswith("http://127.0.0.1:")
        stack.enter_context(start_request(url, DOCUMENT))
        wait_until(lambda: get_metric(url, "tfx_request_seconds_count") == 1)
        stack.callback(send_headers(url, 100).close)
        accepted = stack.enter_context(
            closing(send_headers(url, len(TEXT), "/extract-document?name=a.txt"))
        )
        wait_until(lambda: get_metric(url, "tfx_queued_requests") == 2)
        process.send_signal(signal.SIGTERM)
        accepted.send(TEXT.encode())
        assert accepted.getresponse().status == 200
        process.wait(30)
        assert process.stderr.read() == ""
