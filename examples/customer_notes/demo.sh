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

echo '{"customer": "c-104", "note": "Prefers email"}' >inputs.json
step toubac compile notes.tb -o notes.air.json
step touba exec notes.air.json --host . --inputs inputs.json --trace-out trace.json
step touba inspect trace.json

printf '\n# The same program, where the host grants only reading. The handler never starts.\n'
if step touba exec notes.air.json --host . --resources read_only.resources.json --inputs inputs.json
then
    echo "That write should have been refused." >&2
    exit 1
fi
