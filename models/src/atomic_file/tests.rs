use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::draft::hidden_beside;
use super::target::Target;

fn note(path: &Path) -> Target {
    Target::new(path, "note", |path| fs::read(path).is_ok_and(|bytes| bytes.starts_with(b"note")))
}

fn folder_with(content: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, content).unwrap();
    (folder, path)
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn only_an_own_or_empty_file_is_replaced_unless_told_to_overwrite() {
    for earlier in ["", "note 1"] {
        let (_folder, path) = folder_with(earlier);
        note(&path).write(b"note 2").unwrap();
        assert_eq!(read(&path), "note 2");
    }
    let (folder, path) = folder_with("precious");
    assert_eq!(note(&path).check().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(note(&path).write(b"note").unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(read(&path), "precious");
    note(&path).overwrite(true).write(b"note").unwrap();
    assert_eq!(read(&path), "note");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(note(folder.path()).overwrite(true).check().unwrap_err().kind(), ErrorKind::IsADirectory);
    assert_eq!(note(&folder.path().join("absent/file")).check().unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_file_that_appears_during_the_run_stays_and_the_draft_can_be_kept() {
    let (_folder, path) = folder_with("note 1");
    let mut draft = note(&path).claim().unwrap();
    draft.file().unwrap().write_all(b"note 2").unwrap();
    fs::write(&path, "precious").unwrap();
    assert_eq!(draft.publish().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(read(&draft.keep().unwrap()), "note 2");
    assert_eq!(read(&path), "precious");
}

#[test]
fn a_second_claim_is_refused_and_whole_writes_take_turns() {
    let (folder, path) = folder_with("note");
    let first = note(&path).claim().unwrap();
    assert_eq!(note(&path).claim().err().unwrap().kind(), ErrorKind::ResourceBusy);
    drop(first);
    let contents = ["a", "b", "c"].map(|letter| format!("note {}", letter.repeat(10_000)));
    std::thread::scope(|scope| {
        for content in &contents {
            scope.spawn(|| {
                for _ in 0..10 {
                    note(&path).write(content.as_bytes()).unwrap();
                    assert!(contents.contains(&read(&path)));
                }
            });
        }
    });
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_leftover_stays_until_there_is_something_new_and_is_never_written_into() {
    let (folder, path) = folder_with("note 1");
    let leftover = hidden_beside(&path, "part");
    let second_name = folder.path().join("rescued");
    fs::write(&leftover, "note, cut sh").unwrap();
    fs::hard_link(&leftover, &second_name).unwrap();
    assert_eq!(note(&path).claim().unwrap().keep(), None);
    assert_eq!(read(&leftover), "note, cut sh");
    note(&path).write(b"note 2").unwrap();
    assert_eq!(read(&path), "note 2");
    assert_eq!(read(&second_name), "note, cut sh");
    assert!(!leftover.exists());
}

#[test]
fn links_permissions_and_long_names_survive() {
    let (folder, path) = folder_with("note 1");
    let link = folder.path().join("link");
    symlink("file", &link).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
    note(&link).write(b"note 2").unwrap();
    assert!(link.is_symlink());
    assert_eq!(read(&path), "note 2");
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o640);

    fs::set_permissions(&path, Permissions::from_mode(0o440)).unwrap();
    assert!(note(&path).check().unwrap_err().to_string().contains("read-only"));
    note(&folder.path().join("n".repeat(255))).write(b"note").unwrap();
}
