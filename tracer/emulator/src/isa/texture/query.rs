//! `txq` and `suq`.

use warpreel_formats::trace::lanes;

use super::look_up;
use crate::isa::Emitter;
use crate::run::registers::Values;

/// Gives the width, height or depth. As in hardware, an image that is flat has a depth of 0.
pub(super) fn emit(e: &mut Emitter, of_surface: bool, axis: usize) {
    let (result, [handle, level]) = e.signature();
    e.warp(move |machine| {
        let (handles, levels, table) = (machine.get(handle), machine.get(level), machine.textures());
        let mut sizes = Values::default();
        for lane in lanes(machine.executed) {
            let image = match of_surface {
                true => &**look_up(&table.surfaces, handles[lane], lane)?,
                false => &look_up(&table.textures, handles[lane], lane)?.image,
            };
            let exists = axis < 2 || image.levels.first().is_some_and(|base| base.extent[2] > 1);
            sizes[lane] = image
                .levels
                .get(levels[lane] as usize)
                .filter(|_| exists)
                .map_or(0, |level| level.extent[axis].into());
        }
        machine.set(result, &sizes);
        Ok(())
    });
}
