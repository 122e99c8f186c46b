//! The gateway of docs/tutorial-gateway.md. It takes MoldUDP64 from a socket, publishes predictions in a
//! ring, and keeps a journal from which it goes on after a crash. It runs until it is killed.
//!
//!     cargo run --release --example first_gateway -- 127.0.0.1:26400 /dev/shm/predictions

use std::error::Error;
use std::io::ErrorKind;
use std::net::UdpSocket;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use attick::market::WireFormat;
use attick::predictions::now_ns;
use attick::{Config, Decoder, Engine, Model, Recovered};

const SYMBOL: &str = "SIM";
/// How long a lost packet is waited for, on the feed's clock. It covers the pause before a restart.
const PATIENCE_NS: i64 = 300_000_000_000;
/// A request, or its answer, can be lost too.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const LONGEST_DATAGRAM_BYTES: usize = 1 << 16;

fn start(ring: &str) -> Result<(Engine, Decoder), Box<dyn Error>> {
    let models = [Model::load("model.safetensors")?];
    let config = Config {
        publish: Some(ring.into()),
        journal: Some("day.journal".into()),
        feed_levels: Some(1),
        ..Config::default()
    };
    let Recovered { engine, mut decoders, .. } = Engine::recover(&models, config, None)?;
    if engine.control().find_symbol(SYMBOL).is_none() {
        engine.control().add_symbol(SYMBOL)?;
    }
    if let Some(decoder) = decoders.pop() {
        return Ok((engine, decoder)); // A restart: it knows which message comes next.
    }
    let mut decoder = Decoder::new(engine.control(), WireFormat::Mold)?;
    decoder.recover_from(1); // The whole session is wanted, even if it began before we did.
    decoder.set_patience_ns(PATIENCE_NS);
    Ok((engine, decoder))
}

fn serve(mut engine: Engine, mut decoder: Decoder, socket: &UdpSocket) -> Result<(), Box<dyn Error>> {
    let mut datagram = [0; LONGEST_DATAGRAM_BYTES];
    let mut last_request = None;
    let mut asked_at = Instant::now();
    loop {
        let (length, venue) = match socket.recv_from(&mut datagram) {
            Ok(received) => received,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                engine.keep_warm();
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if let Err(error) = engine.on_bytes(&mut decoder, &datagram[..length], now_ns()) {
            eprintln!("{error}");
        }
        if let Some(request) = decoder.request()
            && (last_request != Some(request) || asked_at.elapsed() > ASK_AGAIN_AFTER)
        {
            socket.send_to(&request, venue)?;
            last_request = Some(request);
            asked_at = Instant::now();
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [address, ring] = &arguments[..] else {
        return Err("expected two arguments: the address to listen on, and the ring's file".into());
    };
    let (engine, decoder) = start(ring)?;
    let socket = UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    println!("listening on {}", socket.local_addr()?);
    serve(engine, decoder, &socket)
}

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("error: {error}");
    }
    ExitCode::FAILURE
}
