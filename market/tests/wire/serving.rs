//! The symbols that a decoder serves, which may change at any time.

use attick_market::{Decoder, Event, Format, Kind, Recipe, Status, WireFormat};

use crate::rig::{Recorded, STREAMS, case, decode, statuses};

#[test]
fn only_the_served_symbols_have_events_and_under_their_own_ids() {
    for (wire, format) in STREAMS {
        let recorded = Recorded::simulated(format, 1, 300);
        let slot = recorded.symbols.iter().position(|name| name == "SIM1").unwrap() as u32;
        let expected = recorded.events.iter().filter(|event| event.symbol == slot);
        let expected: Vec<_> = expected.map(|&event| Event { symbol: 4_000_000, ..event }).collect();
        let mut decoder = Decoder::new(wire);
        decoder.serve(if wire == WireFormat::Binance { "sim1" } else { "SIM1" }, 4_000_000);
        decoder.serve("ABSENT", 1);

        let (early, late) = recorded.bytes.split_at(recorded.bytes.len() * 9 / 10);
        let events = decode(&mut decoder, [early]);
        assert!(
            !events.is_empty() && events.len() < expected.len() && expected.starts_with(&events),
            "{wire}"
        );
        decoder.stop_serving(4_000_000);
        assert_eq!(decode(&mut decoder, [late]), [], "{wire}");
    }
}

#[test]
fn a_symbol_that_is_served_late_is_never_ok_with_a_book_that_lacks_orders() {
    for (wire, format) in STREAMS {
        let recorded = Recorded::simulated(format, 2, 600);
        let whole = statuses(&recorded.events).len();
        let first_symbol = recorded.events.iter().find(|event| event.last).unwrap().symbol;
        // Some of these cuts fall inside a snapshot.
        for percent in (2..60).step_by(3) {
            let (early, late) = recorded.bytes.split_at(recorded.bytes.len() * percent / 100);
            let mut decoder = Decoder::new(wire);
            assert_eq!(decode(&mut decoder, [early]), []);
            decoder.serve(&recorded.symbols[first_symbol as usize], 0);
            let statuses = statuses(&decode(&mut Decoder::restore(&decoder.save()).unwrap(), [late]));
            assert!(!statuses.contains(&Status::Ok) && statuses.len() < whole, "{wire} from {percent}%");
            // Binance's updates wait for a snapshot.
            assert_eq!(statuses.is_empty(), wire == WireFormat::Binance, "{wire} from {percent}%");
        }
    }
}

#[test]
fn an_itch_stock_served_before_its_first_order_is_whole_and_keeps_its_halt() {
    let recorded = Recorded::of(&case("itch/absent_from_spin.itch"));
    let first_add =
        (0..recorded.bytes.len()).find(|&at| recorded.bytes[at..].starts_with(b"\0\x24A")).unwrap();
    let (early, late) = recorded.bytes.split_at(first_add);
    let mut decoder = Decoder::new(WireFormat::Itch);
    decode(&mut decoder, [early]);
    recorded.symbols.iter().zip(0..).for_each(|(name, slot)| decoder.serve(name, slot));
    let expected = statuses(&recorded.events);
    assert!(expected.contains(&Status::Halted));
    assert_eq!(statuses(&decode(&mut Decoder::restore(&decoder.save()).unwrap(), [late])), expected);

    let recorded = Recorded::simulated(Format::Itch, 1, 20);
    let first_add =
        (0..recorded.bytes.len()).find(|&at| recorded.bytes[at..].starts_with(b"\0\x24A")).unwrap();
    let mut decoder = Decoder::new(WireFormat::Itch);
    decode(&mut decoder, [&recorded.bytes[..first_add]]);
    decoder.serve("SIM", 0);
    assert_eq!(statuses(&decode(&mut decoder, [&recorded.bytes[first_add..]])).last(), Some(&Status::Ok));
}

#[test]
fn a_schema_that_is_too_poor_for_the_recipe_is_refused_as_in_a_replay() {
    let recorded = Recorded::of(&case("databento/bbo-1s.dbn"));
    for (recipe, lack) in
        [(r#"{"levels": 10}"#, "10 levels"), (r#"{"levels": 1, "columns": ["trade_flow"]}"#, "trades")]
    {
        let mut decoder = recorded.decoder(WireFormat::Dbn);
        decoder.require(&Recipe::from_json(recipe).unwrap());
        let error = decoder.decode(&recorded.bytes, 0, |events, _| panic!("{events:?}")).unwrap_err();
        assert!(
            error.to_string().contains(&format!("expected the {lack} that the features need")),
            "{error}"
        );
    }
}

#[test]
fn a_binance_connection_with_no_trades_is_reported_until_one_comes() {
    let mut decoder = Decoder::new(WireFormat::Binance);
    decoder.serve("AB", 0);
    decoder.require(&Recipe::from_json(r#"{"levels": 1, "columns": ["trade_flow"]}"#).unwrap());
    let mut complaints = Vec::new();
    for minute in 0..30_u64 {
        let fields = match minute {
            12 => r#""e":"trade","t":1,"p":"101","q":"1","m":false"#,
            _ => r#""e":"bookTicker","u":1,"b":"100","B":"1","a":"101","A":"2""#,
        };
        let message = format!(r#"{{{fields},"s":"AB","E":{}}}"#, 1_700_000_000_000 + 60_000 * minute);
        if let Err(error) = decoder.decode(message.as_bytes(), 0, |_, _| {}) {
            assert!(error.to_string().ends_with("subscribe to trade or aggTrade"), "{error}");
            complaints.push(minute);
        }
    }
    assert_eq!(complaints, [5, 10]);
    assert!(Decoder::restore(&decoder.save()).unwrap().supply().contents.trades);
}

const BINANCE_BOOK: &str = r#""e":"bookTicker","u":1,"b":"100","B":"1","a":"101","A":"2""#;

fn binance_message(fields: &str, minute: u64) -> String {
    format!(r#"{{{fields},"s":"AB","E":{}}}"#, 1_700_000_000_000 + 60_000 * minute)
}

/// It needs trades, and has had some on a connection that has now broken.
fn disconnected_after_a_trade() -> Decoder {
    let mut decoder = Decoder::new(WireFormat::Binance);
    decoder.serve("AB", 0);
    decoder.require(&Recipe::from_json(r#"{"levels": 1, "columns": ["trade_flow"]}"#).unwrap());
    let trade = r#""e":"trade","t":1,"p":"101","q":"1","m":false"#;
    decode(
        &mut decoder,
        [(BINANCE_BOOK, 0), (BINANCE_BOOK, 1), (trade, 1)]
            .map(|(fields, minute)| binance_message(fields, minute)),
    );
    assert!(decoder.supply().contents.trades);
    decoder.disconnect(|_, _| {});
    decoder
}

#[test]
fn each_binance_connection_must_show_its_own_trades() {
    let restored = Decoder::restore(&disconnected_after_a_trade().save()).unwrap();
    for mut decoder in [disconnected_after_a_trade(), restored] {
        // These have no time, and the hour with no connection does not count.
        let untimed_book = format!(r#"{{{BINANCE_BOOK},"s":"AB"}}"#);
        decode(&mut decoder, [r#"{"result":null,"id":1}"#, &untimed_book]);
        let complains = |&minute: &u64| {
            decoder.decode(binance_message(BINANCE_BOOK, minute).as_bytes(), 0, |_, _| {}).is_err()
        };
        assert_eq!((60..72).filter(complains).collect::<Vec<_>>(), [65, 70]);
        assert!(!decoder.supply().contents.trades);
        assert!(decoder.finish(|_, _| {}).is_err());
    }
    disconnected_after_a_trade().finish(|_, _| {}).unwrap();
}

#[test]
fn a_new_binance_connection_may_bring_the_other_stream_of_trades() {
    let mut decoder = disconnected_after_a_trade();
    let trade = r#""e":"aggTrade","a":2,"p":"101","q":"1","m":false"#;
    let events = decode(&mut decoder, [binance_message(BINANCE_BOOK, 2), binance_message(trade, 2)]);
    assert_eq!(events.last().unwrap().kind, Kind::Trade);
    assert!(decoder.supply().contents.trades);
}
