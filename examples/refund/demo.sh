#!/bin/sh
# Works on a copy, so that every demo starts with no run and no payment.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")"/. "$scratch"
cd "$scratch"

# Runs a command with no terminal to prompt at, and checks its exit status.
expect() {
    wanted=$1 status=0
    shift
    printf '\n$ %s\n' "$*"
    "$@" </dev/null 2>&1 || status=$?
    [ "$status" = "$wanted" ]
}

echo '{"order_id": "A-1042"}' >inputs.json
expect 3 touba exec refund.tb --host . --inputs inputs.json --run-id refund-1042 --as clerk
expect 1 touba approve refund-1042 --as clerk --role manager
expect 0 touba approve refund-1042 --as lead --role manager

printf '\n# The process is killed just after the money moves.\n'
expect 137 env REFUND_DEMO_CRASH=1 touba resume refund-1042
expect 0 touba runs show refund-1042
expect 0 touba resume refund-1042

printf '\n# Two refunds of 400 are approved on an order of 500. The tool pays only the first.\n'
echo '{"order_id": "B-2001", "amount": "400"}' >inputs.json
for run in first second; do
    expect 3 touba exec refund.tb --host . --entry RefundPart --inputs inputs.json \
        --run-id $run --as clerk
    expect 0 touba approve $run --as lead --role manager
done
expect 0 touba resume first
expect 1 touba resume second

printf '\n# An agent mistypes an order, and then hears a no. It goes on both times.\n'
echo '{"complaint": "Order B-2001 came late."}' >inputs.json
expect 3 touba exec refund.tb --host . --entry Help --inputs inputs.json --run-id chat --as clerk
expect 0 touba reject chat --as lead --role manager --comment 'Offer a voucher.'
expect 0 touba resume chat

for order in A-1042 B-2001; do
    set -- payments/$order.*
    printf '\nPayments made for %s: %s' $order "$#"
done
echo
