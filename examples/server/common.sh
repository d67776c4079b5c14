# shellcheck shell=bash
# What the drills share. Source it with the server's path in $server.

work=$(mktemp -d)
running=
stop() { [[ -z $running ]] || { kill "$running" 2>/dev/null && wait "$running"; } || true; }
trap 'stop; rm -rf "$work"' EXIT
fail() { echo "FAILED: $1" >&2; cat "$work/log" >&2; exit 1; }

key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
echo "$key" >"$work/key"
seq 2000 >"$work/text"
gzip --keep "$work/text"
mkfifo "$work/started"

# start [NAME=VALUE...]: sets $running and $url.
start() {
  stop
  env "$@" "${server:?}" "$work/key" >"$work/started" 2>"$work/log" &
  running=$!
  read -r _ _ url <"$work/started" || fail "the server did not start"
}

ask() { curl --silent --show-error --noproxy '*' --max-time 60 "$@"; }

# start_load SECONDS: sets $load.
start_load() {
  wrk --threads 2 --connections 16 --duration "${1}s" --timeout 60s --script "$(dirname "${BASH_SOURCE[0]}")/load.lua" \
    "$url" -- "$work/text" "$work/text.gz" >"$work/load" &
  load=$!
}

check_load() {
  wait "$load"
  grep -E '^[1-9][0-9]* good requests, 0 failed$' "$work/load" || fail "$(cat "$work/load")"
}
