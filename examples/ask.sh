#!/bin/sh
# Ask with curl and jq alone: sh ask.sh orders && drop_table orders
# Needs SAYSO_URL and SAYSO_TOKEN. Exits 0 only on a yes.
set -eu

post() {  # The token goes by standard input, where `ps` cannot see it.
    curl --silent --show-error --fail-with-body --max-time 60 --header @- \
        --header 'Content-Type: application/json' --data "$2" "$SAYSO_URL/v1/requests$1" <<HEADER
Authorization: Bearer $SAYSO_TOKEN
HEADER
}
field() { printf %s "$reply" | jq --raw-output ".$1"; }
fail() { printf 'Not approved: %s\n' "$1" >&2; exit 1; }

# With a lease, the card closes if this script dies. The holder is whoever collects the one yes.
action=$(jq --null-input --arg name "$1" '{tool: "drop_table", args: {name: $name}, lease_s: 60}')
holder=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')

reply=$(post "" "$action") || fail "$reply"
id=$(field id)
while :; do
    reply=$(post "/$id/wait" "{\"holder\": \"$holder\", \"seconds\": 20}") || fail "$reply"
    [ "$(field status)" = pending ] || break
done
[ "$(field granted)" = true ] || fail "$(field reason)"
