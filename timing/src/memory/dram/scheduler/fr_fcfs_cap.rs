//! FR-FCFS in which only so many row hits can overtake an older request (Mutlu and Moscibroda, MICRO 2007).

use warpreel_formats::config::{Key, Kind};

use super::fr_fcfs::FrFcfs;
use super::{DramScheduler, IdleBank};
use crate::Plugin;
use crate::memory::dram::keys::DramConfig;

const CAP: Key = Key {
    name: "fr_fcfs_cap.overtakes",
    kind: Kind::count(0, 4096),
    default: "4",
    help: "Row hits that can be served ahead of a bank's oldest request.",
};

pub(super) const PLUGIN: Plugin<dyn DramScheduler> = Plugin::<dyn DramScheduler>::new(
    "fr-fcfs-cap",
    "As `fr-fcfs`, but the oldest request is overtaken only a few times.",
    |config| {
        Box::new(Capped {
            cap: config.number(&CAP),
            overtakes: vec![0; DramConfig::of(config).banks as usize],
        })
    },
)
.keys(&[CAP]);

struct Capped {
    cap: u64,
    overtakes: Vec<u64>,
}

impl DramScheduler for Capped {
    fn pick(&mut self, bank: IdleBank) -> Option<usize> {
        let overtakes = &mut self.overtakes[bank.number];
        let position = if *overtakes < self.cap { FrFcfs.pick(bank)? } else { 0 };
        *overtakes = if position == 0 { 0 } else { *overtakes + 1 };
        Some(position)
    }
}
