//! What the pipeline sends to the symbols thread, and when. It keeps at most one large errand in
//! flight, so that a stuck thread holds no growing queue.

use std::sync::mpsc::{Receiver, SyncSender};

use foldhash::HashSet;

use crate::model::Pid;
use crate::sharing::{Address, Instructions};

use super::analyst::Errand;

pub struct Courier {
    errands: SyncSender<Errand>,
    answers: Receiver<Instructions>,
    pub awaiting: bool,
    /// The pages that have come up for capture since the last tick, and those not yet sent.
    announced: HashSet<(Option<Pid>, u64)>,
    unsent: Vec<Address>,
    ticks_since_review: u32,
    /// The lines that had a verdict at the last review.
    pub reviewed: usize,
}

impl Courier {
    /// The ticks between reviews, while no line gains a verdict.
    pub const REVIEW_TICKS: u32 = 10;
    /// The lines that one review takes, and the instructions that one errand measures.
    pub const BATCH: usize = 1024;
    /// The captures between two ticks.
    const ANNOUNCEMENTS: usize = 256;
    /// Each errand wakes the thread, so any more than these wait for the tick and go together.
    const PROMPT_ANNOUNCEMENTS: usize = 16;

    pub fn new((errands, answers): (SyncSender<Errand>, Receiver<Instructions>)) -> Self {
        let (awaiting, announced, unsent, ticks_since_review, reviewed) = Default::default();
        Self { errands, answers, awaiting, announced, unsent, ticks_since_review, reviewed }
    }

    /// Has the files behind these captured. What is left out is opened when it is measured.
    pub fn announce(&mut self, addresses: impl Iterator<Item = Address>) {
        let is_prompt = self.announced.len() < Self::PROMPT_ANNOUNCEMENTS;
        self.unsent.extend(addresses.filter(|address| {
            self.announced.len() < Self::ANNOUNCEMENTS
                && self.announced.insert((address.pid, address.va >> 12))
        }));
        if is_prompt {
            self.send_announcements();
        }
    }

    fn send_announcements(&mut self) {
        if !self.unsent.is_empty() {
            self.errands.try_send(Errand::Capture(std::mem::take(&mut self.unsent))).ok();
        }
    }

    /// Returns the answer to the last errand, if that has just come.
    pub fn tick(&mut self) -> Option<Instructions> {
        self.send_announcements();
        self.announced.clear();
        let answer = self.answers.try_recv().ok();
        self.awaiting &= answer.is_none();
        self.ticks_since_review += u32::from(!self.awaiting);
        answer
    }

    pub fn is_review_overdue(&self) -> bool {
        self.ticks_since_review > Self::REVIEW_TICKS
    }

    /// `settled` is the number of lines that a review would take, given room.
    pub fn send(&mut self, errand: Errand, settled: usize) {
        if let Errand::Review(..) = errand {
            (self.ticks_since_review, self.reviewed) = (0, settled);
        }
        self.awaiting = self.errands.try_send(errand).is_ok();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_first_captures_go_at_once_and_the_rest_together() {
        let (errands, queue) = mpsc::sync_channel(64);
        let mut courier = Courier::new((errands, mpsc::channel().1));
        let sizes = || {
            let size = |errand| if let Errand::Capture(all) = errand { all.len() } else { 0 };
            Vec::from_iter(queue.try_iter().map(size))
        };
        for _ in 0..2 {
            for page in 0..1000 {
                courier.announce([0, 8].map(|at| Address::new(None, page << 12 | at)).into_iter());
            }
            assert_eq!(sizes(), [1; 16]);
            courier.tick();
            assert_eq!(sizes(), [240]);
        }
    }
}
