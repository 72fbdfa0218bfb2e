//! Builds the two small programs of `src/probe`, which the hook embeds. They are no Cargo targets,
//! since the hook is static and the probe must not be.
#![expect(
    clippy::disallowed_methods,
    reason = "Cargo speaks to a build script through its environment"
)]

use std::env::{var, var_os};
use std::error::Error;
use std::path::Path;
use std::process::Command;

/// `src/probe` has a few instructions for each of these.
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
/// musl takes both names for itself.
const LIBRARIES: [&str; 2] = ["libc.so.6", "libdl.so.2"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/probe");
    let out = var("OUT_DIR")?;
    if !ARCHITECTURES.contains(&var("CARGO_CFG_TARGET_ARCH")?.as_str()) {
        // The hook takes empty programs to mean that it can only look for a library's files.
        std::fs::write(Path::new(&out).join("probe"), "")?;
        return Ok(std::fs::write(Path::new(&out).join("nothing"), "")?);
    }

    // Linked against empty libraries, the probe names no symbol version, and so loads under any C
    // library.
    let mut probe_flags = vec!["-Wl,--entry=_start,--no-as-needed".to_owned()];
    for name in LIBRARIES {
        compile(
            "nothing.rs",
            "cdylib",
            name,
            &[format!("-Wl,-soname,{name}")],
        )?;
        probe_flags.push(format!("{out}/{name}"));
    }
    compile("main.rs", "cdylib", "probe", &probe_flags)?;
    compile("nothing.rs", "bin", "nothing", &["-static".to_owned()])
}

fn compile(
    source: &str,
    kind: &str,
    name: &str,
    linker_flags: &[String],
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
