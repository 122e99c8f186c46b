//! Hands rows of many streams to their teams, and collects the answers.
//!
//! Every team gets its request before any is waited for, so they all work at once. A team with more rows than
//! a request holds gets the rest in further rounds.

use std::ops::Range;

use crate::board::MAX_TEAMS;
use crate::error::Fault;
use crate::mailbox::ClaimedBox;
use crate::protocol::{Command, header, row_header};
use crate::session::Session;

/// In a batch each block reads the whole model, of which a tick's block reads only its share. So a batch
/// takes about as long as this many ticks, and one more for each [`BLOCKS_A_TICK`] blocks of the team.
const MIN_BATCH_ROWS: usize = 3;
const BLOCKS_A_TICK: usize = 3;

/// One row on its way. Its slot has to be with its team, and to have no late request.
pub(crate) struct Ticket {
    pub team: usize,
    pub slot: u32,
    pub row: usize,
    pub position: u64,
    /// The stream's key, for the caller.
    pub stream: usize,
    /// The box in which it has been sent and not yet answered.
    pub late_box: Option<usize>,
}

/// Sorts the tickets, and fills in the answer to each one's row. It does not allocate, lock or call the
/// driver.
pub(crate) fn dispatch(
    session: &Session,
    tickets: &mut [Ticket],
    inputs: &[f32],
    answers: &mut [f32],
) -> Result<(), Fault> {
    let Session { plan, mailboxes, watchdog, .. } = session;
    let input = |ticket: &Ticket| &inputs[ticket.row * plan.input.len..][..plan.input.len];
    let answer_range = |ticket: &Ticket| ticket.row * plan.output.len..(ticket.row + 1) * plan.output.len;
    tickets.sort_unstable_by_key(|ticket| (ticket.team, ticket.slot, ticket.row));
    let start_of = |team| tickets.partition_point(|ticket| ticket.team < team);
    let mut waiting: [_; MAX_TEAMS] = std::array::from_fn(|team| start_of(team)..start_of(team + 1));
    while waiting.iter().any(|rest| !rest.is_empty()) {
        watchdog.check()?;
        let mut wait = watchdog.tick_wait();
        let mut sent: [Option<(ClaimedBox, Range<usize>)>; MAX_TEAMS] = Default::default();
        // All threads claim in the order of the teams, so no two can each wait for the other's box.
        for (team, rest) in waiting.iter_mut().enumerate().filter(|(_, rest)| rest.start < rest.end) {
            let (rows, waves) = next_request(session, &tickets[rest.clone()]);
            let taken = rest.start..rest.start + rows;
            rest.start = taken.end;
            let mut claimed = mailboxes.claim(&mut wait, team, None)?;
            match &tickets[taken.clone()] {
                [only] => claimed.post(header(Command::Tick, only.slot, only.position), input(only)),
                many => claimed.post_batch(
                    waves,
                    many.chunk_by(|a, b| a.slot == b.slot).flat_map(|run| {
                        let header = |index, ticket: &Ticket| {
                            row_header(index, run.len(), ticket.slot, ticket.position)
                        };
                        run.iter()
                            .enumerate()
                            .map(move |(index, ticket)| (header(index, ticket), input(ticket)))
                    }),
                ),
            }
            tickets[taken.clone()].iter_mut().for_each(|ticket| ticket.late_box = Some(claimed.index));
            sent[team] = Some((claimed, taken));
        }
        for (claimed, taken) in sent.into_iter().flatten() {
            match &tickets[taken.clone()] {
                [only] => claimed.await_answer(&mut wait, &mut answers[answer_range(only)])?,
                many => {
                    claimed.await_answer(&mut wait, &mut [0.0])?;
                    for (index, ticket) in many.iter().enumerate() {
                        claimed.read_batch_answer(index, &mut answers[answer_range(ticket)]);
                    }
                }
            }
            tickets[taken].iter_mut().for_each(|ticket| ticket.late_box = None);
        }
    }
    Ok(())
}

/// How many of a team's tickets go in its next request, and the most that are of one stream. A stream that
/// starts again waits for the request after.
fn next_request(session: &Session, tickets: &[Ticket]) -> (usize, usize) {
    let goes_on = |a: &Ticket, b: &Ticket| a.slot != b.slot || b.position != 0;
    let most = session.mailboxes.layout.batch_rows.min(tickets.len());
    let rows = tickets[..most].chunk_by(goes_on).next().unwrap_or_default();
    let waves = rows.chunk_by(|a, b| a.slot == b.slot).map(<[_]>::len).max().unwrap_or(0);
    // A recurrent layer's matrix is read again for each wave.
    let readings = if session.is_recurrent { waves } else { 1 };
    let is_quicker = rows.len() >= MIN_BATCH_ROWS + readings * session.blocks.count / BLOCKS_A_TICK;
    if is_quicker { (rows.len(), waves) } else { (1, 1) }
}
