#!/bin/sh
# Works on a copy, so that every demo starts with an empty memory.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")"/. "$scratch"
cd "$scratch"

step() {
    printf '\n$ %s\n' "$*"
    "$@" 2>&1
}

echo '{"note": "Prefers email"}' >note.json
echo '{"topic": "email"}' >topic.json
run="touba exec notes.air.json --host ."
step toubac compile notes.tb -o notes.air.json
step $run --entry LogCall --for customer=c-104 --inputs note.json
step $run --entry Brief --for customer=c-104 --inputs topic.json --trace-out trace.json
step touba inspect trace.json

printf '\n# The same question for another customer. The note is out of reach.\n'
step $run --entry Brief --for customer=c-205 --inputs topic.json

printf '\n# The same write, where the host grants only reading. It never reaches the store.\n'
if step $run --entry LogCall --for customer=c-104 --inputs note.json \
    --resources read_only.resources.json
then
    echo "That write should have been refused." >&2
    exit 1
fi
