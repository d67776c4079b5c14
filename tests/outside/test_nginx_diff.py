"""nginx from Debian's source takes a change to a static function while it serves."""

import http.client
import shutil
import ssl
from contextlib import closing

from rig.build import compart, status
from rig.debian_builds import JOBS, build_flags, call, series_of
from rig.load import Load
from rig.server import children_of
from rig.web import Nginx

from .suite import Suite


class NginxDiff(Suite):
    def builds(self):
        source = shutil.copytree(self.source("nginx"), self.folder / "source")
        for each in series_of(source):
            call("patch", "--strip=1", "--input", each, folder=source)
        flags = build_flags(source)
        options = [
            f"--with-cc-opt={flags['CFLAGS']} -fPIC {flags['CPPFLAGS']}",
            f"--with-ld-opt={flags['LDFLAGS']} -fPIC",
        ]
        options += (
            "--with-compat --with-debug --with-threads --with-http_ssl_module --without-http_rewrite_module".split()
        )
        call("./configure", *options, folder=source)
        call("make", JOBS, folder=source)
        shutil.copy(source / "objs/nginx", self.folder / "old")
        # In the static function ngx_http_header_filter, which every response passes.
        file = source / "src/http/ngx_http_header_filter_module.c"
        text = file.read_text().replace('len = sizeof("HTTP/1.x ") - 1', 'len = 32 + sizeof("HTTP/1.x ") - 1')
        counting = 'static ngx_uint_t served;\nb->last = ngx_sprintf(b->last, "X-Served: %ui" CRLF, ++served);\n'
        before, server_line, after = text.rpartition("    if (r->headers_out.server == NULL) {")
        file.write_text(before + counting + server_line + after)
        call("make", JOBS, folder=source)
        return self.folder / "old", source / "objs/nginx"

    def test_all_workers_take_it_and_lose_nothing(self):
        old, new = self.builds()
        patch = self.folder / "counting.so"
        self.assertIn("changed functions:\n  ngx_http_header_filter\nnew", compart("diff", old, new, "-o", patch))
        call("strip", old)

        def check(prefix):
            with Nginx() as server:
                server.command[0] = old
                server.start([*prefix[:-1], "--control", "--"])
                workers = children_of(server.pid)
                context = ssl.create_default_context(cafile=server.folder / "cert.pem")
                links = [http.client.HTTPSConnection("127.0.0.1", server.port, context=context) for _ in range(20)]

                def counted():
                    """On connections that stay open, which are spread over the workers."""
                    for link in links:
                        link.request("GET", "/1.txt")
                        with closing(link.getresponse()) as answer:
                            answer.read()
                            yield answer.getheader("X-Served") is not None, link.sock.getsockname()

                first = list(counted())
                self.assertEqual({has_it for has_it, _ in first}, {False})
                with Load(server, "/8.txt", [server.ask("/8.txt")[2]], 60) as load:
                    for _ in range(10):
                        self.assertIn("and the same in 2 workers", compart("apply", server.pid, patch))
                        self.assertEqual(list(counted()), [(True, place) for _, place in first])
                        self.assertEqual([len(each["patches"]) for each in status(server.pid)["workers"]], [1, 1])
                        compart("revert", server.pid, "counting")
                        self.assertEqual(list(counted()), first)
                    outcome = load.stop()
                print(f"{outcome.requests} requests, {outcome.failed} failed")
                self.assertEqual((outcome.requests > 100, outcome.failed), (True, 0))
                self.assertEqual(children_of(server.pid)[:2], workers)
                for link in links:
                    link.close()

        self.on_each_backend(check, counting=False)
