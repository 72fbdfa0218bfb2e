//! A PCI function's vital product data. Its keyword `V3` is the same for all functions of one
//! ConnectX chip, which is what ties a Data Direct function to its NIC.

const READ_ONLY_FIELDS: u8 = 0x90;
const NVSWITCH_MARK: &[u8] = b"SMDL=SW_MNG";
const END: u8 = 0x78;
/// A tag with this bit has a length of two bytes after it.
const IS_LARGE: u8 = 0x80;

pub(crate) fn v3_in(mut vpd: &[u8]) -> Option<String> {
    while let [tag, low, high, rest @ ..] = vpd
        && tag & IS_LARGE != 0
    {
        let (content, after) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())?;
        if *tag == READ_ONLY_FIELDS {
            return v3_among(content);
        }
        vpd = after;
    }
    None
}

fn v3_among(mut fields: &[u8]) -> Option<String> {
    while let [first, second, length, rest @ ..] = fields {
        let (value, after) = rest.split_at_checked((*length).into())?;
        if [*first, *second] == *b"V3" {
            let text = String::from_utf8_lossy(value).replace(|c: char| !c.is_ascii_graphic(), "");
            return (!text.is_empty()).then_some(text);
        }
        fields = after;
    }
    None
}

pub(crate) fn has_nvswitch_mark(vpd: &[u8]) -> bool {
    vpd.windows(NVSWITCH_MARK.len())
        .any(|it| it == NVSWITCH_MARK)
}

/// The least data from which these are read, for a replay.
pub(crate) fn with(v3: Option<&str>, has_nvswitch_mark: bool) -> Vec<u8> {
    let field = |keyword: &[u8], value: &[u8]| [keyword, &[value.len() as u8], value].concat();
    let mut fields = v3.map(|it| field(b"V3", it.as_bytes())).unwrap_or_default();
    if has_nvswitch_mark {
        fields.extend(field(b"VA", NVSWITCH_MARK));
    }
    [
        &[READ_ONLY_FIELDS, fields.len() as u8, 0],
        &fields[..],
        &[END],
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v3_is_found_by_the_structure_and_not_by_its_letters() {
        let vpd = b"\x82\x06\x00V3\x02no \x90\x0f\x00PN\x04V3\x01xV3\x05abc  \x78";
        assert_eq!(v3_in(vpd).as_deref(), Some("abc"));
        for length in 0..vpd.len() - 1 {
            assert_eq!(v3_in(&vpd[..length]), None);
        }
    }
}
