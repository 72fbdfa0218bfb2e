//! Builds the programs that the hook embeds: the step, which it puts into containers, and the two of
//! `src/probe`. Those two are no Cargo targets, since the hook is static and the probe must not be.
#![expect(
    clippy::disallowed_methods,
    reason = "Cargo speaks to a build script through its environment"
)]

use std::env::{var, var_os};
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// `src/probe` has a few instructions for each of these.
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
/// musl takes this name for itself too.
const C_LIBRARY: &str = "libc.so.6";
/// Each container holds a copy of the step, so it is small: it has no relocations, and no tables for
/// the unwinding that it never does.
const STEP_FLAGS: [&str; 2] = [
    "-Crelocation-model=static",
    "-Clink-arg=-Tsrc/bin/rdma-hook-step.ld",
];

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["src", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(var("OUT_DIR")?);
    if !var("CARGO_CFG_TARGET_FEATURE")?.contains("crt-static") {
        link_statically(&out)?;
    }
    // The hook takes an empty program to mean that this build has none.
    for name in ["probe", "nothing", "step"] {
        fs::write(out.join(name), "")?;
    }
    if !ARCHITECTURES.contains(&var("CARGO_CFG_TARGET_ARCH")?.as_str()) {
        return Ok(());
    }

    // Linked against an empty library, the probe names no symbol version, and so loads under any C
    // library.
    compile(
        "nothing.rs",
        "cdylib",
        C_LIBRARY,
        &[&format!("-Wl,-soname,{C_LIBRARY}")],
    )?;
    let empty_library = out.join(C_LIBRARY).display().to_string();
    compile(
        "main.rs",
        "cdylib",
        "probe",
        &["-Wl,--entry=_start,--no-as-needed", &empty_library],
    )?;
    compile("nothing.rs", "bin", "nothing", &["-static"])?;

    // The fuzzers start no container.
    if var_os("CARGO_FEATURE_STEP").is_none() && var_os("CARGO_FEATURE_FUZZ").is_none() {
        build_step(&out)?;
    }
    Ok(())
}

/// `cargo install` reads no `.cargo/config.toml` of a package's, and so gets no `crt-static`. rustc then
/// asks the linker for the shared libraries, and these scripts of the same names answer with the archives.
fn link_statically(out: &Path) -> Result<(), Box<dyn Error>> {
    let directory = out.join("static");
    fs::create_dir_all(&directory)?;
    for name in ["gcc_s", "util", "rt", "pthread", "m", "dl", "c"] {
        let own = if name == "gcc_s" { "gcc_eh" } else { name };
        let script = format!("GROUP(-l:lib{own}.a -l:libc.a -l:libgcc_eh.a -l:libgcc.a)\n");
        fs::write(directory.join(format!("lib{name}.so")), script)?;
    }
    println!("cargo::rustc-link-arg-bins=-L{}", directory.display());
    println!("cargo::rustc-link-arg-bins=-static-pie");
    Ok(())
}

/// Cargo cannot embed one target of a package in another, so this runs it a second time.
fn build_step(out: &Path) -> Result<(), Box<dyn Error>> {
    let target = var("TARGET")?;
    let (profile, profiles_directory) = match var("PROFILE")?.as_str() {
        "release" => ("step", "step"),
        _ => ("dev", "debug"),
    };
    // Each set of features has its own `OUT_DIR`. Up there, they all share one build.
    let directory = out.ancestors().nth(3).unwrap_or(out).join("step");

    let mut cargo = Command::new(var("CARGO")?);
    cargo.args([
        "rustc",
        "--locked",
        "--bin=rdma-hook-step",
        "--no-default-features",
    ]);
    cargo.args(["--features=step", "--profile", profile, "--target", &target]);
    cargo
        .arg("--target-dir")
        .arg(&directory)
        .arg("--")
        .args(STEP_FLAGS);
    // A dynamic step would need its own libraries in the container.
    let flags = var("CARGO_ENCODED_RUSTFLAGS")? + "\x1f-Ctarget-feature=+crt-static";
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.trim_start_matches('\x1f'));
    // A build directory that the user has set is locked by the Cargo that runs this script.
    cargo.env("CARGO_BUILD_BUILD_DIR", &directory);
    cargo.env("CARGO_PROFILE_DEV_STRIP", "true");
    // clippy puts itself in the compiler's place through this variable.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("cannot build the step".into());
    }
    let program = directory
        .join(target)
        .join(profiles_directory)
        .join("rdma-hook-step");
    fs::copy(program, out.join("step"))?;
    Ok(())
}

fn compile(
    source: &str,
    kind: &str,
    name: &str,
    linker_flags: &[&str],
) -> Result<(), Box<dyn Error>> {
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.arg(Path::new("src/probe").join(source));
    rustc.args([
        "--edition=2024",
        "--crate-type",
        kind,
        "--target",
        &var("TARGET")?,
    ]);
    rustc.arg("-o").arg(Path::new(&var("OUT_DIR")?).join(name));
    rustc.args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["-Ctarget-feature=-crt-static", "-Clink-arg=-nostdlib"]);
    if kind == "bin" {
        rustc.arg("-Crelocation-model=static");
    }
    rustc.args(linker_flags.iter().map(|flag| format!("-Clink-arg={flag}")));
    if let Some(linker) = var_os("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", linker.display()));
    }
    if !rustc.status()?.success() {
        return Err(format!("cannot build src/probe/{source}").into());
    }
    Ok(())
}
