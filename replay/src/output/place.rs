//! Where an output goes: into a draft that takes a file's place when it is whole, or straight out.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use attick_models::atomic_file::{Draft, Target, is_same_file};

use super::inputs::metadata;
use super::mark::{Kind, sealed};

/// Names under which the shell hands over a file that it has opened. A rename would leave it holding the old
/// one.
const DESCRIPTORS: [&str; 3] = ["/dev/fd", "/dev/stderr", "/proc"];

enum Place {
    StandardOutput,
    /// A pipe, a device or an open descriptor, which is added to.
    Appended,
    File(Box<Draft>),
}

/// One output of a command. Dropping it unfinished leaves an earlier file as it was.
pub struct Output {
    path: PathBuf,
    kind: Kind,
    place: Place,
}

impl Output {
    /// Fails now, and not after a long run, if the output cannot be written. `-` is standard output.
    /// `looks_own` judges an earlier file that has no mark.
    pub fn claim(
        path: &Path,
        kind: Kind,
        overwrite: bool,
        looks_own: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        match direct_place(path) {
            Some(place) => Ok(Self { path: path.into(), kind, place }),
            None => Self::claim_file(path, kind, kind.target(path, looks_own).overwrite(overwrite)),
        }
    }

    /// The same for a regular file, with the caller's own rule of what it may replace.
    pub fn claim_file(path: &Path, kind: Kind, target: Target) -> anyhow::Result<Self> {
        let draft = target.claim().map_err(|error| cannot_write(path, error))?;
        Ok(Self { path: path.into(), kind, place: Place::File(Box::new(draft)) })
    }

    /// Whether this goes to standard output, so that nothing else may be printed there.
    pub fn is_standard_output(&self) -> bool {
        matches!(self.place, Place::StandardOutput)
    }

    /// `None` for an output that is written to directly.
    pub fn draft(&self) -> Option<&Draft> {
        if let Place::File(draft) = &self.place { Some(draft) } else { None }
    }

    /// A handle to write through.
    pub fn open(&mut self) -> anyhow::Result<File> {
        let opened = match &mut self.place {
            Place::StandardOutput => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Place::Appended => File::options().append(true).open(&self.path),
            Place::File(draft) => draft.file().and_then(File::try_clone),
        };
        opened.map_err(|error| cannot_write(&self.path, error))
    }

    /// Writes a whole page or picture, and finishes it.
    pub fn write_markup(mut self, markup: &str) -> anyhow::Result<()> {
        let written = self.open()?.write_all(sealed(markup).as_bytes());
        match written.with_context(|| format!("cannot write {}", self.path.display())) {
            Ok(()) => self.finish(),
            Err(error) => Err(self.keep_after(error)),
        }
    }

    /// Gives a file its place.
    pub fn finish(mut self) -> anyhow::Result<()> {
        let Place::File(draft) = &mut self.place else { return Ok(()) };
        match self.kind.mark(draft).and_then(|()| draft.publish()) {
            Ok(()) => Ok(()),
            Err(error) => {
                let error = cannot_write(&self.path, error);
                Err(self.keep_after(error))
            }
        }
    }

    /// Leaves what was made beside its place, and adds where to the error that ended it.
    pub fn keep_after(self, error: anyhow::Error) -> anyhow::Error {
        let Place::File(draft) = self.place else { return error };
        let earlier = match draft.replaces_content() {
            true => format!("{} is as it was, and ", self.path.display()),
            false => String::new(),
        };
        match draft.keep() {
            Some(kept) => with_note(&error, &format!("{earlier}what was made is in {}", kept.display())),
            None => error,
        }
    }

    /// Adds to the error that ended a run that this output was not made.
    pub fn forgo_after(self, error: anyhow::Error) -> anyhow::Error {
        with_note(&error, &format!("{} was not written", self.path.display()))
    }

    /// For a readable file that a bad feed cut short. It takes its place only if it replaces nothing.
    pub fn salvage_after(self, error: anyhow::Error) -> anyhow::Error {
        if self.draft().is_none_or(Draft::replaces_content) {
            return self.keep_after(error);
        }
        let note = format!("{} has the ticks before this", self.path.display());
        with_note(&error, &self.finish().map_or_else(|failure| format!("{failure:#}"), |()| note))
    }
}

fn direct_place(path: &Path) -> Option<Place> {
    let stdout = io::stdout();
    if path == Path::new("-") {
        return Some(Place::StandardOutput);
    }
    let found = path.metadata().ok()?;
    if found.file_type().is_char_device() {
        Some(Place::Appended)
    } else if metadata("-".as_ref(), stdout.as_fd()).is_ok_and(|standard| is_same_file(&standard, &found)) {
        Some(Place::StandardOutput)
    } else {
        let is_descriptor = DESCRIPTORS.iter().any(|start| path.starts_with(start));
        (found.file_type().is_fifo() || is_descriptor).then_some(Place::Appended)
    }
}

/// The result is still an [`io::Error`] of the same kind, by which Python chooses its exception.
fn cannot_write(path: &Path, error: io::Error) -> anyhow::Error {
    let way_out = match error.kind() {
        ErrorKind::AlreadyExists => "; move it, write elsewhere, or give --overwrite",
        _ => "",
    };
    io::Error::new(error.kind(), format!("cannot write {}: {error}{way_out}", path.display())).into()
}

/// Puts the note at the end of the message, and keeps the kind of an [`io::Error`].
fn with_note(error: &anyhow::Error, note: &str) -> anyhow::Error {
    let message = format!("{error:#}; {note}");
    match error.downcast_ref::<io::Error>() {
        Some(cause) => io::Error::new(cause.kind(), message).into(),
        None => anyhow!(message),
    }
}
