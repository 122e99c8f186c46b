fn main() {
    // The library is installed as libattick, whatever Cargo calls its file.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libattick.so.0");
    }
}
