//! Trying one device by itself, as far as an RDMA write between two of its own queue pairs.

use core::sync::atomic::AtomicU8;

use crate::abi;
use crate::card::{Card, Failure};
use crate::end::{End, Path, Role};
use crate::transfer::SMALL;
use crate::verbs::{Device, Verbs};

#[derive(Clone, Copy)]
pub enum Trial {
    Open,
    Register,
    Write(Path),
}

pub fn try_device(verbs: &Verbs, device: &Device, trial: Trial) -> Result<(), Failure> {
    let card = Card::open(verbs, device)?;
    let result = match trial {
        Trial::Open => Ok(()),
        Trial::Register => register(card),
        Trial::Write(path) => write_to_itself(card, path),
    };
    // SAFETY: all that was made on it has gone out of scope.
    unsafe { card.close() };
    result
}

/// EFA's first generation refuses memory that others may write to.
fn register(card: Card) -> Result<(), Failure> {
    static MEMORY: [AtomicU8; 1] = [AtomicU8::new(0)];
    card.register(card.new_domain()?, &MEMORY, abi::LOCAL_WRITE)
        .map(drop)
}

fn write_to_itself(card: Card, path: Path) -> Result<(), Failure> {
    let open = |sends| {
        End::open(
            card,
            path,
            Role {
                sends,
                bytes: SMALL.end,
                may_use_datagrams: false,
            },
        )
    };
    let (mut sender, mut receiver) = (open(true)?, open(false)?);
    sender.connect(receiver.own)?;
    receiver.connect(sender.own)?;
    if !sender.deliver(SMALL)? {
        return Err(Failure::of_write(c"it got no answer"));
    }
    match receiver.has_received()? {
        [true, _] => Ok(()),
        [false, _] => Err(Failure::of_write(c"its data did not arrive")),
    }
}
