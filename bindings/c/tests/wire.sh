#!/bin/sh
# Plays recordings over loopback to the C++ gateway, which must publish what `attick replay` writes, and whose
# journal must replay to the bit: also when packets are lost, and when it is killed and started again. Usage:
# wire.sh MOLD_GATEWAY MOLD_SENDER ATTICK
set -eu
gateway=$1
sender=$2
attick=$3
work=$(mktemp -d)
running=
trap 'kill $running 2>/dev/null || true; rm -rf "$work"' EXIT

# Waits for a condition while the gateway lives. The limit only turns a hang into a failure.
await() {
    for _ in $(seq 30000); do
        "$@" && return
        kill -0 "$gateway_pid" 2>/dev/null || { "$@"; return; }
        sleep 0.01
    done
    return 1
}

start_gateway() {
    : >"$day/log"
    # Unquoted, so that each name is an argument.
    "$gateway" "$1" "$day" - $symbols >>"$day/log" &
    gateway_pid=$!
    running="$running $gateway_pid"
    await grep -q '^listening' "$day/log"
    port=$(sed -n 's/^listening on port //p' "$day/log")
}

# Begins a day with the arguments of a feed.
begin() {
    day=$(mktemp -d -p "$work")
    "$attick" replay "$@" --out "$day/expected.csv" >/dev/null
    symbols=$(sed 1d "$day/expected.csv" | cut -d, -f1 | sort -u)
    start_gateway 0
    "$sender" --port "$port" --lose-every 7 --linger 300 --pause "$pause" "$@" &
    sender_pid=$!
    running="$running $sender_pid"
}

end() {
    await grep -q '^the session has ended' "$day/log"
    wait "$gateway_pid"
    kill "$sender_pid"
    wait "$sender_pid" 2>/dev/null || true
    running=
    "$attick" verify "$day/day.journal" | grep 'each the same to the bit'
    "$attick" replay "$day/day.journal" --out "$day/replayed.csv" >/dev/null
    cmp "$day/expected.csv" "$day/replayed.csv"
}

play() {
    echo "playing $*"
    begin "$@"
    end
    # `tail` has two columns more: when each was published, and by which model.
    "$attick" tail "$day/ring" --from-start 2>/dev/null | cut -d, -f1-4,7- | cmp "$day/expected.csv"
}

pause=100
play --ticks 2000
grep 'after [1-9][0-9]* requests' "$day/log"

journal_is_over() { [ "$(wc -c <"$day/day.journal")" -gt "$1" ]; }
pause=20000
begin --ticks 3000
for bytes in 50000 200000 400000; do
    await journal_is_over $bytes
    kill -KILL "$gateway_pid"
    wait "$gateway_pid" 2>/dev/null || true
    running=$sender_pid
    start_gateway "$port"
    grep '^going on from message' "$day/log"
done
end

if [ -z "${ATTICK_TEST_DATA:-}" ]; then
    echo "skipped the gateway on real feeds: ATTICK_TEST_DATA is not set" >&2
    case ",${ATTICK_MAY_SKIP-recordings}," in *,recordings,*) exit 0 ;; *) exit 1 ;; esac
fi
pause=100
play "$ATTICK_TEST_DATA/itch/locate-13-10k.bin"
# The Rust tests take the whole of these through their own decoders.
for feed in databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst databento/futures_mbp-1_* databento/ARL.mbo.csv.gz \
    binance/spot_btcusdt_20240808.gz binance/usdm_btcusdt_20230404.gz lobster/aapl-50-levels \
    tardis/binance-futures_book_snapshot_5_BTCUSDT.csv; do
    play "$ATTICK_TEST_DATA"/$feed --ticks 3000
done
