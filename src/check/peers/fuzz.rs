//! What the fuzz target `peers` checks: no bytes from a peer panic its reader, or steer a terminal.
#![expect(clippy::unwrap_used, reason = "a fuzz target fails by panicking")]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::fabric::{Fabric, Symptom, Trial, investigate};
use super::leader::Lost;
use super::report::Report;
use super::wire::{Admission, Arrival, Endpoint, Greeting, Hello, Line, Order, Sent, Text};
use crate::input_limits;

/// A socket takes this much without a reader.
const LONGEST_INPUT: usize = 64 * 1024;

pub fn peers(data: &[u8]) {
    let data = data.get(..LONGEST_INPUT).unwrap_or(data);
    messages_in::<Greeting>(data);
    messages_in::<Hello>(data);
    messages_in::<Admission>(data);
    messages_in::<Order>(data);
    messages_in::<Vec<Result<Endpoint, Text>>>(data);
    messages_in::<Vec<Result<Sent, Text>>>(data);

    let fabric = Fabric::of(BTreeMap::from_iter(
        messages_in::<Arrival>(data).into_iter().enumerate(),
    ));
    let mut bytes = data.iter().rev().cycle();
    let try_out = |trials: &[Trial]| {
        let outcome = |trial: &Trial| match bytes.next().unwrap() % 8 {
            0 => Err(Symptom::NoAnswer),
            1 => Err(Symptom::OnlySmall),
            2 => Err(Symptom::Error(trial.to, "failed".into())),
            other => Ok(u32::MAX >> (other - 3)),
        };
        Ok::<_, Infallible>(trials.iter().map(outcome).collect())
    };
    let findings = investigate(&fabric, true, try_out).unwrap();
    let report = Report::of(&fabric, Some(findings), &Lost::new(), &[], Duration::ZERO);
    assert!(
        !report
            .text()
            .contains(|c: char| c.is_control() && c != '\n')
    );
}

fn messages_in<T: DeserializeOwned>(data: &[u8]) -> Vec<T> {
    let (mut peer, own) = UnixStream::pair().unwrap();
    peer.write_all(data).unwrap();
    let mut line = Line::over(own).unwrap();
    std::iter::from_fn(|| line.receive(input_limits::ARRIVAL).ok()?).collect()
}
