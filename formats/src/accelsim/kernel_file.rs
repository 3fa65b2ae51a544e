//! Reads the file of one launch, a line at a time.

use std::path::Path;

use super::line::{Layout, Line, is_marker, parse_hex};
use super::lines::Lines;
use super::{AccelSimError, WINDOW_BYTES};
use crate::trace::{Dim3, Launch, Space, limits};

fn value_of<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once('=').filter(|(found, _)| found.trim() == key).map(|(_, value)| value.trim())
}

fn parse_triple(text: &str) -> Option<[u32; 3]> {
    let numbers = text.trim_matches(['(', ')']).split(',').map(|number| number.trim().parse().ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// A block's place in its cluster shows how large that is at least. Its other two lines follow from that.
fn read_cluster_line(line: &str, extent: &mut Dim3) -> Option<()> {
    if let Some(place) = value_of(line, "cluster cta") {
        let place = parse_triple(place)?;
        *extent = Dim3(std::array::from_fn(|axis| extent.0[axis].max(place[axis].saturating_add(1))));
        return (extent.count() <= limits::CLUSTER_BLOCKS).then_some(());
    }
    let is_id = value_of(line, "cluster id").and_then(parse_triple).is_some();
    (is_id || value_of(line, "cluster rank")?.parse::<u32>().is_ok()).then_some(())
}

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub name: String,
    /// Its grid, block and shared memory.
    pub launch: Launch,
    pub registers: u32,
    pub binary_version: u32,
    pub layout: Layout,
    pub stream: u64,
    shared_base: u64,
    local_base: u64,
}

impl Header {
    const REQUIRED: [&str; 6] = ["kernel name", "grid dim", "block dim", "shmem", "nregs", "binary version"];

    /// `None` if the value is impossible.
    fn set(&mut self, key: &str, value: &str) -> Option<()> {
        let extent =
            |most| parse_triple(value).map(Dim3).filter(|extent| (1..=most).contains(&extent.count()));
        let number = |most| value.parse().ok().filter(|&number| number <= most);
        match key {
            "kernel name" => self.name = value.into(),
            "grid dim" => self.launch.grid = extent(limits::GRID_BLOCKS)?,
            "block dim" => self.launch.block = extent(limits::BLOCK_THREADS)?,
            "shmem" => self.launch.dynamic_shared_bytes = number(limits::DECLARED_BYTES)?,
            "nregs" => self.registers = number(limits::REGISTERS_PER_THREAD)?,
            "binary version" => self.binary_version = value.parse().ok()?,
            "accelsim tracer version" => self.layout.version = value.split('.').next()?.parse().ok()?,
            "cuda stream id" => self.stream = value.parse().ok()?,
            "shmem base_addr" => self.shared_base = parse_hex(value)?,
            "local mem base_addr" => self.local_base = parse_hex(value)?,
            "enable lineinfo" => self.layout.has_source_lines = number(1)? == 1,
            _ => {}
        }
        Some(())
    }

    /// Reads up to the first line that starts with `#`.
    fn read(lines: &mut Lines) -> Result<Self, AccelSimError> {
        let (mut header, mut missing) = (Self::default(), Self::REQUIRED.to_vec());
        while lines.advance()? && !lines.current().starts_with('#') {
            let entry = lines.current().strip_prefix('-').and_then(|entry| entry.split_once('='));
            let (key, value) = entry.ok_or_else(|| lines.error("expected `-key = value`"))?;
            let (key, value) = (key.trim(), value.trim());
            header
                .set(key, value)
                .ok_or_else(|| lines.error(format!("{value:?} is not a possible {key}")))?;
            missing.retain(|&required| required != key);
        }
        if let Some(key) = missing.first() {
            return Err(lines.error(format!("the header has no `-{key}`")));
        }
        match header.layout.version {
            3..=6 => Ok(header),
            version => Err(lines.error(format!("tracer version {version} wrote this, and we read 3 to 6"))),
        }
    }

    /// The space of a generic address, and where that space starts.
    pub fn window_of(&self, address: u64) -> (Space, u64) {
        let windows = [(Space::Shared, self.shared_base), (Space::Local, self.local_base)];
        let holds = |&(_, base): &(Space, u64)| base != 0 && address.wrapping_sub(base) < WINDOW_BYTES;
        windows.into_iter().find(holds).unwrap_or((Space::Global, 0))
    }
}

/// A launch's file, between its header and its blocks.
pub struct KernelFile {
    pub header: Header,
    pub lines: Lines,
    /// The lowest number that the next block can have.
    next_block: u64,
    line: Line,
    /// Whether a warp so far had no instructions.
    pub has_empty_warp: bool,
    /// The extent of a cluster, as far as the blocks so far show it.
    pub cluster: Dim3,
}

impl KernelFile {
    pub fn open(path: &Path) -> Result<Self, AccelSimError> {
        let mut lines = Lines::open(path)?;
        let header = Header::read(&mut lines)?;
        Ok(Self {
            header,
            lines,
            next_block: 0,
            line: Line::default(),
            has_empty_warp: false,
            cluster: Dim3::default(),
        })
    }

    /// Gives each line of the next block to `visit`, with its warp. Returns whether there was a block.
    pub fn read_block(
        &mut self,
        mut visit: impl FnMut(usize, &mut Line) -> Result<(), String>,
    ) -> Result<bool, AccelSimError> {
        // The header's last line is a comment, unless its writer left that out.
        if self.lines.current() != "#BEGIN_TB" && !self.lines.advance()? {
            return Ok(false);
        }
        if self.lines.current() != "#BEGIN_TB" {
            return Err(self.lines.error("expected #BEGIN_TB"));
        }
        self.read_position()?;
        let (lines, launch) = (&mut self.lines, &self.header.launch);
        for warp in 0..launch.warps_per_block() as usize {
            lines.expect("the block's next `warp = N`", |_| Some(()))?;
            while warp == 0 && lines.current().starts_with("cluster") {
                read_cluster_line(lines.current(), &mut self.cluster)
                    .ok_or_else(|| lines.error("expected `cluster id`, `cluster cta` or `cluster rank`"))?;
                lines.expect("the block's first warp", |_| Some(()))?;
            }
            if value_of(lines.current(), "warp").is_none_or(|number| number.parse() != Ok(warp)) {
                return Err(lines.error("expected the block's next `warp = N`"));
            }
            let count: u64 = lines.expect("`insts = N`", |line| value_of(line, "insts")?.parse().ok())?;
            self.has_empty_warp |= count == 0;
            for _ in 0..count {
                lines.expect("an instruction", |_| Some(()))?;
                if self.header.layout.version >= 5 && is_marker(lines.current()) {
                    continue;
                }
                self.line.parse(lines.current(), self.header.layout).map_err(|it| lines.error(it))?;
                if self.line.mask & !launch.lanes_of_warp(warp) != 0 {
                    return Err(lines.error("the mask has lanes beyond the block's threads"));
                }
                visit(warp, &mut self.line).map_err(|problem| lines.error(problem))?;
            }
        }
        lines.expect("#END_TB", |line| (line == "#END_TB").then_some(true))
    }

    fn read_position(&mut self) -> Result<(), AccelSimError> {
        let position = self
            .lines
            .expect("`thread block = X,Y,Z`", |line| parse_triple(value_of(line, "thread block")?))?;
        let grid = self.header.launch.grid;
        if position.iter().zip(grid.0).any(|(&coordinate, extent)| coordinate >= extent) {
            return Err(self.lines.error(format!("the block is outside the grid of {grid}")));
        }
        let ([x, y, z], [width, height, _]) = (position.map(u64::from), grid.0.map(u64::from));
        let number = x + width * (y + height * z);
        if number < self.next_block {
            return Err(self.lines.error("the block is repeated or out of order"));
        }
        self.next_block = number + 1;
        Ok(())
    }
}
