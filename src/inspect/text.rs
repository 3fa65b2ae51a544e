//! A trace's report as tables.

use std::collections::BTreeMap;
use std::fmt;

use indicatif::HumanBytes;
use warpreel_formats::selection::listed;
use warpreel_formats::trace::WARP_SIZE;

use super::{Report, Work, share};
use crate::output::printable;
use crate::table::{Table, grouped, kernel_label};

const KERNEL_WIDTH: usize = 32;
/// With more launches than this, a row stands for all launches of a kernel.
const MAX_LAUNCH_ROWS: usize = 64;

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn figures(work: &Work) -> [String; 5] {
    [
        grouped(work.warp_instructions),
        grouped(work.thread_instructions),
        percent(share(work.thread_instructions, work.warp_instructions * WARP_SIZE as u64)),
        percent(share(work.divergent_instructions, work.warp_instructions)),
        HumanBytes(work.footprint_bytes).to_string(),
    ]
}

impl Report {
    fn provenance(&self) -> [(&str, String); 8] {
        let origin = &self.origin;
        let command = std::iter::once(&origin.program).chain(&origin.arguments).map(String::as_str);
        let properties = self.properties.iter().map(|(key, value)| format!("{key} = {value}"));
        let withheld = match origin.withheld_arguments {
            0 => String::new(),
            count => format!(" (its {count} arguments are not kept)"),
        };
        let density = share(self.total.stored_bytes, self.total.warp_instructions);
        [
            ("Program", Vec::from_iter(command).join(" ") + &withheld),
            ("Holds", if origin.is_part { "a chosen part of the run" } else { "" }.to_owned()),
            (
                "Regions",
                if self.regions.is_empty() {
                    String::new()
                } else {
                    listed(self.regions.keys().map(String::as_str))
                },
            ),
            ("Toolkit", origin.toolkit.clone()),
            ("Recorded", format!("by warpreel {}, in format {}", origin.recorder, self.format_version)),
            ("Queried", Vec::from_iter(properties).join(", ")),
            (
                "Size",
                format!(
                    "{}; warps take {density:.4} bytes per warp instruction",
                    HumanBytes(self.file_bytes)
                ),
            ),
            ("Hash", self.trace_hash.clone()),
        ]
    }

    fn launch_table(&self) -> Table {
        let shape = ["Launch", "<Kernel", "Grid", "Block", "Regs", "Shared"];
        let mut table = Table::new(shape.iter().chain(&[
            "Warp instr.",
            "Thread instr.",
            "SIMD",
            "Divergent",
            "Footprint",
        ]));
        for launch in &self.launches {
            let shape = [
                launch.index.to_string(),
                kernel_label(&launch.kernel, launch.library.as_deref(), KERNEL_WIDTH),
                launch.grid.to_string(),
                launch.block.to_string(),
                launch.registers_per_thread.to_string(),
                launch.shared_bytes.to_string(),
            ];
            table.row(shape.into_iter().chain(figures(&launch.work)));
        }
        table.row(["Total", "", "", "", "", ""].map(String::from).into_iter().chain(figures(&self.total)));
        table
    }

    /// Each kernel's label, launches and work, the most work first.
    fn kernels(&self) -> Vec<(String, u64, Work)> {
        let mut kernels = BTreeMap::<_, (u64, Work)>::new();
        for launch in &self.launches {
            let (count, work) = kernels.entry((&launch.kernel, launch.library.as_deref())).or_default();
            *count += 1;
            work.add(&launch.work);
        }
        let rows = kernels
            .into_iter()
            .map(|((name, library), (count, work))| (kernel_label(name, library, KERNEL_WIDTH), count, work));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|(.., work)| std::cmp::Reverse(work.warp_instructions));
        rows
    }

    fn kernel_table(&self, kernels: &[(String, u64, Work)]) -> Table {
        let mut table = Table::new([
            "<Kernel",
            "Launches",
            "Warp instr.",
            "Thread instr.",
            "SIMD",
            "Divergent",
            "Footprint",
        ]);
        for (label, count, work) in kernels {
            table.row([label.clone(), grouped(*count)].into_iter().chain(figures(work).into_iter().take(4)));
        }
        table.row(
            ["Total".to_owned(), grouped(self.launches.len() as u64)].into_iter().chain(figures(&self.total)),
        );
        table
    }

    /// It has a column for each kind that occurs.
    fn mix_table<'a>(&'a self, heading: &str, rows: impl Iterator<Item = (String, &'a Work)>) -> Table {
        let occurring = |work: &Work| {
            let kinds = work.mix.iter().zip(self.total.mix.iter());
            Vec::from_iter(kinds.filter(|(_, (_, total))| *total > 0).map(|(kind, _)| kind))
        };
        let mut table =
            Table::new([heading].into_iter().chain(occurring(&self.total).iter().map(|(name, _)| *name)));
        for (label, work) in rows.chain([("Total".into(), &self.total)]) {
            let shares =
                occurring(work).into_iter().map(|(_, count)| percent(share(count, work.warp_instructions)));
            table.row([label].into_iter().chain(shares));
        }
        table
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, text) in self.provenance().iter().filter(|(_, text)| !text.is_empty()) {
            writeln!(f, "{label:<9} {}", printable(text))?;
        }
        let (work, mix) = if self.launches.len() <= MAX_LAUNCH_ROWS {
            let rows = self.launches.iter().map(|launch| (launch.index.to_string(), &launch.work));
            (self.launch_table(), self.mix_table("Launch", rows))
        } else {
            let kernels = self.kernels();
            let rows = kernels.iter().map(|(label, _, work)| (label.clone(), work));
            (self.kernel_table(&kernels), self.mix_table("<Kernel", rows))
        };
        write!(f, "\n{work}\nInstruction mix\n{mix}")
    }
}
