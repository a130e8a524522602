"""Serving the site to a phone on the local network."""

import ssl
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path, PurePosixPath

import ifaddr
import numpy as np
import zxingcpp

from bitlens.edge.certificates import self_signed
from bitlens.edge.errors import BitlensError, one_line
from bitlens.export.bundles.web.writing import TYPES, Site

EVERYWHERE = "0.0.0.0"
_VIRTUAL = ("br-", "docker", "tun", "utun", "veth", "virbr", "vmnet")


def own_addresses() -> list[str]:
    """This machine's IPv4 addresses, with those that a phone most likely reaches first."""
    ranked = [
        (
            address.is_loopback,
            address.is_link_local,
            adapter.name.startswith(_VIRTUAL),
            str(address),
        )
        for adapter in ifaddr.get_adapters()
        for address in (ip_address(x.ip) for x in adapter.ips if isinstance(x.ip, str))
    ]
    return [x[-1] for x in sorted(ranked, key=lambda x: x[:-1])]


def secured_for(addresses: list[str]) -> tuple[ssl.SSLContext, str]:
    """With a new certificate, whose key is not kept, and that certificate's fingerprint."""
    made, context = (
        self_signed("bitlens scanner", addresses),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "both.pem")).write_bytes(made.key + made.certificate)
        context.load_cert_chain(path)
    return context, made.fingerprint


@contextmanager
def serving(site: Site, host: str, port: int, tls: ssl.SSLContext | None = None) -> Iterator[int]:
    """Gives the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 60

        def handle(self) -> None:
            with suppress(OSError):  # a browser hangs up until its user accepts the certificate
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            name = path[1:] + ("index.html" if path.endswith("/") else "")
            if name not in site:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", TYPES[PurePosixPath(name).suffix])
            self.send_header("Content-Length", str(len(content := site[name])))
            self.end_headers()
            for start in range(0, len(content), 2**16):  # each piece has the whole timeout
                self.wfile.write(content[start : start + 2**16])

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise BitlensError(f"cannot serve {host}, port {port}: {one_line(error)}") from error
    if tls:  # each handshake waits for its own thread, so that a slow one holds up no other
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


def qr_lines(text: str) -> list[str]:
    """A QR code in half blocks, whose ink is its dark modules."""
    code = zxingcpp.create_barcode(text, zxingcpp.QRCode)
    dark = np.asarray(zxingcpp.write_barcode_to_image(code)) < 128
    dark = np.pad(dark, ((0, len(dark) % 2), (0, 0)))
    return ["".join(" ▀▄█"[x] for x in row) for row in dark[::2] + 2 * dark[1::2]]
