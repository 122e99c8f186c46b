//! A process that ends with its kernel running ends promptly, and leaves the card usable. A forked child gets
//! errors.

use crate::support::{CLUSTER, Case, Device, mixed_graph};
use attick_cuda::{Fault, Runner};
use attick_models::device::DeviceStream;
use attick_models::plan::Accuracy::Exact;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

on_both!(exit_without_closing, killed_in_mid_tick, a_forked_child_gets_errors_and_spoils_nothing);

const CHILD: &str = "ATTICK_TEST_CHILD";
const READY: &str = "the child is ticking";

/// Runs the calling test again in a child, and waits until that is ticking. In the child it returns `None`.
fn ticking_child(device: &Device) -> Option<Child> {
    if std::env::var_os(CHILD).is_some() {
        let graph = mixed_graph();
        let case = Case::new(&graph, 0, 10);
        let mut stream = device.stream(&graph, CLUSTER);
        case.check_steps(&mut stream, 0..10);
        // Its steps fail once the process has begun to exit.
        std::thread::spawn(
            move || while stream.step(case.rows(0..1), &mut vec![0.0; case.outputs]).is_ok() {},
        );
        println!("\n{READY}");
        // The parent's end of the pipe closes when it wants the child to go on, or dies.
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(CHILD, "1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == READY));
    Some(child)
}

fn still_works(device: &Device) {
    let graph = mixed_graph();
    Case::new(&graph, 1, 10).check_steps(&mut device.stream(&graph, CLUSTER), 0..10);
}

fn exit_without_closing(device: &Device) {
    let Some(mut child) = ticking_child(device) else { std::process::exit(42) };
    assert_eq!(child.wait().unwrap().code(), Some(42));
    still_works(device);
}

fn killed_in_mid_tick(device: &Device) {
    let Some(mut child) = ticking_child(device) else { return };
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    still_works(device);
}

fn a_forked_child_gets_errors_and_spoils_nothing(device: &Device) {
    let graph = mixed_graph();
    let case = Case::new(&graph, 0, 10);
    let mut stream = device.stream(&graph, CLUSTER);
    case.check_steps(&mut stream, 0..5);
    // SAFETY: the child uses only this thread's values and the allocator, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let stepped = stream.step(case.rows(5..6), &mut vec![0.0; case.outputs]);
        drop(stream);
        let is_refused =
            Runner::new(&graph, Exact, 1).is_err_and(|error| error.to_string().contains("forked child"));
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(i32::from(stepped != Err(Fault::Lost) || !is_refused)) };
    }
    let mut status = -1;
    // SAFETY: the pointer is to a local.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    case.check_steps(&mut stream, 5..10);
}
