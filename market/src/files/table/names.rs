//! The one list of the names that people give to a table's columns.
//!
//! Letter case and punctuation do not count: `InstrumentID`, `instrument_id` and `Instrument Id` are one
//! name. Each list is in order of preference, and starts with the name to give with `--rename`.

pub type Names = &'static [&'static str];

pub const SYMBOL: Names = &[
    "symbol",
    "ticker",
    "sym",
    "instrument",
    "instrument_id",
    "stock",
    "raw_symbol",
    "trading_symbol",
    "instrument_name",
    "instrument_code",
    "inst_id",
    "security",
    "security_id",
    "security_code",
    "sec_code",
    "stock_id",
    "stock_code",
    "symbol_id",
    "order_book_id",
    "ts_code",
    "wind_code",
    "ric",
    "isin",
    "cusip",
    "contract",
    "contract_id",
    "pair",
    "product_id",
    "sym_root",
    "product",
    "code",
];
/// Those of [`SYMBOL`] that are also used for a family of instruments, or for something else.
pub const LOOSE_SYMBOL: Names = &["product", "code"];
pub const VENUE: Names = &["venue", "exchange", "exchange_id"];

/// A stated unit comes first, then the receive time, then the venue's.
pub const TIME: Names = &[
    "time_ns",
    "time_us",
    "time_ms",
    "time_s",
    "timestamp_ns",
    "timestamp_us",
    "timestamp_ms",
    "timestamp_s",
    "time_hhmmss",
    "time_hhmmssmmm",
    "time_yyyymmddhhmmss",
    "ts_recv",
    "local_timestamp",
    "timestamp",
    "ts_event",
    "date_time",
    "time",
    "ts",
    "ts_ns",
    "ts_us",
    "ts_ms",
    "ts_s",
    "recv_time",
    "receive_time",
    "receipt_timestamp",
    "received_time",
    "local_time",
    "sip_timestamp",
    "event_time",
    "exchange_timestamp",
    "exchange_time",
    "origin_time",
    "transaction_time",
    "transact_time",
    "update_time",
    "quote_time",
    "md_time",
    "time_m",
];
/// The calendar's day comes before the trading day, which starts on the evening before.
pub const DATE: Names = &["date", "action_day", "md_date", "trade_date", "trading_date", "trading_day"];
/// Added to a time that is in whole seconds.
pub const MILLISECONDS: Names = &["milliseconds", "update_millisec", "millisec"];
/// What pandas and R call a table's index.
pub const INDEX: Names = &["index", "", "unnamed:_0", "__index_level_0__"];

/// What attick's own output says of each row.
pub const STATUS: Names = &["status"];
pub const RESET: Names = &["reset"];
pub const RECIPE: Names = &["recipe"];

/// The words for the ask and for the bid in the name of a level's column. A later pair is tried only if the
/// earlier ones make no whole book, since `buy_volume` beside `bid_size` counts trades.
pub const LEVEL_SIDES: [[Names; 2]; 3] = [
    [&["ask", "asks", "offer", "offers", "ofr"], &["bid", "bids"]],
    [&["ask", "asks", "offer", "offers", "ofr", "a", "s"], &["bid", "bids", "b"]],
    [&["sell", "sells", "sale"], &["buy", "buys"]],
];
pub const LEVEL_PRICE: Names = &["price", "prices", "px", "prc", "p"];
pub const LEVEL_SIZE: Names =
    &["size", "sizes", "siz", "sz", "amount", "qty", "orderqty", "quantity", "volume", "vol", "q", "v"];
pub const LEVEL_COUNT: Names = &["orders", "ct", "cnt", "count", "ordercount", "numorders"];
/// Words that may start or end the name of a level's column.
pub const LEVEL_MARKS: Names = &["best", "level", "lvl", "l"];

/// The columns of a long table, which has a row for each change to a level or an order.
pub const SIDE: Names = &["side", "direction", "is_bid", "is_buy", "is_ask"];
pub const PRICE: Names = &["price", "px"];
pub const SIZE: Names = &["level_size", "size", "amount", "quantity", "qty", "volume", "sz"];
pub const ORDER_ID: Names = &["order_id", "order_ref", "order_number", "oid"];
pub const ACTION: Names = &["action", "update_type", "event_type", "event", "operation", "type"];
pub const SNAPSHOT: Names = &["is_snapshot", "snapshot"];
/// A level's place in the book, counted from the best.
pub const LEVEL_NUMBER: Names = &[
    "level",
    "lvl",
    "depth",
    "position",
    "pos",
    "rank",
    "level_index",
    "level_number",
    "level_no",
    "book_level",
    "depth_level",
    "price_level",
    "md_price_level",
    "md_entry_position_no",
];
/// Names that may stand for [`ORDER_ID`], or for the id of a level, a message or an instrument.
pub const LOOSE_ORDER_ID: Names = &["id", "order", "order_no", "ref", "reference"];

/// What a recording is cut up by.
const PIECES: Names = &["year", "week", "dt", "hour", "minute", "part", "chunk", "batch", "segment"];

/// Words of which the name of a derivative's terms is made.
const TERMS: &str =
    "strike expiry expiration expire exdate maturity tenor delivery right put call putcall callput cp suffix";
/// Words that name an instrument, or a place where it trades.
const IDENTITIES: &str = "symbol sym ticker instrument inst security sec stock contract pair asset coin \
    token market underlying option series ric isin cusip sedol figi permno exchange exch ex venue mic \
    publisher provider source mmid";
/// Words that end the name of something measured or said about a tick.
const MEASURES: &str = "price px prc mid spread open high low close last vwap limit imbalance return ret \
    size sz qty quantity amount volume vol turnover value notional interest oi count cnt ct orders trades \
    messages updates depth level levels time timestamp ts date day ns us ms millisec offset delta latency \
    lag seq sequence seqno seqnum nonce checksum flag flags status state phase session cond condition \
    conditions side direction action event label target signal note notes comment remark rtype snapshot \
    reset recipe";
/// Words that say that a column is about one message or one side, as in `order_id` and `bid_exchange`.
const MESSAGES: &str =
    "order trade update message msg event seq sequence row tick packet channel bid ask offer";

/// What a name says of a column that is not read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    /// It tells instruments apart, like `expiry`.
    Instrument,
    /// It does not, like `volume`.
    Measure,
    /// It does, unless it holds a month of the calendar, like 3 or 2024-03.
    Month,
    /// Its numbers do not, but its words may, like those of `type` or an index.
    OnlyWords,
    Nothing,
}

pub fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| is_same(name, known))
}

pub fn is_same(name: &str, other: &str) -> bool {
    let letters =
        |name| str::chars(name).filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase);
    letters(name).eq(letters(other))
}

pub fn hint(heading: &str) -> Hint {
    let words = words_of(heading);
    let has_any = |list| words.iter().any(|word| is_in(word, list));
    if is_among(heading, INDEX) || is_same(heading, "type") {
        Hint::OnlyWords
    } else if is_among(heading, PIECES) {
        Hint::Measure
    } else if is_same(heading, "month") {
        Hint::Month
    } else if has_any(TERMS) && !has_any("to") {
        Hint::Instrument
    } else if words.last().is_some_and(|word| is_in(word, MEASURES)) {
        Hint::Measure
    } else if has_any(IDENTITIES) || is_among(heading, SYMBOL) && !is_among(heading, LOOSE_SYMBOL) {
        if has_any("bid ask offer") { Hint::Measure } else { Hint::Instrument }
    } else if has_any(MESSAGES) && has_any("id no num number type bid ask offer") {
        Hint::Measure
    } else {
        Hint::Nothing
    }
}

/// A long word also counts at the end of one that was run together, as in `LASTPRICE`.
fn is_in(word: &str, list: &str) -> bool {
    const LONG_WORD_LETTERS: usize = 5;
    list.split(' ').any(|known| word == known || known.len() >= LONG_WORD_LETTERS && word.ends_with(known))
}

/// The words in lower case: `PreOpenInterest_2` has `pre`, `open` and `interest`.
fn words_of(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for letter in heading.chars() {
        if !letter.is_alphabetic() || after_lower_case && letter.is_uppercase() {
            spaced.push(' ');
        }
        if letter.is_alphabetic() {
            spaced.extend(letter.to_lowercase());
        }
        after_lower_case = letter.is_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}
