"""The receiver for throughput: nginx on loopback, which counts the requests it answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import trustme

from tests.harness.programs import free_port, nginx_serving

CONFIG = """
    access_log off; keepalive_requests 100000000;
    server {{
        listen 127.0.0.1:{plain} backlog=4096;
        listen 127.0.0.1:{tls} ssl backlog=4096;
        ssl_certificate server.pem; ssl_certificate_key server.pem; ssl_protocols TLSv1.2 TLSv1.3;
        location = /status {{ stub_status; }}
        location = /fails {{ return 500; }}
        # A refusal is the only answer that nginx can delay without a module, so it is turned into a 200.
        location /slow {{ auth_delay 200ms; auth_basic a; auth_basic_user_file a; error_page 401 =200 @ok; }}
        location /hangs {{ auth_delay 5s; auth_basic a; auth_basic_user_file a; error_page 401 =200 @ok; }}
        location @ok {{ return 200 ok; }}
        location / {{ return 200 ok; }}
    }}
"""


class Nginx:
    def __init__(self, folder: Path) -> None:
        self.ports = {"http": free_port(), "https": free_port()}
        self.ca_file = folder / "ca.pem"
        self._polls = 0

    def origin(self, scheme: str) -> str:
        return f"{scheme}://127.0.0.1:{self.ports[scheme]}"

    def received(self) -> int:
        """Requests so far, not counting those that asked for this number."""
        connection = HTTPConnection("127.0.0.1", self.ports["http"], timeout=10)
        connection.request("GET", "/status")
        total = int(connection.getresponse().read().split()[9])
        connection.close()
        self._polls += 1
        return total - self._polls


@contextmanager
def running_nginx(folder: Path) -> Iterator[Nginx]:
    nginx, authority = Nginx(folder), trustme.CA()
    authority.cert_pem.write_to_path(nginx.ca_file)
    nginx.ca_file.chmod(0o644)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    with nginx_serving(folder, CONFIG.format(plain=nginx.ports["http"], tls=nginx.ports["https"])):
        yield nginx
