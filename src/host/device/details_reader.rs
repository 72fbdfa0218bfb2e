//! Reading a device's `Details`.

use super::attributes::Device;
use super::class::Class;
use super::details::{Details, FULL_MEMBER};
use crate::host::directory::Directory;
use crate::host::net::Link;

impl Device {
    pub(crate) fn details(&self) -> &Details {
        self.details.get_or_init(|| Box::new(self.read_details()))
    }

    fn read_details(&self) -> Details {
        let (sys, function) = (self.source().namespaced_sys(), self.function.path());
        let text = |path: String| {
            sys.read(&path)
                .ok()
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty())
        };
        let own = |name: &str| text(format!("{}/{name}", self.directory()?));
        let port = self.ports().or_empty().first();
        let mtu = match self.interfaces().or_empty() {
            [_] if self.function.is_parentless() || !port.is_some_and(|it| it.is_roce()) => None,
            [only] => text(format!("devices/{function}/net/{only}/mtu")),
            _ => None,
        };
        let pkeys = port
            .filter(|it| it.link().known() == Some(Link::InfiniBand))
            .and_then(|port| {
                sys.below(&format!(
                    "{}/ports/{}/pkeys",
                    self.directory()?,
                    port.number
                ))
                .ok()
            });
        let pkey = pkeys.as_ref().and_then(|it| pkey_at(it, 0));
        Details {
            firmware: own("fw_ver"),
            board: own("board_id"),
            abi: text(Class::Verbs.entry(&self.function, self.verbs_name()) + "/abi_version")
                .and_then(|it| it.parse().ok()),
            mtu: mtu.and_then(|it| it.parse().ok()),
            pkey,
            full_pkey: pkeys
                .filter(|_| pkey.is_some_and(|it| it < FULL_MEMBER))
                .and_then(|it| first_full_pkey(&it)),
            p2p: text(format!("devices/{function}/p2p")),
        }
    }
}

fn pkey_at(table: &Directory, index: u16) -> Option<u16> {
    u16::from_str_radix(table.read(&index.to_string()).ok()?.strip_prefix("0x")?, 16).ok()
}

fn first_full_pkey(table: &Directory) -> Option<u16> {
    let mut pkeys = (1..=u16::MAX).map_while(|index| pkey_at(table, index));
    pkeys.find(|pkey| *pkey > FULL_MEMBER)
}
