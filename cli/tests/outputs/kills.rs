//! SIGKILL at every moment of every command that writes.
//!
//! Files change only in system calls. So each command is stepped from call to call, and killed as soon as its
//! folder has changed once, then in another run twice, and so on until a run ends by itself. That visits
//! every state that a kill can leave.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::folder::Folder;

/// Each file's name, inode, length and time of change.
fn state_of(folder: &Path) -> Vec<(PathBuf, u64, u64, i64)> {
    let files = fs::read_dir(folder).unwrap().flatten();
    let described = files.filter_map(|file| Some((file.path(), file.metadata().ok()?)));
    described.map(|(path, file)| (path, file.ino(), file.len(), file.ctime_nsec())).collect()
}

fn trace(request: libc::c_uint, thread: libc::pid_t, data: libc::c_int) -> libc::c_long {
    // SAFETY: the requests used here take no address, and a number as their data.
    unsafe { libc::ptrace(request, thread, 0_usize, data as usize) }
}

/// Whether the command was killed, after `changes` changes to `watched`. It fails where tracing is forbidden.
fn kill_after(mut command: Command, watched: &Path, mut changes: usize) -> io::Result<bool> {
    let be_traced =
        || if trace(libc::PTRACE_TRACEME, 0, 0) == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    // SAFETY: between fork and exec, the closure makes one system call.
    unsafe { command.pre_exec(be_traced) };
    let process = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.id() as i32;
    let mut state = state_of(watched);
    loop {
        let mut status = 0;
        // SAFETY: `status` is a live integer. The group holds only the command's threads.
        let thread = unsafe { libc::waitpid(-process, &mut status, libc::__WALL) };
        assert!(thread > 0, "{}", io::Error::last_os_error());
        if !libc::WIFSTOPPED(status) {
            if thread == process {
                return Ok(libc::WIFSIGNALED(status));
            }
            continue;
        }
        let now = state_of(watched);
        if now != state && changes > 0 {
            changes -= 1;
            state = now;
        }
        if changes == 0 {
            // SAFETY: `kill` has no preconditions, and the process has not been waited for to its end.
            unsafe { libc::kill(process, libc::SIGKILL) };
        } else {
            trace(libc::PTRACE_SETOPTIONS, thread, libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL);
            trace(libc::PTRACE_SYSCALL, thread, 0);
        }
    }
}

fn is_a_page(bytes: &[u8]) -> bool {
    bytes.starts_with(b"<!DOCTYPE") && crate::folder::is_whole_page(&String::from_utf8_lossy(bytes))
}

/// After each kill every one of `files` is the earlier or the new one, whole, and the command then succeeds.
fn survives_every_kill(command: &str, files: &[&str]) {
    let folder = Folder::new();
    folder.day("day.csv", 1500, 0);
    fs::create_dir(folder.path("out")).unwrap();
    let contents_after = |command: &str| {
        folder.run(command);
        files.iter().map(|file| folder.bytes(file)).collect::<Vec<_>>()
    };
    let new = contents_after(command);
    for changes in 1.. {
        let earlier = contents_after(&format!("{command} --ticks 20"));
        let was_killed = match kill_after(folder.command(command), &folder.path("out"), changes) {
            Ok(was_killed) => was_killed,
            Err(error) => return attick_testing::skip(&format!("cannot trace a child: {error}")),
        };
        for (at, file) in files.iter().enumerate() {
            let found = folder.bytes(file);
            // A report holds latencies, so no two are the same.
            assert!(
                found == earlier[at] || found == new[at] || is_a_page(&found),
                "{file} after {changes} changes"
            );
        }
        let rerun = contents_after(command);
        assert!(rerun[0] == new[0], "{command}, again after {changes} changes");
        let is_draft =
            |(path, ..): &(PathBuf, _, _, _)| path.extension().is_some_and(|ending| ending == "part");
        assert!(!state_of(&folder.path("out")).iter().any(is_draft), "after {changes} changes");
        if !was_killed {
            return assert!(
                changes > 3,
                "a draft is made, written and renamed, but only {changes} runs were seen"
            );
        }
    }
}

#[test]
fn csv_and_a_report() {
    survives_every_kill("replay day.csv --out out/p.csv --report out/r.html", &["out/p.csv", "out/r.html"]);
}

#[test]
fn parquet() {
    survives_every_kill("replay day.csv --out out/p.parquet", &["out/p.parquet"]);
}

#[test]
fn jobs_and_their_receipts() {
    survives_every_kill("replay day.csv --jobs 1 --out out", &["out/day.parquet"]);
}

#[test]
fn a_heatmap() {
    survives_every_kill("inspect --heatmap out/h.svg --layer 0 --head 0", &["out/h.svg"]);
}
