#!/bin/sh
# Starts the desk. Any options go to `touba serve`, such as --model PROVIDER:NAME or --port N.
set -eu
cd "$(dirname "$0")"
umask 077

toubac check desk.tb --host .
mkdir -p data/outbox
[ -s data/seal.key ] || touba seal keygen data/seal.key >&2
[ -s data/mail.key ] || python3 -c 'import secrets; print(secrets.token_hex(32))' >data/mail.key
[ -s touba.people.json ] || touba token create mia --can decide --role manager >data/manager.token
echo "To sign in to the inbox, use the token in $PWD/data/manager.token." >&2

case " $*" in
    *" --model"*) ;;
    *) set -- --agent-decision-provider scripted_model.py "$@" ;;
esac
MAIL_KEY=$(cat data/mail.key) exec touba serve desk.tb --host . \
    --signature-secret-env MAIL_KEY --traces data/traces --seal-key data/seal.key "$@"
