//! A kernel's literals, each as a row with the value in every lane.

use rustc_hash::FxHashMap;
use warpreel_formats::trace::WARP_SIZE;
use warpreel_ptx::Type;

use crate::run::registers::{Bank, ROW_BYTES, Row, Slot, Width};

#[derive(Default)]
pub(crate) struct Literals {
    rows: Vec<Row>,
    offsets: FxHashMap<(Width, u64), u32>,
}

impl Literals {
    pub fn into_rows(self) -> Vec<Row> {
        self.rows
    }

    pub(super) fn slot(&mut self, ty: Type, bits: u64) -> Slot {
        let width = Width::of(ty);
        let offset = *self.offsets.entry((width, bits)).or_insert_with(|| {
            let offset = self.rows.len() as u32 * ROW_BYTES;
            let wide = Row(std::array::from_fn(|word| (bits >> (word % 2 * 32)) as u32));
            match width {
                Width::Predicate => self.rows.push(Row([if bits == 0 { 0 } else { u32::MAX }; WARP_SIZE])),
                Width::Narrow => self.rows.push(Row([bits as u32; WARP_SIZE])),
                Width::Wide => self.rows.extend([wide; 2]),
                Width::Quad => self.rows.extend([wide, wide, Row::default(), Row::default()]),
            }
            offset
        });
        Slot::new(Bank::Literal, offset, ty)
    }
}
