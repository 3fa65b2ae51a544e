//! A ring of SMs, whose position survives launches.

use super::{BlockDispatcher, Vacancy};
use crate::fabric::keys::CrossbarConfig;
use crate::{Cycle, Plugin};

pub(super) const PLUGIN: Plugin<dyn BlockDispatcher> = Plugin::<dyn BlockDispatcher>::new(
    "round-robin",
    "The next SM with room after the last one served. The ring visits every crossbar port before any twice.",
    |config| Box::new(RoundRobin { per_port: CrossbarConfig::of(config).sms_per_port, last: None }),
);

struct RoundRobin {
    per_port: u32,
    last: Option<(u32, u32)>,
}

impl BlockDispatcher for RoundRobin {
    fn choose(&mut self, _now: Cycle, vacancies: &[Vacancy]) -> Option<usize> {
        let ring = vacancies.iter().map(|vacancy| Some((vacancy.sm % self.per_port, vacancy.sm))).enumerate();
        let (chosen, place) = ring.min_by_key(|&(_, place)| (place <= self.last, place))?;
        self.last = place;
        Some(chosen)
    }
}
