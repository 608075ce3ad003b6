//! One CPU's samples that wait for their interval, oldest first.

use crate::model::{Sample, Weight};

#[derive(Default)]
pub struct Backlog {
    samples: Vec<Sample>,
    /// The period may change while they wait. Each weight comes with its number of samples.
    weights: Vec<(Weight, usize)>,
}

impl Backlog {
    #[inline]
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    #[inline]
    pub fn push(&mut self, weight: Weight, samples: &[Sample]) {
        self.samples.extend_from_slice(samples);
        match self.weights.last_mut() {
            Some((last, len)) if *last == weight => *len += samples.len(),
            _ if samples.is_empty() => {}
            _ => self.weights.push((weight, samples.len())),
        }
    }

    /// Offers the samples of each weight in turn, until `take` leaves some. It returns how many
    /// it took from the front.
    pub fn offer(&mut self, mut take: impl FnMut(Weight, &[Sample]) -> usize) {
        let mut taken = 0;
        for (weight, len) in &mut self.weights {
            let more = take(*weight, &self.samples[taken..][..*len]);
            (taken, *len) = (taken + more, *len - more);
            if *len > 0 {
                break;
            }
        }
        self.weights.retain(|&(_, len)| len > 0);
        self.samples.drain(..taken);
        if self.samples.capacity() > 4 * self.samples.len().max(64) {
            self.samples.shrink_to(2 * self.samples.len());
        }
    }
}
