//! Waiting until every rank has arrived, or the first of them has waited long enough.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit};

use super::door::Door;
use super::ranks::{Lost, Ranks};
use crate::check::peers::waiting_line::WaitingLine;
use crate::check::peers::wire::{Arrival, Job, Line};
use crate::input_limits;
use crate::phrase::{counted, first_few};

/// For this process's own use: its probe, the listener, and a few callers that are no ranks yet.
const SPARE_FILES: usize = 48;
const FEWEST_STRANGERS: usize = 16;
/// A rank that has left may be a pod that is being started again, and has this long once all others are there.
const TIME_TO_RETURN: Duration = Duration::from_secs(3);

pub(crate) struct Meeting {
    pub ranks: Ranks,
    /// By rank. One that has left again stays here, for its name.
    pub arrivals: BTreeMap<usize, Arrival>,
    /// Those that have come, and have left or were turned away.
    pub lost: Lost,
    /// Those of which nothing was heard.
    pub absent: Vec<usize>,
}

/// `own_line` leads to rank 0's own member.
pub(crate) fn meet(
    job: &Job,
    size: usize,
    own_line: Line,
    mut deadline: Instant,
) -> Result<Meeting> {
    let mut ranks = Ranks::of_size(size)?;
    ranks.admit(0, own_line)?;
    let mut door = (size > 1)
        .then(|| open_door(job, size, &ranks))
        .transpose()?;
    let (mut arrivals, mut lost) = (BTreeMap::new(), Lost::new());
    let mut waiting = WaitingLine::new();
    let mut last_call = None;
    while (arrivals.len() < size || !lost.is_empty())
        && Instant::now() < last_call.map_or(deadline, |it| deadline.min(it))
    {
        for key in ranks.wait(deadline.min(Instant::now() + Duration::from_secs(1))) {
            if key >= size {
                if let Some(rank) = door.as_mut().and_then(|door| door.serve(key, &mut ranks)) {
                    arrivals.remove(&rank);
                    lost.remove(&rank);
                }
                continue;
            }
            // A rank may have arrived and gone at once.
            while let Some(news) = ranks
                .receive::<Arrival>(key, !arrivals.contains_key(&key), input_limits::ARRIVAL)
                .transpose()
            {
                match news {
                    Ok(mut arrival) => {
                        let left = Duration::from_millis(arrival.milliseconds_left);
                        deadline = Instant::now()
                            .checked_add(left)
                            .map_or(deadline, |it| deadline.min(it));
                        arrival.ports.truncate(input_limits::RANK_PORTS);
                        arrivals.insert(key, arrival);
                    }
                    Err(error) => drop(lost.insert(key, error.to_string())),
                }
            }
        }
        let is_closed = door
            .as_ref()
            .is_some_and(|it| it.closed_because.is_some() && it.refused.len() + 1 == size);
        let is_all_but_lost = arrivals.len() == size;
        last_call = (is_closed || is_all_but_lost)
            .then(|| last_call.unwrap_or(Instant::now() + TIME_TO_RETURN));
        door.iter_mut().for_each(Door::drop_slow_strangers);
        waiting.show(|| {
            let awaited = Vec::from_iter(
                (0..size).filter(|rank| !arrivals.contains_key(rank) || lost.contains_key(rank)),
            );
            format!(
                "{} of {size}: {}",
                counted(awaited.len(), "rank"),
                first_few(awaited, 8)
            )
        });
    }

    for (rank, reason) in door.map(|it| it.refused).unwrap_or_default() {
        if !arrivals.contains_key(&rank) {
            lost.insert(rank, format!("was turned away: {reason}"));
        }
    }
    let absent = (0..size)
        .filter(|rank| !arrivals.contains_key(rank) && !lost.contains_key(rank))
        .collect();
    Ok(Meeting {
        ranks,
        arrivals,
        lost,
        absent,
    })
}

/// With too few files, it stays open only to tell each rank so.
fn open_door<'a>(job: &'a Job, size: usize, ranks: &Ranks) -> Result<Door<'a>> {
    let (most_files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let spare = usize::try_from(most_files)
        .unwrap_or(usize::MAX)
        .saturating_sub(size + SPARE_FILES);
    let mut door = Door::open(
        job,
        size,
        (spare + FEWEST_STRANGERS).min(input_limits::STRANGERS),
        ranks,
    )?;
    if spare == 0 {
        door.closed_because = Some(format!(
            "rank 0 may open only {most_files} files; raise its `ulimit -Hn` above {}",
            size + SPARE_FILES
        ));
    }
    Ok(door)
}
