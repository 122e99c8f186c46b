//! The meaning of Databento's records, through its CSV form.

use crate::support::{Replay, replay_bytes};

/// Each row is action, side, price, size, order id and flags.
fn mbo(rows: &[&str]) -> Replay {
    let rows: String =
        rows.iter().zip(1..).map(|(row, time)| format!("{time},160,2,1108,{row},ARL\n")).collect();
    replay_bytes(format!(
        "ts_recv,rtype,publisher_id,instrument_id,action,side,price,size,order_id,flags,symbol\n{rows}"
    ))
}

#[test]
fn fills_leave_the_book_to_the_cancel_that_follows() {
    let replay = mbo(&["A,B,5.5,10,1,128", "F,B,5.5,3,1,0", "C,B,5.5,3,1,128", "F,A,6.5,1,99,128"]);
    assert_eq!(replay.end, Ok(Default::default()));
    assert_eq!(replay.briefs(), ["one_sided 10@5.5 /", "one_sided 7@5.5 /", "one_sided 7@5.5 /"]);
}

#[test]
fn a_snapshot_is_one_tick_with_or_without_its_clear_and_last_flag() {
    let rows = [
        "A,B,100.0,1,1,32",
        "A,B,99.0,1,2,32",
        "A,A,101.0,1,3,32",
        "M,A,102.0,4,9,128",
        "R,N,,0,0,32",
        "A,B,98.0,1,4,160",
        "A,B,97.0,1,5,32",
    ];
    let expected =
        ["ok 1@100 1@99 / 1@101", "ok 1@100 1@99 / 1@101 4@102", "one_sided 1@98 /", "one_sided 1@97 /"];
    assert_eq!(mbo(&rows).briefs(), expected);
}

#[test]
fn a_top_of_book_add_replaces_its_side() {
    let rows = ["A,B,5.5,1,0,64", "A,A,6.5,2,0,192", "A,B,5.25,3,0,192", "A,A,,0,0,192"];
    assert_eq!(mbo(&rows).briefs(), ["ok 1@5.5 / 2@6.5", "ok 3@5.25 / 2@6.5", "one_sided 3@5.25 /"]);
}

#[test]
fn a_possibly_bad_book_is_a_gap_until_a_clear() {
    let rows = [
        "A,B,5.5,1,1,0",
        "A,A,6.5,1,2,132",
        "T,N,6.5,1,0,128",
        "R,N,,0,0,0",
        "A,B,5.5,2,1,0",
        "A,A,6.5,2,2,128",
    ];
    assert_eq!(mbo(&rows).briefs(), ["gap 1@5.5 / 1@6.5", "gap 1@5.5 / 1@6.5", "ok 2@5.5 / 2@6.5"]);
}

#[test]
fn raw_and_pretty_prices_are_the_same_price() {
    for (undefined, price) in [
        ("9223372036854775807", "13000000000"),
        ("", "13.000000000"),
        ("", "13"),
        ("9.223372036854776e18", "13000000000.0"),
    ] {
        assert_eq!(
            mbo(&[&format!("R,N,{undefined},0,0,0"), &format!("A,B,{price},1,1,128")]).briefs(),
            ["one_sided 1@13 /"]
        );
    }
}

#[test]
fn books_are_keyed_by_publisher_and_instrument() {
    let header = "ts_recv,publisher_id,instrument_id,action,side,price,size,order_id,flags,symbol\n";
    let names = |rows: &[(&str, u16, u32)]| -> Vec<_> {
        let rows = rows.iter().map(|(day, publisher, instrument)| {
            format!("2024-01-{day},{publisher},{instrument},A,B,1.5,1,{day},128,ES\n")
        });
        let ticks = replay_bytes(header.to_owned() + &rows.collect::<String>()).ticks();
        ticks.into_iter().map(|tick| format!("{} {}", tick.symbol, tick.bids[0].1)).collect()
    };
    assert_eq!(
        names(&[("02", 1, 7), ("02", 2, 7), ("02", 1, 8), ("03", 1, 8)]),
        ["ES 1", "ES@2 1", "ES#8 1", "ES#8 2"]
    );
    // A continuous contract rolls to another instrument, which starts with an empty book.
    assert_eq!(names(&[("02", 1, 7), ("03", 1, 7), ("04", 1, 8)]), ["ES 1", "ES 2", "ES 1"]);
}

#[test]
fn an_mbp_event_ends_at_its_last_flag_or_at_the_next_event() {
    let rows =
        ["1,1,0,5.5,1", "2,1,128,5.5,2", "3,3,0,5.5,3", "4,4,132,5.5,4", "5,5,132,5.5,5", "6,6,128,5.5,6"]
            .map(|row| format!("{row},6.5,1,7,A\n"));
    let replay = replay_bytes(format!(
        "ts_recv,ts_event,flags,bid_px_00,bid_sz_00,ask_px_00,ask_sz_00,instrument_id,action\n{}",
        rows.concat()
    ));
    assert_eq!(replay.end.as_ref().unwrap().gaps, 1);
    assert_eq!(
        replay.briefs(),
        ["ok 2", "ok 3", "gap 4", "gap 5", "ok 6"].map(|start| format!("{start}@5.5 / 1@6.5"))
    );
}

#[test]
fn files_that_hold_no_ticks_are_refused_with_the_reason() {
    mbo(&["A,B,5.5,1,1,0"]).assert_fails_with("expected flag 128");
    mbo(&["A,B,5.5,1,1,128", "Z,B,5.5,1,2,128"]).assert_fails_with("line 3, column 5 (action)");
    replay_bytes("ts_recv,rtype,instrument_id,action,side,depth,price,size,flags\n1,0,7,T,A,0,5,1,0\n")
        .assert_fails_with("found trades");
}
