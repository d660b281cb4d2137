"""The client's HTTP, against servers and proxies that send exact bytes."""

import asyncio
import socket
import ssl
import subprocess
from base64 import b64encode
from contextlib import suppress

import pytest

from sayso.api_models import Filter, Words
from sayso.client import connections
from sayso.client.transport import Transport
from sayso.gate.errors import SaysoError, SetupError, Unavailable
from tests.support import free_port, need

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n42"
CLOSE = b"<close>"  # at the end of a reply, it closes the connection


class Server:
    """Gives its replies in order, and then `OK`. As a proxy, it accepts a tunnel by starting TLS itself."""

    def __init__(self, replies, tunnel):
        self.replies, self._tunnel = list(replies), tunnel
        self.heads, self.writers = [], []
        self.asked, self.ended = asyncio.Event(), asyncio.Event()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, OSError):
            while not writer.is_closing():
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                await reader.readexactly(int(head.partition("Content-Length: ")[2].partition("\r")[0] or 0))
                self.heads.append(head)
                self.asked.set()
                if head.startswith("CONNECT") and self._tunnel:
                    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
                    await writer.start_tls(self._tunnel)
                    continue
                reply = self.replies.pop(0) if self.replies else OK
                writer.write(reply.removesuffix(CLOSE))
                if reply.endswith(CLOSE):
                    writer.close()
        writer.close()
        self.ended.set()


@pytest.fixture
def start(stack):
    async def start(*replies, tls=None, tunnel=None):
        server = Server(replies, tunnel)
        listener = await stack.enter_async_context(await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls))
        server.port = listener.sockets[0].getsockname()[1]
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.port}"
        return server

    return start


@pytest.fixture
def kept_open(stack):
    def kept_open(url):
        transport = Transport(url, "secret")
        transport.acquire()
        stack.push_async_callback(transport.release)
        return transport

    return kept_open


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's side of TLS, with a certificate for 127.0.0.1 and sayso.example that the client trusts."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    names = "subjectAltName=IP:127.0.0.1,DNS:sayso.example"
    command = [need("openssl"), *options.split(), names, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    connections._tls.cache_clear()
    yield context
    connections._tls.cache_clear()


async def get(transport, **options):
    return await transport.call("v1/x", int, within_s=30, **options)


async def post(transport):
    return await get(transport, body=Words(text="é"))


@pytest.mark.parametrize(
    ("reply", "connections_used"),
    [
        (OK, 1),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n4\r\n1\r\n2\r\n0\r\n\r\n", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, 1),
        (OK.replace(b"OK", b"OK\r\nConnection: close"), 2),
        (b"HTTP/1.0 200 OK\r\n\r\n42" + CLOSE, 2),
        (OK + OK.replace(b"42", b"66"), 2),
    ],
)
async def test_a_connection_is_used_again_only_after_a_clean_reply(start, kept_open, reply, connections_used):
    server = await start(reply)
    transport = kept_open(server.url)
    assert [await post(transport), await post(transport)] == [42, 42]
    assert len(server.writers) == connections_used


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        (CLOSE, Unavailable, "was closed"),
        (OK[:-1] + CLOSE, Unavailable, "was closed"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", Unavailable, "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 100_000, Unavailable, "not HTTP"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + b"1" * 1001, SaysoError, "too large"),
    ],
    ids=["nothing", "cut short", "another protocol", "endless head", "endless body"],
)
async def test_a_broken_reply_is_an_error_and_spoils_no_later_call(start, kept_open, monkeypatch, reply, error, words):
    monkeypatch.setattr(connections, "LARGEST_REPLY", 1000)
    transport = kept_open((await start(reply)).url)
    with pytest.raises(error, match=words):
        await post(transport)
    assert await post(transport) == 42


async def test_an_idle_connection_is_dropped_if_it_speaks_or_closes_or_grows_old(start, kept_open, monkeypatch):
    server = await start()
    transport = kept_open(server.url)
    for spoil in (lambda writer: writer.write(OK.replace(b"42", b"66")), lambda writer: writer.write_eof()):
        assert await post(transport) == 42
        spoil(server.writers[-1])
        await server.ended.wait()
        server.ended.clear()
    assert await post(transport) == 42
    monkeypatch.setattr(connections, "IDLE_S", -1)
    assert (await post(transport), len(server.writers)) == (42, 4)


async def test_only_a_read_is_sent_again_when_a_used_connection_closes(start, kept_open):
    server = await start(OK, CLOSE, OK, CLOSE)
    transport = kept_open(server.url)
    assert [await get(transport), await get(transport)] == [42, 42]
    with pytest.raises(Unavailable):
        await post(transport)
    assert [head.split()[0] for head in server.heads] == ["GET", "GET", "GET", "POST"]


async def test_a_waiting_call_holds_up_no_other_and_its_connection_closes_when_it_is_cancelled(start, kept_open):
    server = await start(b"")
    transport = kept_open(server.url)
    waiting = asyncio.create_task(post(transport))
    await server.asked.wait()
    assert await post(transport) == 42
    waiting.cancel()
    await server.ended.wait()
    assert [writer.is_closing() for writer in server.writers] == [True, False]


async def test_a_lone_call_names_its_host_and_quotes_its_target_and_then_closes(start):
    server = await start()
    await get(Transport(f"HTTP://LocalHost:{server.port}/my gate/é%2F/", "secret"), query=Filter(code="a&b=\r\n"))
    await server.ended.wait()
    assert server.heads[0].split("\r\n")[:3] == [
        "GET /my%20gate/%C3%A9%2F/v1/x?code=a%26b%3D%0D%0A HTTP/1.1",
        f"Host: localhost:{server.port}",
        "Authorization: Bearer secret",
    ]


@pytest.mark.parametrize(
    "url",
    ["ftp://a", "http://", "http://a:x", "http://a:70000", "http://a b", "http://a..b", "http://u:p@a", "http://["],
)
async def test_a_bad_address_is_refused(url):
    with pytest.raises(SetupError, match="SAYSO_URL must be"):
        await get(Transport(url, "secret"))


async def test_each_address_of_a_host_is_tried(start, monkeypatch):
    server, closed = await start(), free_port()
    for ports in ([closed, server.port], [closed, free_port()]):
        found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)) for port in ports]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, found=found: found)
        if server.port in ports:
            assert await get(Transport("http://localhost", "secret")) == 42
        else:
            with pytest.raises(Unavailable, match=r"\(connection refused\)"):
                await get(Transport("http://localhost", "secret"))


async def test_tls_needs_a_trusted_certificate_for_that_name(start, kept_open, tls, monkeypatch):
    server = await start(tls=tls)
    transport = kept_open(server.url)
    assert [await post(transport), await get(transport), len(server.writers)] == [42, 42, 1]
    server.writers[0].close()
    await server.ended.wait()
    assert [await post(transport), len(server.writers)] == [42, 2]
    with pytest.raises(SetupError, match=r"secure connection.*mismatch"):
        await get(Transport(f"https://localhost:{server.port}", "secret"))
    monkeypatch.delenv("SSL_CERT_FILE")
    connections._tls.cache_clear()
    with pytest.raises(SetupError, match=r"secure connection.*self.signed"):
        await get(Transport(server.url, "secret"))
    assert len(server.heads) == 3


async def test_a_proxy_forwards_plain_http(start, monkeypatch):
    proxy = await start()
    monkeypatch.setenv("HTTP_PROXY", f"me:p%40ss@127.0.0.1:{proxy.port}")
    assert await post(Transport("http://faß.example:8470", "secret")) == 42
    assert proxy.heads[0].startswith("POST http://xn--fa-hia.example:8470/v1/x HTTP/1.1\r\n")
    assert f"Proxy-Authorization: Basic {b64encode(b'me:p@ss').decode()}\r\n" in proxy.heads[0]


@pytest.mark.parametrize("secure_proxy", [False, True])
async def test_a_tunnel_hides_the_token_from_the_proxy_and_its_password_from_the_server(
    start, kept_open, tls, monkeypatch, secure_proxy
):
    proxy = await start(tunnel=tls, tls=tls if secure_proxy else None)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//me:pass@"))
    transport = kept_open("https://sayso.example")
    assert [await post(transport), await post(transport)] == [42, 42]
    connect, first, _ = proxy.heads
    assert connect.startswith("CONNECT sayso.example:443 ")
    assert first.startswith("POST /v1/x HTTP/1.1\r\nHost: sayso.example\r\n")
    assert [("Basic" in head, "secret" in head) for head in (connect, first)] == [(True, False), (False, True)]
    if not secure_proxy:  # when TLS inside TLS fails, asyncio in Python 3.11.7 raises TypeError instead
        with pytest.raises(SetupError, match="mismatch"):
            await get(Transport("https://other.example", "secret"))


async def test_a_proxy_that_refuses_or_is_of_another_kind_is_named(start, monkeypatch):
    proxy = await start(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    with pytest.raises(Unavailable, match="proxy answered HTTP 407"):
        await get(Transport("https://sayso.example", "secret"))
    await proxy.ended.wait()
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://me:hunter2@127.0.0.1:{proxy.port}")
    with pytest.raises(SetupError, match="HTTPS_PROXY must be") as refusal:
        await get(Transport("https://sayso.example", "secret"))
    assert "hunter2" not in str(refusal.value)
