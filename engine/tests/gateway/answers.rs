//! All that a prediction says, and having it on the feeding thread at once.

use attick::market::{Kind, PRICE_SCALE};
use attick::predictions::now_ns;
use attick::{Config, Event, Quote, Receipt, Received, Status};

use crate::support::*;

/// The book of [`quotes`] at this tick.
fn quote_at(tick: i64) -> Quote {
    let bid_price = (100 + tick % 7) * PRICE_SCALE;
    Quote {
        bid_price,
        bid_size: (1 + tick % 5) as f64,
        ask_price: bid_price + PRICE_SCALE,
        ask_size: (2 + tick % 3) as f64,
    }
}

#[test]
fn a_prediction_has_the_quote_and_the_receipt_of_its_own_tick_even_in_a_backlog() {
    let mut runs = Vec::new();
    for config in [inline(), threaded()] {
        let (mut engine, mut subscriber) = start(&model(1, TOP), config, 1);
        for (event, tag) in quotes(0, 0..30).iter().zip(1..) {
            engine.push_event_with(event, Receipt { received_ns: 1000 + tag as i64, tag }).unwrap();
        }
        let before_ns = now_ns();
        engine.on_event(&Event::new(Kind::Nothing, 0, 30)).unwrap();
        drop(engine);
        for tick in 0..30 {
            let Received::Prediction(got) = subscriber.poll() else { panic!("tick {tick} is missing") };
            let tag = 3 * (tick + 1);
            assert_eq!((got.quote, got.tag, got.received_ns), (quote_at(tick), tag as u64, 1000 + tag));
        }
        let Received::Prediction(plain) = subscriber.poll() else { panic!("the last tick is missing") };
        // The engine's clock is within a thousandth of the system's.
        let slack_ns = 1000 + (plain.published_ns - before_ns) / 1000;
        assert!(plain.tag == 0 && (before_ns - slack_ns..=plain.published_ns).contains(&plain.received_ns));
        runs.push(plain.run);
    }
    assert!(runs[0] != runs[1]);
}

#[test]
fn the_feeding_thread_has_the_answer_its_row_and_the_book_at_once() {
    let (mut engine, mut subscriber) = start(&model(1, TOP), inline(), 2);
    let second = engine.control().add_model(&model(2, DEEPER), None).unwrap();
    engine.control().swap(&model(3, TOP)).unwrap();
    assert_eq!(engine.answer(), None);
    for tick in 0..30 {
        feed(&mut engine, &quotes(1, tick..tick + 1));
        let answer = engine.answer().unwrap();
        assert_eq!(Received::Prediction(answer.prediction), subscriber.poll());
        let Quote { bid_price, bid_size, ask_size, .. } = quote_at(tick);
        let sizes = [ask_size, bid_size].map(|size| size.ln_1p() as f32);
        assert_eq!([answer.row[1], answer.row[3]], sizes);
        assert_eq!(engine.answer_of(&second).unwrap().row.len(), 8);
        assert_eq!(engine.book(1).unwrap().bids[0].price, bid_price);
    }
    assert!(engine.book(0).unwrap().bids.is_empty() && engine.book(2).is_none());

    engine.on_event(&Event::new(Kind::Halt, 1, 30)).unwrap();
    let halted = engine.answer().unwrap();
    assert_eq!(
        (halted.prediction.status, halted.prediction.outputs, halted.row),
        (Status::Halted, &[][..], &[][..])
    );
    engine.control().reset_symbol(1).unwrap();
    engine.flush().unwrap();
    assert_eq!(engine.answer(), None);

    let (mut engine, _) = start(&model(1, TOP), threaded(), 1);
    feed(&mut engine, &quotes(0, 0..1));
    assert!(engine.answer().is_none() && engine.book(0).is_none());
}

#[test]
fn working_ahead_and_keeping_warm_change_no_bit() {
    let events = simulate(3, 200);
    for model in [model(1, TOP), recurrent_model(TOP.unwrap()), window_model(1, TOP, 0)] {
        let [busy, idle] = [0, 20].map(|idle_calls| {
            let (mut engine, mut subscriber) = start(&model, Config { work_ahead: false, ..inline() }, 3);
            for events in events.chunks(5) {
                for event in events {
                    engine.push_event(event).unwrap();
                    (0..idle_calls).for_each(|_| engine.keep_warm());
                }
                engine.flush().unwrap();
                (0..idle_calls).for_each(|_| _ = engine.work_ahead());
            }
            published(&mut subscriber)
        });
        assert_eq!(busy, idle);
    }
}

#[test]
fn a_recurrent_stream_has_work_to_do_ahead_once_its_answer_is_out() {
    let (mut engine, _) = start(&recurrent_model(TOP.unwrap()), Config { work_ahead: false, ..inline() }, 3);
    [0, 1, 0].into_iter().for_each(|symbol| feed(&mut engine, &quotes(symbol, 0..1)));
    assert_eq!(std::iter::from_fn(|| engine.work_ahead().then_some(())).count(), 2);
}
