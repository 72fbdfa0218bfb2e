//! The extended capabilities in a PCI function's `config`.

use crate::host::fact::Fact;

pub(crate) const ACS: u16 = 0x000d;
pub(crate) const ATS: u16 = 0x000f;
/// The bit of its control word that turns it on.
pub(crate) const ATS_ENABLED: u16 = 1 << 15;
const FIRST: usize = 0x100;
/// The 4 KiB hold no more, so a longer chain runs in a circle.
const MOST_CAPABILITIES: usize = 480;

/// Both capabilities have their control word at the same place.
pub(crate) fn control_word(config: &[u8], capability: u16) -> Fact<u16> {
    // The kernel ends the file early for everyone but root.
    if config.len() < FIRST {
        return Fact::Unreadable;
    }
    let mut offset = FIRST;
    for _ in 0..MOST_CAPABILITIES {
        let Some([id_low, id_high, next_low, next_high, _, _, low, high, ..]) =
            config.get(offset..)
        else {
            break;
        };
        if u16::from_le_bytes([*id_low, *id_high]) == capability {
            return Fact::Known(u16::from_le_bytes([*low, *high]));
        }
        offset = usize::from(u16::from_le_bytes([*next_low, *next_high]) >> 4);
        if offset < FIRST {
            break;
        }
    }
    Fact::Absent
}

/// The least data from which `control_word` reads these, for a replay.
pub(crate) fn with_control_words(words: &[(u16, u16)]) -> Vec<u8> {
    let mut config = vec![0; FIRST];
    for (capability, word) in words {
        let next = (config.len() as u16 + 8) << 4;
        config.extend(
            [*capability, next, 0, *word]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
    }
    config
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chain_is_followed_and_a_circle_ends() {
        let mut config = vec![0; 4096];
        // Error reporting, version 2, leads to ACS at 0x148, which leads back.
        config[0x100..0x104].copy_from_slice(&[0x01, 0x00, 0x82, 0x14]);
        config[0x148..0x150].copy_from_slice(&[0x0d, 0x00, 0x01, 0x10, 0x5f, 0x00, 0x1d, 0x00]);
        assert_eq!(control_word(&config, ACS), Fact::Known(0x1d));
        assert_eq!(control_word(&config, ATS), Fact::Absent);
        assert_eq!(control_word(&config[..256], ACS), Fact::Absent);
        assert_eq!(control_word(&config[..64], ACS), Fact::Unreadable);
    }
}
