//! The file that `ENROOT_ENVIRON` names.

use crate::request::Variables;

/// The last line for a name wins. enroot has not yet tidied the lines that earlier hooks appended.
pub fn parse(bytes: &[u8]) -> Variables {
    let mut variables = Variables::default();
    for line in bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .split(|&byte| byte == b'\n')
    {
        variables.assign(line.trim_ascii_start());
    }
    variables
}
