//! Renaming, columns that are not known, long tables, and the account of them.

use attick_market::{Feed, FeedError, FeedOptions, Purpose};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Replay, files, replay_bytes, replay_files};

pub const BOOK: &str = "ask,ask_size,bid,bid_size";
const UPDATES: &str = "time,side,price,size,is_snapshot\n1,bid,99,1,true\n1,ask,101,2,true\n1,bid,98,3,true\n\
    2,bid,99,0,false\n2,ask,101,5,false\n3,bid,97,1,true\n3,ask,102,1,true\n";
const ORDERS: &str = "time,action,order_id,side,price,size\n1,clear,,,,\n1,add,a-1,buy,99,5\n\
    1,add,2,sell,101,7\n\
    2,add,3,buy,99,1\n3,fill,a-1,,,2\n4,modify,2,sell,102,4\n5,trade,,,,\n6,cancel,3,,,\n7,delete,2,,,\n";

pub fn options(renames: &str) -> FeedOptions {
    let pairs = renames.split(' ').filter_map(|rename| rename.split_once('='));
    FeedOptions {
        renames: pairs.map(|(theirs, ours)| (theirs.into(), ours.into())).collect(),
        ..FeedOptions::default()
    }
}

pub fn renamed(text: &str, renames: &str) -> Replay {
    Replay::of(&files(&[("feed.csv", text)]).1, options(renames), 10)
}

#[test]
fn a_symbol_column_under_a_random_name_never_gives_one_book() {
    for seed in 0..400 {
        let random = &mut rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let name: String = (0..random.random_range(6..12)).map(|_| random.random_range('a'..='z')).collect();
        let spell = *[
            (|id| format!("{id}")) as fn(u64) -> String,
            |id| format!("{id}.0"),
            |id| format!("-{id}"),
            |id| format!("{id:06}.SZ"),
            |id| format!("S{id}"),
            |id| format!("{id}{}", "7".repeat(30)),
        ]
        .choose(random)
        .unwrap();
        let count = random.random_range(2..6);
        let mut ids: Vec<u64> = (0..count * random.random_range(2..5)).map(|row| 1 + row % count).collect();
        if random.random() {
            ids.sort();
        }
        // Equal prices leave only the column itself to tell.
        let price_step = random.random_range(0..2) * 100;
        let place = random.random_range(0..6);
        let line = |cells: String, extra: &str| {
            let mut cells: Vec<_> = cells.split(',').collect();
            cells.insert(place, extra);
            cells.join(",") + "\n"
        };
        let mut text = line(format!("time,{BOOK}"), &name);
        for (row, id) in ids.iter().enumerate() {
            let bid = 100 + id * price_step;
            text += &line(format!("{row},{},1,{bid},1", bid + 1), &spell(*id));
        }

        replay_bytes(&text).assert_fails_with(&format!("--rename '{name}=symbol'"));
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let (first, second) = lines.split_at(random.random_range(2..lines.len()));
        replay_files(&[("part1.csv", first.concat()), ("part2.csv", lines[0].to_owned() + &second.concat())])
            .assert_fails_with(&format!("--rename '{name}=symbol'"));
        let symbols: Vec<_> =
            renamed(&text, &format!("{name}=symbol")).ticks().into_iter().map(|tick| tick.symbol).collect();
        assert_eq!(symbols, ids.iter().map(|&id| spell(id)).collect::<Vec<_>>(), "{text}");
        assert_eq!(renamed(&text, &format!("{name}=")).ticks().len(), ids.len());
    }
}

#[test]
fn columns_that_cannot_be_a_symbol_are_passed_over_and_named() {
    let text = format!(
        "time,{BOOK},TotalVolume,n_orders,label_5,counter,alpha,seen,site,is_odd\n\
         1,101,1,99,1,5,3,0,7,0.5,09:00,NY,true\n2,101,1,99,1,5,2,1,8,1,09:01,NY,false\n\
         3,101,1,99,1,9,3,0,11,0,09:02,NY,true"
    );
    let (_folder, paths) = files(&[("feed.csv", text)]);
    let mut feed = Feed::open(&paths, FeedOptions::default()).unwrap();
    feed.for_each_tick(|_, _| Ok::<_, FeedError>(())).unwrap();
    let account = feed.account().to_string();
    for part in [
        "no final line break",
        r#""time" as time in seconds, "ask" as best ask price"#,
        r#"passed over: "TotalVolume", "n_orders""#,
    ] {
        assert!(account.contains(part), "{account}");
    }
}

#[test]
fn the_terms_of_a_derivative_are_part_of_its_symbol() {
    let text = format!("symbol,strike,{BOOK}\nSPY,470.5,2,1,1,1\nQQQ,400,2,1,1,1\nSPY,471,2,1,1,1\n");
    replay_bytes(&text).assert_fails_with("line 4: expected to know what the column \"strike\" is");
    let symbols: Vec<_> =
        renamed(&text, "strike=symbol").ticks().into_iter().map(|tick| tick.symbol).collect();
    assert_eq!(symbols, ["SPY 470.5", "QQQ 400", "SPY 471"]);
    let venues = replay_bytes(format!("venue,{BOOK}\nA,2,1,1,1\nB,2,1,1,1\n")).ticks();
    assert_eq!([&venues[0].symbol, &venues[1].symbol], ["feed", "feed@B"]);
}

#[test]
fn renames_name_levels_and_take_the_place_of_known_columns() {
    let text = "time,Zeit,Geld 1,G1,Brief 1,B1,Geld 2,G2,Brief 2,B2\n5,7,99,1,101,2,98,3,102,4\n";
    let text = &text.replace("Geld ", "Geld").replace("Brief ", "Brief");
    let levels = "geld{n}=bid_price_{n} G{n}=bid_size_{n} Brief{n}=ask_price_{n} B{n}=ask_size_{n}";
    for time in ["Zeit=time", "Zeit=ts", "time= Zeit=time"] {
        let tick = &renamed(text, &format!("{levels} {time}")).ticks()[0];
        assert_eq!((&*tick.brief(), tick.time_ns), ("ok 1@99 3@98 / 2@101 4@102", 7_000_000_000));
    }
    let by_case = renamed("b,B,a,A\n99,1,101,2\n", "b=bid B=bid_size a=ask A=ask_size");
    assert_eq!(by_case.briefs(), ["ok 1@99 / 2@101"]);

    for (slip, message) in [
        ("Zeit=tiem", "found \"Zeit\" renamed to tiem"),
        ("Name=symbol", "a column \"Name\" to rename to symbol"),
        ("Zeit=time_{n}", "{n} on both sides"),
        ("G1=time", "one new name for \"G1\""),
    ] {
        renamed(text, &format!("{levels} {slip}")).assert_fails_with(message);
    }
}

#[test]
fn level_updates_of_one_time_are_one_tick_wherever_the_file_is_cut() {
    let expected = ["ok 1@99 3@98 / 2@101", "ok 3@98 / 5@101", "ok 1@97 / 1@102"];
    assert_eq!(replay_bytes(UPDATES).briefs(), expected);
    let (header, rows) = UPDATES.split_once('\n').unwrap();
    for (at, _) in rows.trim_end().match_indices('\n') {
        let [first, second] = [&rows[..=at], &rows[at + 1..]].map(|rows| format!("{header}\n{rows}"));
        assert_eq!(replay_files(&[("part1.csv", first), ("part2.csv", second)]).briefs(), expected, "{at}");
    }
    assert_eq!(replay_bytes("side,price,size\ntext,USD,lots\nbid,99,1\n").briefs(), ["one_sided 1@99 /"]);
    let theirs = renamed("S,P,Q\n1,99,1\n0,101,2\n", "S=is_bid P=price Q=size");
    assert_eq!(theirs.briefs(), ["one_sided 1@99 /", "partial 1@99 / 2@101"]);
}

#[test]
fn a_table_of_orders_builds_its_book() {
    let found = replay_bytes(ORDERS);
    assert_eq!(found.end.as_ref().unwrap().to_string(), "none");
    let books =
        ["5@99 / 7@101", "6@99 / 7@101", "4@99 / 7@101", "4@99 / 4@102", "4@99 / 4@102", "3@99 / 4@102"];
    let expected: Vec<_> =
        books.iter().map(|book| format!("ok {book}")).chain(["one_sided 3@99 /".into()]).collect();
    assert_eq!(found.briefs(), expected);
}

#[test]
fn a_long_table_that_could_mean_two_things_is_refused() {
    let trades = "time,side,price,amount\n1,buy,101,1\n2,sell,102,1\n";
    replay_bytes(trades).assert_fails_with("the rows may be trades");
    assert_eq!(renamed(trades, "amount=level_size").briefs()[1], "partial 1@101 / 1@102");
    replay_bytes(UPDATES.replacen("1,ask", "1.5,ask", 1)).assert_fails_with("one snapshot to share a time");
    replay_bytes(UPDATES.replacen("bid", "1", 1)).assert_fails_with("is_bid");
    replay_bytes(ORDERS.replace("trade,", "trade,2")).assert_fails_with("fill for a trade");
    replay_bytes("time,action,side,price,size\n1,cancel,bid,99,1\n")
        .assert_fails_with("the level's whole size");
}

#[test]
fn jumps_of_the_mid_are_counted_unless_the_book_is_wide_or_was_halted() {
    for (rows, jumps) in [
        ("ok,101,1,100,1\nok,10100,1,10000,1\nok,101,1,100,1\n", 2),
        ("ok,101,1,100,1\nok,111,1,110,1\n", 0),
        ("ok,0.02,1,0.01,1\nok,0.05,1,0.04,1\n", 0),
        ("ok,101,1,100,1\nhalted,101,1,100,1\nok,51,1,50,1\n", 0),
    ] {
        assert_eq!(replay_bytes(format!("status,{BOOK}\n{rows}")).end.unwrap().mid_jumps, jumps, "{rows}");
    }
}

fn inputs(texts: &[&str], names: &[&str], merge: bool) -> Result<Vec<f32>, FeedError> {
    let named: Vec<_> = ["AAA.csv", "BBB.csv"].into_iter().zip(texts).collect();
    let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
    let options = FeedOptions {
        purpose: Purpose::vectors(2).with_input_names(&names),
        merge,
        ..FeedOptions::default()
    };
    let (_folder, paths) = files(&named);
    let mut values = Vec::new();
    Feed::open(&paths, options)?.for_each_row(|_, row| {
        values.extend(row.values);
        Ok::<_, FeedError>(())
    })?;
    Ok(values)
}

#[test]
fn inputs_are_matched_by_the_models_names_or_else_the_first_files() {
    let swapped = ["time,x,y\n1,1,2\n", "y,time,X\n4,2,3\n"];
    for merge in [false, true] {
        assert_eq!(inputs(&swapped, &[], merge), Ok(vec![1.0, 2.0, 3.0, 4.0]));
        assert_eq!(inputs(&swapped, &["y", "x"], merge), Ok(vec![2.0, 1.0, 4.0, 3.0]));
    }
    assert_eq!(inputs(&["code,x,X,mid\n1,2,3,4\n"], &["X", "code"], false), Ok(vec![3.0, 1.0]));
    let refusal = |texts, names| inputs(texts, names, false).unwrap_err().to_string();
    assert!(refusal(&["x,y\n1,2\n", "x,z\n3,4\n"], &[]).contains("the first file's input \"y\""));
    assert!(refusal(&["x,z\n1,2\n"], &["x", "y"]).contains("the model's input \"y\""));
    assert!(refusal(&["x,y,y\n1,2,3\n"], &["x", "y"]).contains("one column for the model's input \"y\""));
}

/// `ATTICK_FUZZ_SECONDS=120` gives it that long.
#[test]
fn changed_bytes_in_any_kind_of_table_never_panic() {
    let seconds = std::env::var("ATTICK_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(seconds);
    let quoted = format!(
        "\u{feff}title\n\"no\nte\"; x;{}\n \"a;\"\"b\"\"\" ;1;2,5;1;1;1\n\"a;\"\"b\"\"\";2;3;1;1;1\n",
        BOOK.replace(',', ";")
    );
    let mut samples: Vec<Vec<u8>> = [UPDATES, ORDERS, &quoted].map(Vec::from).into();
    let cases = "ctp.csv kdb.csv taq.csv index.csv auction.csv product.csv f16.parquet date_and_time.parquet";
    samples.extend(cases.split(' ').map(|name| std::fs::read(crate::table_cases::case(name)).unwrap()));
    let (_folder, paths) = files(&[("feed", "")]);
    let mut case = 0;
    let mut refused = 0;
    while case < 1000 || std::time::Instant::now() < deadline {
        let mut bytes = samples[case % samples.len()].clone();
        crate::damage::mutate(&mut bytes, &mut rand_pcg::Pcg64Mcg::seed_from_u64(case as u64));
        std::fs::write(&paths[0], bytes).unwrap();
        let renames = if case % 5 == 0 { "time=time_hhmmss x{n}=" } else { "" };
        if let Err(error) = Replay::of(&paths, options(renames), 10).end {
            assert!(!error.to_string().contains('\n'), "case {case}: {error}");
            refused += 1;
        }
        case += 1;
    }
    println!("{case} cases, {refused} refused");
    assert!(refused > 0 && refused < case);
}
