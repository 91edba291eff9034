version: 1
summary: Rust and Cargo, also from rustup
programs: [cargo, rustc, rustdoc, rustfmt, rustup]
installation:
  markers: [lib/rustlib]
  paths: [bin, lib, libexec, "*-conda-linux-gnu"]
paths:
  - ~/.cargo/bin
  - ~/.cargo/env
  - $CARGO_HOME/bin
  - ~/.rustup/settings.toml
  - ~/.rustup/toolchains/*
  - $RUSTUP_HOME/settings.toml
  - $RUSTUP_HOME/toolchains/*
hide:
  - ~/.cargo/credentials
  - ~/.cargo/credentials.toml
  - $CARGO_HOME/credentials
  - $CARGO_HOME/credentials.toml
env:
  # Without CARGO_HOME, Cargo keeps its cache in the session's own ~/.cargo.
  pass: [RUSTUP_HOME, RUSTUP_TOOLCHAIN]
hosts: [index.crates.io, static.crates.io, static.rust-lang.org]
