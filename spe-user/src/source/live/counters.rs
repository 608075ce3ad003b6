//! One CPU's group of counting events. It is pinned, so it counts either all the time or not at all.

use std::time::{Duration, Instant};

use super::Error;
use super::hooks::Hooks;
use super::sys::{self, Event};
use crate::host::EventCode;
use crate::model::{Backoff, Cpu};

#[derive(Default)]
pub struct Counters {
    /// Its leader comes first.
    group: Vec<Event>,
    /// A try may interrupt the CPU for each event, and some refusals last.
    retry: Backoff,
}

impl Counters {
    /// Opens them for the hooks to read, if that is yet to be done and due. Returns whether it did.
    pub fn open(&mut self, codes: &[EventCode], cpu: Cpu, hooks: &Hooks) -> bool {
        let now = Instant::now();
        if self.group.len() == codes.len() || !self.retry.is_due(now) {
            return false;
        }
        match start(codes, cpu, hooks) {
            Ok(group) => self.group = group,
            Err(error) => {
                if !self.retry.has_failed() {
                    let error: &dyn std::error::Error = &error;
                    tracing::warn!(%cpu, error, "cannot open the counting events; retrying");
                }
                self.retry.fail(now, Duration::from_secs(1)..=Duration::from_mins(1));
            }
        }
        !self.group.is_empty()
    }

    /// Schedules them, if there is room beside other users' counters.
    pub fn revive(&self) -> Result<(), Error> {
        self.group.first().map_or(Ok(()), Event::enable)
    }
}

fn start(codes: &[EventCode], cpu: Cpu, hooks: &Hooks) -> Result<Vec<Event>, Error> {
    let mut group = Vec::new();
    for &code in codes {
        let mut attr = sys::attributes(code);
        attr.set_pinned(group.is_empty().into());
        attr.set_disabled(group.is_empty().into());
        group.push(Event::open(attr, cpu, group.first())?);
    }
    hooks.connect_counters(cpu, &group)?;
    // Last, so that a try which fails leaves nothing in the maps that holds a hardware counter.
    group.first().map_or(Ok(()), Event::enable)?;
    Ok(group)
}
