//! Makes a process find the stand-in.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::controls::Controls;
use crate::setup::{Setup, VARIABLE};

const LIBRARY: &str = "libattick_stand_in.so";

impl Setup {
    /// Puts the libraries in a temporary folder, under NVIDIA's names.
    pub fn install(&self) -> Installed {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let place = |name: &str| folder.path().join(name);
        let library = built_library();
        for name in ["libcuda.so", "libcuda.so.1"] {
            symlink(&library, place(name)).expect("a link in a new folder");
        }
        for [major, minor] in &self.compilers {
            // The loader takes two links to one file for one library.
            let copy = place(&format!("libnvrtc.so.{major}.{minor}"));
            fs::copy(&library, &copy).expect("room for a copy");
            symlink(copy, place(&format!("libnvrtc.so.{major}"))).expect("a link in a new folder");
        }
        Installed { folder, setup: serde_json::to_string(self).expect("plain data") }
    }

    /// Runs the calling test again in a process of its own, since a process has one driver. There, it runs
    /// `test`.
    pub fn run(&self, test: impl FnOnce(Controls)) {
        if env::var_os(VARIABLE).is_some() {
            return test(Controls::load());
        }
        let thread = std::thread::current();
        let mut command = Command::new(env::current_exe().expect("the tests' own path"));
        command.args(["--exact", thread.name().expect("a test's thread has its name"), "--nocapture"]);
        let installed = self.install();
        let output = installed.apply(command.stderr(std::process::Stdio::inherit())).output();
        let output = output.expect("the tests can be started again");
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{} on the stand-in, after printing:\n{printed}", output.status);
        assert!(printed.contains("1 passed"), "the test did not run on the stand-in:\n{printed}");
    }
}

/// The libraries, for as long as this lives.
pub struct Installed {
    folder: TempDir,
    setup: String,
}

impl Installed {
    /// Makes a command find the stand-in, and keeps its images out of the user's own cache of kernels.
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("LD_LIBRARY_PATH", self.folder.path())
            .env("ATTICK_KERNEL_CACHE", self.folder.path().join("kernels"))
            .env(VARIABLE, &self.setup)
    }
}

/// Cargo puts it in `deps`, where tests are too; programs are one folder up.
fn built_library() -> PathBuf {
    let program = env::current_exe().expect("the program's own path");
    let candidates = [program.with_file_name(LIBRARY), program.with_file_name("deps").join(LIBRARY)];
    candidates.into_iter().find(|path| path.exists()).expect("cargo builds the stand-in beside the tests")
}
