"""Debian's web servers, with TLS and gzip, on files of text."""

import os
import random
import stat
import subprocess
from collections.abc import Sequence
from functools import cache

from .build import BUILD, Word
from .server import Server, children_of, installed, wait_until


@cache
def sample_text(size: int) -> bytes:
    """Words with the skewed frequencies of prose, which deflate to about a third."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlucmfwyp", k=chance.randint(2, 9))) for _ in range(2_000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return " ".join(chance.choices(words, weights, k=size // 3 + 1)).encode()[:size]


@cache
def key_and_certificate() -> tuple[str, str]:
    """Made once, since finding the primes takes seconds on an emulated CPU."""
    request = "req -x509 -newkey rsa:2048 -noenc -keyout - -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    both = subprocess.run(["openssl", *request.split()], capture_output=True, text=True, check=True).stdout
    key, *certificate = both.partition("-----BEGIN CERTIFICATE")
    return key, "".join(certificate)


class WebServer(Server):
    """Serves /1.txt, /8.txt, /64.txt and /1024.txt, named for their KiB."""

    scheme = "https"

    def __init__(self) -> None:
        super().__init__()
        (self.folder / "www").mkdir()
        sample = sample_text(1_024 << 10)
        for size in (1, 8, 64, 1_024):
            file = self.folder / f"www/{size}.txt"
            file.write_bytes(sample[: size << 10])
            os.utime(file, (1e9, 1e9))
        for name, text in zip(("key.pem", "cert.pem"), key_and_certificate(), strict=True):
            (self.folder / name).write_text(text)
        self.command: list[Word] = []

    def start(self, prefix: Sequence[Word] = ()) -> None:
        self.prefix = prefix
        self.launch([*prefix, *self.command])

    def restart(self) -> None:
        self.stop()
        self.start(self.prefix)


class Nginx(WebServer):
    def __init__(self, gzip_level: int = 6) -> None:
        super().__init__()
        # Workers load compart's plug-ins themselves.
        is_public = all(each.stat().st_mode & stat.S_IXOTH for each in (BUILD, *BUILD.parents))
        scratch = " ".join(
            f"{each}_temp_path scratch;" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; worker_processes 2; pid nginx.pid; error_log stderr warn;
            {"user root;" if os.geteuid() == 0 and not is_public else ""}
            events {{}}
            http {{
              access_log off; keepalive_requests 100000000; {scratch}
              gzip on; gzip_types text/plain; gzip_comp_level {gzip_level};
              server {{
                listen 127.0.0.1:{self.port} ssl reuseport; root www;
                ssl_certificate cert.pem; ssl_certificate_key key.pem;
                location /private/ {{ alias www/; auth_basic private; auth_basic_user_file users; }}
              }}
            }}""")
        (self.folder / "users").write_text("user:$6$salt$hash\n")
        self.command = [installed("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def start(self, prefix: Sequence[Word] = ()) -> None:
        super().start(prefix)
        wait_until(lambda: len(children_of(self.pid)) == 2)


class Apache(WebServer):
    scheme = "http"

    def __init__(self, model: str) -> None:
        """`model` is prefork or event."""
        super().__init__()
        modules = (f"mpm_{model}", "authz_core", "filter", "deflate")
        loads = "\n".join(f"LoadModule {each}_module /usr/lib/apache2/modules/mod_{each}.so" for each in modules)
        workers = "StartServers 16\nMaxSpareServers 32" if model == "prefork" else "StartServers 2\nServerLimit 2"
        (self.folder / "apache.conf").write_text(f"""{loads}
            {workers}
            MaxRequestWorkers {17 if model == "prefork" else 50}
            {"User nobody" if os.geteuid() == 0 else ""}
            {"Group nogroup" if os.geteuid() == 0 else ""}
            Listen 127.0.0.1:{self.port}
            ServerName localhost
            PidFile apache.pid
            ErrorLog log
            DocumentRoot www
            MaxKeepAliveRequests 0
            SetOutputFilter DEFLATE
            """)
        self.command = [installed("apache2"), "-d", self.folder, "-f", "apache.conf", "-DFOREGROUND"]
