//! Gives the shared library its soname, whose number is the header's ATTICK_ABI.

fn main() {
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let mut lines = include_str!("cbindgen.toml").lines();
    let abi = lines.find_map(|line| line.strip_prefix("#define ATTICK_ABI ")).expect("the header has an ABI");
    // The library is installed as libattick, whatever Cargo calls its file.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libattick.so.{abi}");
    }
}
