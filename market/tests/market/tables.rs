//! LOBSTER, Tardis and plain tables, and text as people save it.

use attick_market::{Feed, FeedError, FeedOptions, Purpose, Recipe};

use crate::support::{Replay, files, gzip, replay, replay_bytes, replay_files};

const MESSAGES: &str =
    "34200.004241176,1,11,18,5853300,1\n34200.1,7,0,0,-1,-1\n34200.2,7,0,0,0,-1\n34200.3,7,0,0,1,-1\n";
const BOOK_ROW: &str = "5859400,200,5853300,18,9999999999,0,5853050,150\n";
const TARDIS: &str = "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n";
const TABLE: &str = "symbol,time_ns,ask_price_1,ask_size_1,bid_price_1,bid_size_1\n\
    X,1000,0.29,1.5,0.28,200\nX,3000,1234.5,7,,\n";

/// The ways of saving a file that need no header.
fn resaved(text: &str) -> Vec<Vec<u8>> {
    let each_line = |change: &dyn Fn(usize, &str) -> String| -> String {
        text.lines().enumerate().map(|(number, line)| change(number, line) + "\n").collect()
    };
    let has_header = text.starts_with(char::is_alphabetic);
    let texts = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.trim_end().into(),
        format!("\u{feff}{text}"),
        format!("Order book, 2012\n# exported by hand\n\n{text}"),
        text.replace('\n', "\n\n,,,\n"),
        text.replace(',', ";"),
        text.replace(',', ";").replace('.', ","),
        text.replace(',', "\t"),
        text.replace(',', " , "),
        each_line(&|_, line| format!("{line},")),
        each_line(&|_, line| format!("\"{}\"", line.replace(',', "\",\""))),
        each_line(&|number, line| if has_header && number == 0 { line.to_uppercase() } else { line.into() }),
        each_line(&|number, line| {
            if has_header && number == 0 { format!(",{line}") } else { format!("{number},{line}") }
        }),
        text.replace(",200", ",2E+02").replace("0.29", "2.9e-1").replace("5853300", "5.8533e6"),
    ];
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.into_iter().map(String::into_bytes).chain([utf16, gzip(text.as_bytes())]).collect()
}

#[test]
fn tables_read_the_same_however_they_were_saved() {
    let tardis = format!(
        "{TARDIS}e,X,1,1585699200355684,true,ask,0.29,200\ne,X,1,1585699200355685,false,bid,0.125,1.5\n"
    );
    assert_eq!(replay_bytes(TABLE).briefs(), ["ok 200@0.28 / 1.5@0.29", "one_sided / 7@1234.5"]);
    for clean in [TABLE, &tardis] {
        for saved in resaved(clean) {
            let found = replay_bytes(&saved);
            assert_eq!(
                (found.end.err(), found.ticks),
                (None, replay_bytes(clean).ticks()),
                "{}",
                String::from_utf8_lossy(&saved)
            );
        }
    }
}

#[test]
fn notes_units_and_unnamed_columns_change_nothing() {
    let (header, rows) = TABLE.split_once('\n').unwrap();
    let noted: String =
        rows.lines().map(|row| format!("\"two\r\n\nlines, \"\"quoted\"\"\",{row}\n")).collect();
    let noted = format!("note,{header}\n{noted}");
    for text in [
        &noted,
        &format!("{header}\ntext,ns,USD,lots,USD,lots\n{rows}"),
        &format!("{header},\n{}", rows.replace('\n', ",7\n")),
    ] {
        assert_eq!(replay_bytes(text).ticks(), replay_bytes(TABLE).ticks(), "{text}");
    }
    replay_bytes(noted + "cut,X").assert_fails_with("line 8: expected 7 cells, found 2");
    replay_bytes(format!("{header}\nX,1\n{rows}")).assert_fails_with("line 2: expected 6 cells, found 2");
}

#[test]
fn a_lobster_pair_reads_the_same_however_it_was_saved_or_named() {
    let books = BOOK_ROW.repeat(4);
    let pair = |messages: &[u8], books: &[u8]| {
        replay_files(&[("AAPL_message_5.csv", messages), ("AAPL_orderbook_5.csv", books)])
    };
    let clean = pair(MESSAGES.as_bytes(), books.as_bytes()).ticks();
    let briefs: Vec<_> = clean.iter().map(|tick| format!("{} {}", tick.symbol, tick.brief())).collect();
    assert_eq!(
        briefs,
        ["ok", "halted", "halted", "ok"]
            .map(|status| format!("AAPL {status} 18@585.33 150@585.305 / 200@585.94"))
    );
    assert_eq!(clean[0].time_ns, 34_200_004_241_176);

    let headed = [
        (
            "Time,Type,Order ID,Size,Price,Direction\n",
            "AskPrice1,AskSize1,BidPrice1,BidSize1,AskPrice2,AskSize2,BidPrice2,BidSize2\n",
        ),
        ("0,1,2,3,4,5\n", "0,1,2,3,4,5,6,7\n"),
    ];
    let headed = headed.map(|(first, second)| {
        (format!("{first}{MESSAGES}").into_bytes(), format!("{second}{books}").into_bytes())
    });
    let with_firm = (MESSAGES.replace('\n', ",null\n").into_bytes(), books.clone().into_bytes());
    for (messages, books) in
        resaved(MESSAGES).into_iter().zip(resaved(&books)).chain(headed).chain([with_firm])
    {
        let (folder, paths) = files(&[("AAPL_message_5.csv", &messages), ("AAPL_orderbook_5.csv", &books)]);
        for found in [replay(&paths[0]), replay(&paths[1]), replay(folder.path())] {
            assert_eq!(
                (found.end.err(), &found.ticks),
                (None, &clean),
                "{}",
                String::from_utf8_lossy(&messages)
            );
        }
    }
    assert_eq!(replay_files(&[("AAPL.b", &*books), ("AAPL.m", MESSAGES)]).ticks(), clean);
}

#[test]
fn a_broken_lobster_pair_is_refused() {
    let pair =
        |books: String| replay_files(&[("A_message.csv", MESSAGES.into()), ("A_orderbook.csv", books)]);
    pair(BOOK_ROW.repeat(3)).assert_fails_with("A_message.csv: line 4: expected as many rows as in");
    pair(BOOK_ROW.repeat(5)).assert_fails_with("A_orderbook.csv: line 5: expected as many rows as in");
    pair(BOOK_ROW.repeat(4).replace("5859400", "585.94"))
        .assert_fails_with("line 1, column 1: expected a price times 10000");
    pair(BOOK_ROW.repeat(4).replacen("5859400", "#DIV/0!", 1)).assert_fails_with("line 1, column 1");
    replay_bytes(MESSAGES).assert_fails_with("expected LOBSTER's orderbook file");
}

#[test]
fn a_tardis_snapshot_replaces_the_book_wherever_a_buffer_ends() {
    let rows = "e,X,1,1,false,bid,50,1\ne,X,2,2,true,bid,100,1\ne,X,2,2,true,bid,99,1\n\
        e,X,3,3,false,bid,99,2\ne,X,4,4,true,bid,98,1\ne,X,5,5,true,bid,97,1\n";
    for padding in 0..rows.len() {
        let text = format!("{TARDIS}{}{rows}", "\n".repeat((1 << 16) - TARDIS.len() - padding));
        assert_eq!(
            replay_bytes(text).briefs(),
            ["1@100 1@99", "1@100 2@99", "1@98", "1@97"].map(|bids| format!("one_sided {bids} /"))
        );
    }
    // One group over many batches is still one tick.
    let deep: String =
        (1..=5000).map(|price| format!("e,X,1,1,true,ask,{price},1\nf,X,1,1,true,ask,{price},2\n")).collect();
    let ticks =
        Replay::of(&files(&[("deep", format!("{TARDIS}{deep}"))]).1, FeedOptions::default(), usize::MAX)
            .ticks();
    assert_eq!(
        ticks.iter().map(|tick| (&*tick.symbol, tick.asks.len())).collect::<Vec<_>>(),
        [("X", 5000), ("X@f", 5000)]
    );
}

#[test]
fn book_columns_go_by_their_usual_names() {
    for header in [
        "ask_px_00,ask_sz_00,bid_px_00,bid_sz_00",
        "asks[0].price,asks[0].amount,bids[0].price,bids[0].amount",
        "Ask,Ask Size,Bid,Bid Size",
        "best_ask_price,best_ask_qty,best_bid_price,best_bid_qty",
        "L1-AskPrice,L1-AskVol,L1-BidPrice,L1-BidVol",
    ] {
        let ticks = replay_bytes(format!("Date,Time,{header}\n2024-01-02,09:30:00.5,2,3,1,4\n")).ticks();
        assert_eq!(
            (ticks[0].brief(), ticks[0].time_ns),
            ("ok 4@1 / 3@2".into(), 1_704_187_800_500_000_000),
            "{header}"
        );
    }
}

#[test]
fn damage_and_doubt_are_refused_at_their_place_after_the_ticks_before() {
    for (row, message) in [
        ("X,3,1.2.3,1,1,1", "line 4, column 3 (ask_price_1): expected a number, found \"1.2.3\""),
        ("X,3,\"1,234\",1,1,1", "no thousands separator"),
        ("X,3,2,-1,1,1", "not negative"),
        ("X,3,2,,1,1", "column 4"),
        ("X,3,,1,1,1", "as the level has a size"),
        ("X,3,0.0000000001,1,1,1", "at most 9 decimals"),
        ("X,1.70415E+18,2,1,1,1", "a spreadsheet"),
        ("X,01/02/2024,2,1,1,1", "2024-01-31T09:30"),
        ("X,3,2,1,1", "line 4: expected 6 cells, found 5"),
        ("\"X,3,2,1,1,1", "closing quote"),
    ] {
        let replay = replay_bytes(format!("{TABLE}{row}\n"));
        replay.assert_fails_with(message);
        assert_eq!(replay.ticks.len(), 2);
    }
    replay_bytes("ask;ask_size;bid;bid_size\n1,234;1;1;1\n").assert_fails_with("no thousands separator");
    replay_bytes(TABLE.replace("bid_size_1", "other")).assert_fails_with("the bid size of level 1");
    replay_bytes("").assert_fails_with("an empty file");
    replay_bytes("PK\x03\x04").assert_fails_with("a zip archive");
}

#[test]
fn limits_are_refused_by_name() {
    replay_bytes(gzip(format!("{TABLE}{}", "9".repeat(17 << 20)).as_bytes()))
        .assert_fails_with("line 4: expected a line of at most");
    let symbols: String = (0..65_536).map(|number| format!("S{number},1,,,,\n")).collect();
    replay_bytes(format!("{TABLE}{symbols}")).assert_fails_with("choose some with --symbol");
}

fn rows(text: &str, purpose: Purpose) -> Result<Vec<(String, Vec<f32>)>, FeedError> {
    let (_folder, paths) = files(&[("inputs.csv", text)]);
    let mut rows = Vec::new();
    Feed::open(&paths, FeedOptions { purpose, ..FeedOptions::default() })?.for_each_row(|name, row| {
        rows.push((name.into(), row.values.into()));
        Ok::<_, FeedError>(())
    })?;
    Ok(rows)
}

#[test]
fn every_tick_without_a_row_is_counted_by_its_status() {
    let counts = |text: &str, recipe| {
        let (_folder, paths) = files(&[("feed.csv", text)]);
        let purpose = Purpose::Features(Recipe::from_json(recipe).unwrap());
        let mut feed = Feed::open(&paths, FeedOptions { purpose, ..FeedOptions::default() }).unwrap();
        feed.for_each_row(|_, _| Ok::<_, FeedError>(())).unwrap();
        let lines = feed.account().passed_over().iter().map(ToString::to_string);
        lines.map(|line| line.split(" (").next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let spread = r#"{"levels": 1, "columns": ["spread"]}"#;
    assert_eq!(counts("spread\n1\nnan\ninf\n", spread), ["passed over 2 ticks with the status invalid"]);
    // A mid of 0 has no basis points.
    let books = "ask,ask_size,bid,bid_size,status\n2,1,1,1,\n1,1,-1,1,\n1,1,2,1,\n\
                 ,,1,1,\n2,1,1,1,halted\n2,1,1,1,gap\n";
    let statuses = ["invalid", "crossed", "one_sided", "halted", "gap"];
    assert_eq!(
        counts(books, spread),
        statuses.map(|status| format!("passed over 1 tick with the status {status}"))
    );
}

#[test]
fn ready_features_are_taken_by_name_or_by_count() {
    let recipe = |json| Purpose::Features(Recipe::from_json(json).unwrap());
    let text = "imbalance,symbol,spread\n0.5,\"'=A,1\",2\nnan,B,2\n1,B,-inf\n,B,1\n-1e-3,B,4\n";
    let named = rows(text, recipe(r#"{"levels": 1, "columns": ["spread", "imbalance"]}"#));
    assert_eq!(named, Ok(vec![("=A,1".into(), vec![2.0, 0.5]), ("B".into(), vec![4.0, -1e-3])]));
    assert_eq!(
        rows(",date,rv,ret\n0,2000-01-03,1,2\n", Purpose::vectors(2)),
        Ok(vec![("inputs".into(), vec![1.0, 2.0])])
    );
    assert_eq!(rows("rv\n1\n2\n", Purpose::vectors(1)).unwrap().len(), 2);

    let refusal = |text, purpose| rows(text, purpose).unwrap_err().to_string();
    assert!(refusal(text, Purpose::vectors(3)).contains("3 input columns"));
    assert!(
        refusal(TABLE, recipe(r#"{"levels": 2}"#))
            .contains("expected the 2 levels that the features need, found 1")
    );
}

#[test]
fn a_row_of_totals_is_no_tick_but_a_ticker_may_be_called_total() {
    let read = |text: &str| rows(text, Purpose::vectors(1));
    for text in [
        "symbol,x\nA,1\nB,2\nTotal,3\n",
        "symbol,x\nA,1\nSubtotal,1\nB,2\n",
        "symbol,x\nA,1\nB,2\nTOTAL,3\n,\n",
        ",x\n0,1\n1,2\nTotal:,3\n",
    ] {
        assert!(read(text).unwrap_err().to_string().contains("a row of totals"), "{text}");
    }
    assert_eq!(read("symbol,x\nA,1\nSUM,2\nA,3\nSUM,4\n").unwrap().len(), 4);
}
