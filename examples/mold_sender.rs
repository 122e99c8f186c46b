//! Plays any recording as MoldUDP64 to a port on loopback, and answers requests for lost packets, as a venue
//! does. `mold_gateway.cpp` is the other end.
//!
//!     cargo run --release --example mold_sender -- --port 26400 --lose-every 100 FEED...

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use attick_market::{FeedOptions, play_as_mold};
use clap::Parser;

/// A request is a session's name, the number of the first message that is wanted, and a count.
const REQUEST_BYTES: usize = 20;
const SESSION_BYTES: usize = 10;
/// How often the end of the session is announced again.
const HEARTBEAT: Duration = Duration::from_millis(50);
/// The rest between two looks for a request.
const POLL: Duration = Duration::from_micros(100);

#[derive(Parser)]
struct Args {
    /// Files or folders, as for `attick replay`. With none, the simulator runs
    feeds: Vec<PathBuf>,

    /// The gateway's port on 127.0.0.1
    #[arg(long)]
    port: u16,

    /// Stops after this many ticks
    #[arg(long, value_name = "N")]
    ticks: Option<u64>,

    /// The wait after each packet
    #[arg(long, value_name = "MICROSECONDS", default_value_t = 100)]
    pause: u64,

    /// Leaves out one packet in this many, so that the gateway has to ask for it
    #[arg(long, value_name = "N")]
    lose_every: Option<NonZeroUsize>,

    /// After the last packet, ends once no request has come for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    linger: u64,
}

struct Venue {
    socket: UdpSocket,
    gateway: SocketAddr,
    /// Every packet so far, with the number of its first message.
    packets: Vec<(u64, Vec<u8>)>,
    last_request: Instant,
}

impl Venue {
    /// Answers each request that comes within `time` with the packet that holds its first message.
    fn serve_requests(&mut self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        let mut request = [0; REQUEST_BYTES];
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            match self.socket.recv_from(&mut request) {
                Ok((REQUEST_BYTES, asker)) => {
                    let wanted = u64::from_be_bytes(request[SESSION_BYTES..][..size_of::<u64>()].try_into()?);
                    let later = self.packets.partition_point(|&(first, _)| first <= wanted);
                    if let Some((_, packet)) = self.packets[..later].last() {
                        self.socket.send_to(packet, asker)?;
                    }
                    self.last_request = Instant::now();
                }
                Ok((length, asker)) => eprintln!("expected a request from {asker}, found {length} bytes"),
                // A socket's own timeouts are too coarse for a pause of microseconds.
                Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::sleep(left.min(POLL)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.set_nonblocking(true)?;
    let gateway = (Ipv4Addr::LOCALHOST, args.port).into();
    let mut venue = Venue { socket, gateway, packets: Vec::new(), last_request: Instant::now() };

    play_as_mold(&args.feeds, FeedOptions { max_ticks: args.ticks, ..FeedOptions::default() }, |packet| {
        venue.packets.push((packet.first, packet.bytes.into()));
        if !args.lose_every.is_some_and(|every| venue.packets.len().is_multiple_of(every.get())) {
            venue.socket.send_to(packet.bytes, venue.gateway)?;
        }
        venue.serve_requests(Duration::from_micros(args.pause))
    })?;

    venue.last_request = Instant::now();
    while let Some((_, end_of_session)) = venue.packets.last()
        && venue.last_request.elapsed().as_secs() < args.linger
    {
        venue.socket.send_to(end_of_session, venue.gateway)?;
        venue.serve_requests(HEARTBEAT)?;
    }
    Ok(())
}
