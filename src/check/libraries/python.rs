//! Where the job's Python has its packages.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::check::image::{ImageFiles, SYSTEM_PREFIXES, directories_in};
use crate::input_limits;
use crate::variables::Variables;

#[derive(Default)]
pub(super) struct Python {
    /// In the order in which it looks.
    pub package_directories: Vec<PathBuf>,
    /// Where its program looks for libraries before the loader does, as conda's does.
    pub library_directories: Vec<PathBuf>,
}

impl Python {
    /// The one that `python3` would run. No other's packages count.
    pub(super) fn find(files: &ImageFiles, variables: &Variables) -> Result<Self> {
        let mut python = Self {
            package_directories: directories_in("PYTHONPATH", variables)?,
            ..Self::default()
        };
        let mut prefixes = Vec::new();
        for bin in directories_in("PATH", variables)? {
            prefixes.extend(bin.parent().map(Path::to_owned));
        }
        // An environment that is active stands first in `PATH` too, unless a script has reset that.
        for name in ["VIRTUAL_ENV", "CONDA_PREFIX"] {
            let mut unlisted = directories_in(name, variables)?;
            unlisted.retain(|it| !prefixes.contains(it));
            prefixes.splice(..0, unlisted);
        }
        for prefix in prefixes {
            if let Some(installation) = installation_behind(&prefix, files)? {
                python.add_installation(&installation, files, variables)?;
                break;
            }
        }
        Ok(python)
    }

    fn add_installation(
        &mut self,
        prefix: &Path,
        files: &ImageFiles,
        variables: &Variables,
    ) -> Result<()> {
        let mut base = prefix.to_owned();
        let mut versions = versions_below(prefix, files)?;
        let mut sees_base = true;
        if let Some(config) = files.read(&prefix.join("pyvenv.cfg"), input_limits::JOB_CONFIG)? {
            let config = String::from_utf8_lossy(&config);
            self.add_packages(prefix, &versions);
            sees_base = value_in(&config, "include-system-site-packages")
                .is_some_and(|it| it.eq_ignore_ascii_case("true"));
            let home = value_in(&config, "home").and_then(|it| Path::new(it).parent());
            base = home.unwrap_or(Path::new("/usr")).to_owned();
        }

        let is_systems = SYSTEM_PREFIXES.map(Path::new).contains(&base.as_path());
        if !is_systems {
            self.library_directories.push(base.join("lib"));
        }
        if sees_base {
            // Debian keeps its own packages under this name, for every version.
            versions.push("python3".to_owned());
            self.add_packages(
                &Path::new(variables.value("HOME")).join(".local"),
                &versions,
            );
            if is_systems {
                self.add_packages(Path::new("/usr/local"), &versions);
            }
            self.add_packages(&base, &versions);
        }
        Ok(())
    }

    fn add_packages(&mut self, prefix: &Path, versions: &[String]) {
        for version in versions.iter().filter(|_| prefix.is_absolute()) {
            for (lib, packages) in [
                ("lib", "site-packages"),
                ("lib64", "site-packages"),
                ("lib", "dist-packages"),
            ] {
                let directory = prefix.join(lib).join(version).join(packages);
                if !self.package_directories.contains(&directory) {
                    self.package_directories.push(directory);
                }
            }
        }
    }
}

/// The prefix of the Python that `prefix` has in its `bin`. Outside a virtual environment, a link leads there.
fn installation_behind(prefix: &Path, files: &ImageFiles) -> Result<Option<PathBuf>> {
    const MOST_LINKS: usize = 8;
    if files.has_file(&prefix.join("pyvenv.cfg"))? {
        return Ok(Some(prefix.to_owned()));
    }
    let Some(mut program) =
        files.first_of(["bin/python3", "bin/python"].map(|it| prefix.join(it)))?
    else {
        return Ok(None);
    };
    for _ in 0..MOST_LINKS {
        match files.link_target(&program)? {
            Some(target) => program = target,
            None => break,
        }
    }
    Ok(program.ancestors().nth(2).map(Path::to_owned))
}

/// Such as `python3.12`. conda also has `python3.1`, as a link to the real one, which must come first.
fn versions_below(prefix: &Path, files: &ImageFiles) -> Result<Vec<String>> {
    let mut versions = files.names_in(&prefix.join("lib"), |name| name.starts_with("python3."))?;
    versions.reverse();
    versions.truncate(input_limits::PYTHON_VERSIONS);
    Ok(versions)
}

fn value_in<'a>(config: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs.find_map(|(name, value)| (name.trim() == key).then(|| value.trim()))
}
