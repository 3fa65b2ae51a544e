//! Random kernels and warps, and what a trace must keep of them.

use std::path::Path;

use crate::trace::*;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.next() % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    fn subset(&mut self, mask: LaneMask) -> LaneMask {
        let lane = 1 << self.below(32);
        let (half, other_half) = (self.next() as u32, self.next() as u32);
        mask & self.pick(&[!0, !0, 0, lane, !lane, lane | 1, half, half & other_half, 0xffff])
    }
}

/// A [`Step`] that owns its addresses, with 0 for the idle lanes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedStep {
    pub instruction: u32,
    pub active: LaneMask,
    pub executed: LaneMask,
    pub access: Option<(Space, [u64; WARP_SIZE])>,
    pub other_detail: Detail<'static>,
}

impl From<Step<'_>> for OwnedStep {
    fn from(Step { instruction, active, executed, detail }: Step) -> Self {
        let (access, other_detail) = match detail {
            Detail::Access(space, addresses) => {
                let mut owned = [0; WARP_SIZE];
                lanes(executed).for_each(|lane| owned[lane] = addresses.lane(lane));
                (Some((space, owned)), Detail::None)
            }
            Detail::None => (None, Detail::None),
            Detail::Barrier(arrival) => (None, Detail::Barrier(arrival)),
            Detail::Launched(count) => (None, Detail::Launched(count)),
            Detail::WaitForChildren => (None, Detail::WaitForChildren),
            Detail::Parts(_) | Detail::Bulk(_) => unreachable!("random programs have none"),
        };
        Self { instruction, active, executed, access, other_detail }
    }
}

impl OwnedStep {
    pub fn as_step(&self) -> Step<'_> {
        let access =
            self.access.as_ref().map(|(space, lanes)| Detail::Access(*space, Addresses::Lanes(lanes)));
        let Self { instruction, active, executed, .. } = *self;
        Step { instruction, active, executed, detail: access.unwrap_or(self.other_detail) }
    }
}

pub fn load(space: Option<Space>) -> Instruction {
    let memory = MemoryOp { space, element_bytes: 4, vector_length: 1, cache: CacheOperator::All };
    Instruction { class: OpClass::Load, memory: Some(memory), ..Default::default() }
}

fn kernel(random: &mut Random, instructions: u64) -> Kernel {
    let instruction = |index| {
        let register = Register { id: random.below(40) as u32, ..Default::default() };
        let kind = match random.below(10) {
            0..3 => load(None),
            3 => Instruction { class: OpClass::Store, ..load(None) },
            4 => Instruction {
                class: random.pick(&[OpClass::Barrier, OpClass::DeviceRuntime]),
                ..Default::default()
            },
            _ => Instruction { destinations: vec![register], ..Default::default() },
        };
        Instruction { address: 8 * index, guard: (random.below(4) == 0).then_some(register), ..kind }
    };
    Kernel {
        name: "random".into(),
        instructions: (0..instructions).map(instruction).collect(),
        ..Default::default()
    }
}

/// Every kind of pattern, at sizes around the limits of each.
fn addresses(random: &mut Random, previous: &[u64; WARP_SIZE]) -> [u64; WARP_SIZE] {
    let anywhere = random.next();
    let base = random.pick(&[0, 0xc000_0000, u64::MAX - 40, anywhere, previous[0].wrapping_add(128)]);
    let (bits, shift, kind) =
        (random.pick(&[1, 5, 8, 13, 24, 28, 29, 30, 33, 63]), random.below(5), random.below(6));
    let stride =
        random.pick(&[0, 4, -4, 256, 257, 4096, (1 << 24) - 1, -(1 << 24), 1 << 40, i64::MIN]) as u64;
    let mut walk = 0;
    std::array::from_fn(|lane| {
        walk += random.below(8) + u64::from(random.below(12) == 0) * random.below(1 << 20);
        base.wrapping_add(match kind {
            0 | 1 => stride.wrapping_mul(lane as u64),
            2 => random.below(1 << bits) << shift,
            3 => walk << shift,
            4 => previous[lane].wrapping_sub(previous[0]) << (shift / 2),
            _ => stride.wrapping_mul(lane as u64 / 16).wrapping_add(lane as u64 % 16 * 4),
        })
    })
}

fn warp(random: &mut Random, kernel: &Kernel, present: LaneMask, steps: u64) -> Vec<OwnedStep> {
    const SPACES: [Space; 5] =
        [Space::Global, Space::Shared, Space::Local, Space::Constant, Space::Parameter];
    let (mut index, mut active, mut previous) = (0, present, [0; WARP_SIZE]);
    let step = |_| {
        if index == kernel.instructions.len() || random.below(6) == 0 {
            let anywhere = random.below(kernel.instructions.len() as u64);
            index = random.pick(&[0, anywhere as usize]);
            let within = random.pick(&[active, present]);
            active = Some(random.subset(within)).filter(|&mask| mask != 0).unwrap_or(active);
        }
        let instruction = &kernel.instructions[index];
        let executed = if instruction.guard.is_some() { random.subset(active) } else { active };
        let (barrier, warps) = (random.below(16) as u8, random.pick(&[None, Some(1), Some(32)]));
        let arrival = Detail::Barrier(Arrival { barrier, warps, blocking: random.below(2) == 0 });
        let detail = match instruction.class {
            _ if executed == 0 => Detail::None,
            OpClass::Barrier => random.pick(&[arrival, arrival, Detail::None]),
            OpClass::DeviceRuntime => {
                random.pick(&[Detail::Launched(300), Detail::WaitForChildren, Detail::None])
            }
            OpClass::Load | OpClass::Store => {
                previous = addresses(random, &previous);
                Detail::Access(random.pick(&SPACES), Addresses::Lanes(&previous))
            }
            _ => Detail::None,
        };
        index += 1;
        Step { instruction: index as u32 - 1, active, executed, detail }.into()
    };
    (0..steps).map(step).collect()
}

/// One kernel, launched a few times.
pub struct Program {
    pub kernel: Kernel,
    /// Each launch with its warps, in order of block.
    pub launches: Vec<(Launch, Vec<Vec<OwnedStep>>)>,
}

impl Program {
    /// Its warps have from 1 to `longest` steps.
    pub fn random(seed: u64, launches: u64, blocks: u32, longest: u64) -> Self {
        let random = &mut Random(seed);
        let instructions = random.pick(&[3, 20, 60, if longest > 100 { 500 } else { 9 }]);
        let kernel = kernel(random, instructions);
        let launch = |index| {
            let block = Dim3([random.pick(&[1, 32, 33, 70]), 1, 1]);
            let launch = Launch { index, grid: Dim3([blocks, 1, 1]), block, ..Default::default() };
            let per_block = launch.warps_per_block() as usize;
            let warps = (0..blocks as usize * per_block).map(|number| {
                let steps = 1 + random.below(longest);
                warp(random, &kernel, launch.lanes_of_warp(number % per_block), steps)
            });
            (launch.clone(), warps.collect())
        };
        let launches = (0..launches).map(launch).collect();
        Self { kernel, launches }
    }

    pub fn warps(&self) -> Vec<Vec<OwnedStep>> {
        self.launches.iter().flat_map(|(_, warps)| warps.clone()).collect()
    }

    /// The trace's bytes, when `record` puts each warp's steps into its recorder.
    pub fn bytes_by(&self, mut record: impl FnMut(&[OwnedStep], &mut WarpRecorder)) -> Vec<u8> {
        written(|writer| {
            writer.kernel(&self.kernel).unwrap();
            for (launch, warps) in &self.launches {
                writer.event(&Event::HostWait(Awaited::Device)).unwrap();
                let sink = writer.begin_launch(launch).unwrap();
                let mut recorders: Vec<_> = (0..launch.warps_per_block()).map(|_| sink.recorder()).collect();
                for (number, block) in warps.chunks(recorders.len()).enumerate() {
                    block.iter().zip(&mut recorders).for_each(|(steps, recorder)| record(steps, recorder));
                    sink.submit(number as u64, &mut recorders).unwrap();
                }
                sink.finish(false, Outcome::Finished).unwrap();
            }
        })
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes_by(push_all)
    }
}

pub fn push_all(steps: &[OwnedStep], recorder: &mut WarpRecorder) {
    steps.iter().for_each(|step| recorder.push(step.as_step()));
}

pub fn create(path: &Path) -> TraceWriter {
    TraceWriter::create(path, &Origin { program: "test".into(), ..Default::default() }).unwrap()
}

/// The bytes of the complete trace that `write` fills.
pub fn written(write: impl FnOnce(&mut TraceWriter)) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = create(file.path());
    write(&mut writer);
    writer.finish().unwrap();
    std::fs::read(file.path()).unwrap()
}

/// The steps of every warp of every launch.
pub fn read_warps(trace: &Trace) -> Result<Vec<Vec<OwnedStep>>, TraceError> {
    let (mut warps, mut cursor) = (Vec::new(), WarpCursor::default());
    for launch in trace.launches() {
        let launch = launch?;
        let reader = trace.launch_reader(&launch)?;
        for number in 0..launch.summary.blocks {
            let block = reader.block(number)?;
            for warp in 0..block.warps() {
                block.open_warp(warp, &mut cursor);
                let mut steps = Vec::new();
                while !cursor.is_finished() {
                    steps.extend(cursor.next()?.map(OwnedStep::from));
                }
                warps.push(steps);
            }
        }
    }
    Ok(warps)
}
