//! Runs a part of a test in a second process: this test binary again, with the same test and a role.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

const ROLE: &str = "ATTICK_TEST_CHILD";

/// The path that the parent passed, in the second process.
pub fn role() -> Option<PathBuf> {
    env::var_os(ROLE).map(PathBuf::from)
}

/// Lets the parent's [`Child::start`] return.
pub fn announce_ready() {
    println!("\nready");
}

/// Tests that were built for another CPU name the emulator that runs them.
fn this_program() -> Command {
    let program = env::current_exe().unwrap();
    let Some(emulator) = env::var_os("ATTICK_TEST_EMULATOR") else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}

/// Killed when dropped.
pub struct Child(std::process::Child);

impl Child {
    /// Starts the calling test again, and waits for it to be ready.
    pub fn start(path: &Path) -> Self {
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        let mut command = this_program();
        command.args([&test, "--exact", "--nocapture"]).env(ROLE, path).stdout(Stdio::piped());
        let mut child = Self(command.spawn().unwrap());
        let mut lines = BufReader::new(child.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "ready"), "the second process ended early");
        child
    }

    pub fn stop(&self) {
        // SAFETY: `kill` touches no memory, and the id is that of our own child, which has not been reaped.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, libc::SIGSTOP) }, 0);
    }

    pub fn wait(mut self) -> ExitStatus {
        self.0.wait().unwrap()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs the calling test's `body` in a second process, where no other test's threads are, with a new folder.
pub fn alone(body: impl FnOnce(&Path)) {
    match role() {
        Some(folder) => {
            body(&folder);
            announce_ready();
        }
        None => assert!(Child::start(tempfile::tempdir().unwrap().path()).wait().success()),
    }
}
