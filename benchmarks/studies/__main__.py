"""Usage: python3 -m studies FILTER RESULTS_FOLDER"""

import re
import sys
from pathlib import Path

from . import (
    archives,
    by_name,
    compartments,
    diffs,
    flaws,
    growth,
    listing,
    memcached,
    peers,
    pictures,
    servers,
    starting,
    variants,
)

STUDIES = {
    "peers": peers.study,
    "instructions": peers.instructions_and_memory,
    "starting": starting.study,
    "minizip": archives.study,
    "by_name": by_name.study,
    "pictures": pictures.study,
    "nginx": servers.nginx,
    "apache": servers.apache,
    "memcached": memcached.study,
    "example_server": servers.example,
    "variants": variants.study,
    "compartments": compartments.study,
    "diff_fixes": diffs.libxml2,
    "diff_cycles": diffs.cycles,
    "diff_calls": diffs.calls,
    "listing": listing.study,
    "flaws": flaws.study,
    "growth": growth.study,
    "call_cost": growth.call_cost,
}

for name, study in STUDIES.items():
    if re.search(sys.argv[1], name):
        print(f"\n{name}", flush=True)
        study().write(Path(sys.argv[2]) / name)
