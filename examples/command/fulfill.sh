#!/bin/sh
# A command backend that hangs on its first attempt, to show the watchdog at work:
#
#   orderd --fulfill-command examples/command/fulfill.sh --heartbeat-timeout 3s
#
# The order is one line of JSON on standard input, which this one has no use for.
set -eu

# Each line on standard error is a heartbeat, and becomes the ticket's progress.
echo "calling the warehouse" >&2

if [ "$ORDERD_ATTEMPT" = 1 ]; then
	# No more heartbeats: the watchdog kills this script and its sleep.
	sleep 3600
fi

echo "packing the parcel" >&2
sleep 1

# Standard output is the receipt. ORDERD_WORK_ID is the same on every attempt, so
# a real warehouse would get it as the key that keeps it from shipping twice. The
# command in docs/backends.md does that, and notices an order that was amended.
printf 'shipped on attempt %s' "$ORDERD_ATTEMPT"
