"""Real feeds as two tables each, read as plainly as can be and with nothing of attick's.

`ticks` has `time_ns`, and such as `bid_price_1`, `bid_size_1` and `bid_count_1` for each level, with NaN
where one is absent. `messages` has each add, cancel and trade: the `tick` that it belongs to, its `kind`,
`sign`, `price` and `size`, and for adds and cancels the `depth`: the better levels on their side.
"""

import bisect
import gzip
import json
import struct
from collections import Counter
from decimal import Decimal

import databento_dbn
import numpy as np
import pandas as pd
import pyarrow

ADD, CANCEL, TRADE = 1, 2, 3
BID, ASK = 1, -1
SIDES = {"bid": BID, "ask": ASK}
SIGNS = {"B": BID, "A": ASK, "N": 0}
LAST_FLAG, SNAPSHOT_FLAG = 128, 32


class Book:
    """Levels in dictionaries. It notes each message and each tick."""

    def __init__(self, levels):
        self.levels = levels
        self.sizes = {BID: Counter(), ASK: Counter()}
        self.counts = {BID: Counter(), ASK: Counter()}
        self.ranks = {BID: [], ASK: []}
        self.ticks = []
        self.messages = []

    def change(self, side, price, size, orders=0, *, is_message=True):
        ranks, rank = self.ranks[side], -side * price
        depth = bisect.bisect_left(ranks, rank)
        if is_message and size:
            self.messages.append(
                (len(self.ticks), ADD if size > 0 else CANCEL, side, price, abs(size), depth)
            )
        if not self.sizes[side][price]:
            ranks.insert(depth, rank)
        self.sizes[side][price] += size
        self.counts[side][price] += orders
        if not self.sizes[side][price]:
            del ranks[depth]

    def trade(self, sign, price, size):
        self.messages.append((len(self.ticks), TRADE, sign, price, size, 0))

    def tick(self, time_ns):
        tick = {"time_ns": time_ns}
        for name, side in SIDES.items():
            for level, rank in enumerate(self.ranks[side][: self.levels], 1):
                price = -side * rank
                tick[f"{name}_price_{level}"] = float(price)
                tick[f"{name}_size_{level}"] = float(self.sizes[side][price])
                tick[f"{name}_count_{level}"] = self.counts[side][price]
        self.ticks.append(tick)

    def tables(self):
        messages = pd.DataFrame(self.messages, columns=["tick", "kind", "sign", "price", "size", "depth"])
        return pd.DataFrame(self.ticks), messages.astype({"price": float, "size": float})


def with_depths(messages, ticks):
    """For feeds that record each message beside the book that it led to."""
    better = {}
    for name, side in SIDES.items():
        prices = ticks.filter(like=f"{name}_price").iloc[messages.tick].to_numpy()
        better[side] = (side * prices > side * messages.price.to_numpy()[:, None]).sum(axis=1)
    return messages.assign(depth=np.where(messages.sign == BID, better[BID], better[ASK]))


def lobster(path):
    names = ["time", "type", "order", "size", "price", "direction"]
    found = pd.read_csv(path, names=names, dtype={"time": str})
    ticks = pd.read_csv(str(path).replace("_message_", "_orderbook_"), header=None).astype(float)
    parts = ["ask_price", "ask_size", "bid_price", "bid_size"]
    ticks.columns = [f"{parts[at % 4]}_{at // 4 + 1}" for at in ticks.columns]
    ticks["time_ns"] = [round(Decimal(time) * 10**9) for time in found.time]
    kind = found.type.map({1: ADD, 2: CANCEL, 3: CANCEL, 4: TRADE, 5: TRADE})
    sign = found.direction.where(kind != TRADE, -found.direction)
    messages = found[["price", "size"]].assign(tick=found.index, kind=kind, sign=sign).dropna()
    return ticks, with_depths(messages, ticks)


def dbn_records(path):
    """By Databento's own decoder."""
    decoder = databento_dbn.DBNDecoder()
    decoder.write(pyarrow.input_stream(path).read())
    return decoder.decode()[1:]


def databento_mbo(path, levels):
    if ".csv" in path.name:
        records = pd.read_csv(path, parse_dates=["ts_recv", "ts_event"])
        records = records.assign(ts_recv=records.ts_recv.astype("int64"), price=(records.price * 1e9).round())
    else:
        names = ["ts_recv", "ts_event", "action", "side", "price", "size", "order_id", "flags"]
        records = pd.DataFrame(
            [[getattr(each, name) for name in names] for each in dbn_records(path)], columns=names
        )
        records = records.astype({"action": str, "side": str})
    fills = records[records.action == "F"]
    filled = set(zip(fills.order_id, fills.ts_event, strict=True))
    in_snapshot = records["flags"] & SNAPSHOT_FLAG > 0
    ends_snapshot = in_snapshot & ~in_snapshot.shift(-1, fill_value=False)
    records = records.assign(
        in_snapshot=in_snapshot, is_last=(records["flags"] & LAST_FLAG > 0) | ends_snapshot
    )

    book, orders = Book(levels), {}
    for record in records.itertuples():
        side, price, size = SIGNS[record.side], record.price, record.size
        is_flow = not record.in_snapshot and (record.order_id, record.ts_event) not in filled
        old_price, old_size = orders.get(record.order_id, (None, 0))
        if record.action == "T":
            book.trade(side, price, size)
        elif record.action == "C":
            orders[record.order_id] = old_price, old_size - size
            book.change(side, old_price, -size, -(size == old_size), is_message=is_flow)
        elif record.action == "M" and old_size and old_price == price:
            orders[record.order_id] = price, size
            book.change(side, price, size - old_size, is_message=is_flow)
        elif record.action in "AM":
            if old_size:
                book.change(side, old_price, -old_size, -1, is_message=is_flow)
            orders[record.order_id] = price, size
            book.change(
                side, price, size, 1, is_message=is_flow or record.action == "A" and not record.in_snapshot
            )
        if record.is_last:
            book.tick(record.ts_recv)
    return book.tables()


def databento_mbp_1(path):
    """Its trades and counts of orders. A record without the last flag waits for the rest of its event."""
    records = dbn_records(path)
    ticks, trades = [], []
    for record, following in zip(records, [*records[1:], None], strict=True):
        if str(record.action) == "T":
            trades.append((len(ticks), TRADE, SIGNS[str(record.side)], record.price, record.size, 0))
        if record.flags & LAST_FLAG or following is None or following.ts_event != record.ts_event:
            fields = {"price": "px", "size": "sz", "count": "ct"}
            best = record.levels[0]
            tick = {
                f"{side}_{ours}_1": getattr(best, f"{side}_{theirs}")
                for side in SIDES
                for ours, theirs in fields.items()
            }
            ticks.append(tick | {"time_ns": record.ts_recv})
    return pd.DataFrame(ticks), pd.DataFrame(
        trades, columns=["tick", "kind", "sign", "price", "size", "depth"]
    )


def itch(path, levels):
    data, at = path.read_bytes(), 0
    book, orders = Book(levels), {}

    def add(order, side, size, price):
        orders[order] = side, price, size
        book.change(side, price, size, 1)

    def take(order, size=None, is_message=True):
        side, price, resting = orders[order]
        size = resting if size is None else size
        orders[order] = side, price, resting - size
        book.change(side, price, -size, -(size == resting), is_message=is_message)
        return side, price

    while at < len(data):
        (length,) = struct.unpack_from(">H", data, at)
        message, at = data[at + 2 : at + 2 + length], at + 2 + length
        letter, body = chr(message[0]), message[11:]
        if letter in "AF":
            order, side, size, price = struct.unpack_from(">QcI8xI", body)
            add(order, BID if side == b"B" else ASK, size, price)
        elif letter == "E":
            order, size = struct.unpack_from(">QI", body)
            side, price = take(order, size, is_message=False)
            book.trade(-side, price, size)
        elif letter == "C":
            order, size, printable, price = struct.unpack_from(">QI8xcI", body)
            side, _ = take(order, size, is_message=False)
            if printable == b"Y":
                book.trade(-side, price, size)
        elif letter in "XD":
            take(*struct.unpack_from(">QI" if letter == "X" else ">Q", body))
        elif letter == "U":
            order, new_order, size, price = struct.unpack_from(">QQII", body)
            add(new_order, take(order)[0], size, price)
        elif letter == "P":
            size, price = struct.unpack_from(">9xI8xI", body)
            book.trade(0, price, size)
        if letter in "AFECXDUPQB":
            book.tick(int.from_bytes(message[5:11]))
    return book.tables()


def binance(path, levels, ns_per_unit):
    """A symbol begins with its first snapshot, so earlier trades are left out."""
    book, waiting, snapshot_id = Book(levels), [], None

    def set_levels(bids, asks, time_ns, is_message=True):
        for side, changes in ((BID, bids), (ASK, asks)):
            for price, size in np.vectorize(Decimal, otypes=[object])(changes):
                book.change(side, price, size - book.sizes[side][price], is_message=is_message)
        book.tick(time_ns)

    with gzip.open(path, "rt") as lines:
        for line in lines:
            time, text = line.split(" ", 1)
            time_ns, message = int(time) * ns_per_unit, json.loads(text)
            data = message.get("data", {})
            if "lastUpdateId" in message:
                snapshot_id = message["lastUpdateId"]
                set_levels(message["bids"], message["asks"], time_ns, is_message=False)
            elif data.get("e") == "trade" and snapshot_id is not None:
                book.trade(ASK if data["m"] else BID, Decimal(data["p"]), Decimal(data["q"]))
            elif data.get("e") == "depthUpdate":
                waiting.append(data)
            while snapshot_id is not None and waiting:
                update = waiting.pop(0)
                # Futures keep the update that ends at the snapshot; spot markets drop it.
                if update["u"] >= snapshot_id + ("pu" not in update):
                    set_levels(update["b"], update["a"], time_ns)
    return book.tables()
