//! Whether enroot will run the image's `/etc/rc`. It tells its hooks nothing of `--rc`, but its own
//! command line shows that. Any doubt counts as no, since a step that never runs judges nothing.

use std::path::{Path, PathBuf};

use crate::input_limits;

/// The script that enroot gives its shell. Its name, the root, `--rc`, `--conf` and the mounts follow.
const START_SCRIPT: &str = "runtime::_start \"$@\"";
/// In a config or a list of mounts, each of these may put another script in the place of the image's.
const SIGNS_OF_ANOTHER: [&str; 6] = ["rc", "/etc/rc", "/etc", "/etc/", "source", "."];

/// `pid` is `ENROOT_PID`, and `mounts` is `ENROOT_MOUNTS`.
pub(crate) fn will_run_images_rc(pid: &str, mounts: Option<&Path>) -> bool {
    let command_line = text_of(Path::new(&format!("/proc/{pid}/cmdline"))).unwrap_or_default();
    let arguments = command_line
        .split('\0')
        .skip_while(|argument| *argument != START_SCRIPT);
    let [_, _, _, rc, config, users_mounts] = Vec::from_iter(arguments.take(6))[..] else {
        return false;
    };
    let mut files = Vec::from_iter((!config.is_empty()).then(|| config.into()));
    // While the hooks run, the site's and the image's later mounts wait in a file beside theirs.
    if let Some(path) = mounts {
        files.extend([path.to_owned(), format!("{}~", path.display()).into()]);
    }
    let is_harmless = |path: &PathBuf| text_of(path).is_some_and(|text| !may_replace_rc(&text));
    rc.is_empty() && !may_replace_rc(users_mounts) && files.iter().all(is_harmless)
}

fn may_replace_rc(text: &str) -> bool {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    let mut words =
        lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "\"':;(){}".contains(c)));
    words.any(|word| SIGNS_OF_ANOTHER.contains(&word))
}

fn text_of(path: &Path) -> Option<String> {
    let bytes = input_limits::read_optional_file(path, input_limits::JOB_CONFIG).ok()?;
    Some(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
}
