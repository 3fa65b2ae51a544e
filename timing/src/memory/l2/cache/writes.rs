//! What a write does under each policy for hits and for misses.

use warpreel_formats::trace::Space;

use super::{Access, Cache, Served, Target};
use crate::RequestKind;
use crate::cache::Place;
use crate::cache::keys::{WriteHit, WriteMiss};
use crate::memory::mechanism::L2Outcome;
use crate::memory::{Shared, Waiter};
use crate::sm::Failure;

impl Cache {
    /// Returns whether the write is done.
    #[inline]
    pub(super) fn write_hit(
        &mut self,
        access: &Access,
        target: Target,
        place: Place,
        shared: &Shared,
    ) -> Result<bool, Failure> {
        let is_local = access.request.requester.space == Space::Local;
        match self.write_hit {
            WriteHit::Back => {}
            WriteHit::LocalBack if is_local => {}
            WriteHit::Through => {
                self.require_room(1, access.now)?;
                self.tags.touch(place);
                self.pass_on(access, target.location.offset, shared);
                return Ok(false);
            }
            WriteHit::Evict | WriteHit::LocalBack => {
                self.require_room(1, access.now)?;
                let line = &mut self.tags[place];
                (line.valid, line.dirty) = (line.valid & !target.part, line.dirty & !target.part);
                if line.is_empty() {
                    self.tags.invalidate(place);
                }
                self.pass_on(access, target.location.offset, shared);
                return Ok(false);
            }
        }
        self.tags.touch(place);
        self.store(access, target, place);
        Ok(true)
    }

    pub(super) fn write_miss(
        &mut self,
        access: &Access,
        target: Target,
        shared: &mut Shared,
    ) -> Result<Served, Failure> {
        let awaited = self.line(&target).reserved & target.part != 0;
        let mut outcome = if awaited { L2Outcome::Pending } else { L2Outcome::Miss };
        let is_whole = covers(&access.request.written, target.sectors);
        let writes_through = self.write_hit == WriteHit::Through;
        match self.write_miss {
            WriteMiss::Allocate => outcome = self.fetch(access, target, 3, shared)?.1,
            WriteMiss::FetchOnWrite if !is_whole && writes_through => {
                outcome = self.fetch(access, target, 3, shared)?.1
            }
            WriteMiss::FetchOnWrite if !is_whole => {
                let (id, outcome) = self.fetch(access, target, 2, shared)?;
                self.mshrs[id].dirties = true;
                if access.request.kind == RequestKind::Store {
                    self.mshrs.add_waiter(id, Waiter::of(access.request, access.sectors));
                }
                return Ok(Served { outcome, answer_now: false });
            }
            WriteMiss::FetchOnWrite | WriteMiss::FetchOnRead if is_whole || !writes_through => {
                self.require_way(&target)?;
                self.require_room(1, access.now)?;
                let place =
                    self.claim(&target, &access.request.requester, access.request.launch, access.now, shared);
                if !writes_through {
                    self.store(access, target, place);
                    return Ok(Served { outcome, answer_now: true });
                }
                self.tags[place].valid |= target.part;
            }
            _ => self.require_room(1, access.now)?,
        }
        self.pass_on(access, target.location.offset, shared);
        Ok(Served { outcome, answer_now: false })
    }

    /// Marks the bytes as written. A part can be read once all of its bytes are.
    #[inline]
    fn store(&mut self, access: &Access, target: Target, place: Place) {
        let line = &mut self.tags[place];
        line.dirty |= target.part;
        if line.valid & target.part == 0 {
            let written = &mut self.details[place].written;
            for (sector, bytes) in written.iter_mut().enumerate() {
                *bytes |= if access.sectors >> sector & 1 == 1 { access.request.written[sector] } else { 0 };
            }
            line.valid |= if covers(written, target.sectors) { target.part } else { 0 };
        }
    }
}

/// Whether every byte of these sectors is written.
#[inline]
fn covers(written: &[u32; 4], sectors: u8) -> bool {
    (0..4).all(|sector| sectors >> sector & 1 == 0 || written[sector] == u32::MAX)
}
