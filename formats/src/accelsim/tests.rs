//! Accel-Sim's text, in and out.

use std::fs;
use std::path::Path;

use super::*;
use crate::trace::tests::random::{OwnedStep, Program, Random, read_warps};
use crate::trace::*;

const HEADER: &str = "-kernel name = _Z1kv\n-kernel id = 1\n-grid dim = (2,1,1)\n-block dim = (8,1,1)\n-shmem = 64\n\
    -nregs = 12\n-binary version = 75\n-cuda stream id = 0\n-shmem base_addr = 0x00007f1000000000\n\
    -local mem base_addr = 0x00007f0f00000000\n-accelsim tracer version = 5\n\n#traces format = ignored\n";

const LINES: &str = "\
    0000 000000ff 1 R2 S2R 0 0 0\n\
    0010 00000000 0 EXIT 0 0 0\n\
    0020 000000f0 1 R4 LDG.E.64.STRONG.GPU 1 R2 8 1 0x7f2000000000 -8 0\n\
    0030 00000015 0 STS.U8 2 R2 R4 1 2 0x100 8 -24 0\n\
    0040 00000003 1 R5 LD.E 1 R4 4 0 0x7f1000000010 0x7f1000000004 0\n\
    0050 000000ff 0 BAR.SYNC 0 0 0\n\
    0060 000000ff 1 R6 HMMA.1688.F32 3 R2 R4 R255 0 -7\n\
    0070 000000ff 0 EXIT 0 0 0\n";

fn sample() -> String {
    let block = |x| format!("#BEGIN_TB\nthread block = {x},0,0\nwarp = 0\ninsts = 8\n{LINES}#END_TB\n");
    format!("{HEADER}{}{}", block(0), block(1))
}

fn import_folder(folder: &Path, allow_incomplete: bool) -> Result<Trace, AccelSimError> {
    let output = folder.join("imported.reel");
    import(&folder.join(COMMAND_LIST), &output, &ImportOptions { allow_incomplete, ..Default::default() })?;
    Ok(Trace::open(output)?)
}

fn import_texts(
    list: &str,
    launch: impl AsRef<[u8]>,
    allow_incomplete: bool,
) -> Result<Trace, AccelSimError> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(COMMAND_LIST), list).unwrap();
    fs::write(folder.path().join("kernel-1.traceg"), launch).unwrap();
    import_folder(folder.path(), allow_incomplete)
}

fn import_text(launch: impl AsRef<[u8]>) -> Result<Trace, AccelSimError> {
    import_texts("MemcpyHtoD,0x00007f2000000000,4096\nkernel-1.traceg\n", launch, false)
}

fn exported(trace: &Trace, xz: bool) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    export(trace, folder.path(), &ExportOptions { xz, ..Default::default() }).unwrap();
    folder
}

#[test]
fn lines_become_classes_masks_and_addresses() {
    let trace = import_text(sample()).unwrap();
    let (kernel, warps) = (trace.kernel(KernelId(0)), read_warps(&trace).unwrap());
    let classes: Vec<_> = kernel.instructions.iter().map(|instruction| instruction.class).collect();
    use OpClass::*;
    assert_eq!(classes, [Simple, Exit, Load, Store, Load, Barrier, Matrix(1024), Exit]);
    assert_eq!(
        kernel.instructions[2].memory.map(|it| (it.lane_bytes(), it.cache)),
        Some((8, CacheOperator::Global))
    );
    assert_eq!(kernel.instructions[2].destinations[0].id, kernel.instructions[3].sources[1].id);

    assert_eq!(
        Vec::from_iter(warps[1].iter().map(|step| step.executed)),
        [0xff, 0, 0xf0, 0x15, 3, 0xff, 0xff, 0xff]
    );
    let access = |step: usize| {
        warps[1][step].access.map(|(space, addresses)| (space, addresses[..6].to_vec())).unwrap()
    };
    assert_eq!(access(2), (Space::Global, vec![0, 0, 0, 0, 0x7f20_0000_0000, 0x7f1f_ffff_fff8]));
    assert_eq!(access(3), (Space::Shared, vec![0x100, 0, 0x108, 0, 0xf0, 0]));
    assert_eq!(access(4), (Space::Shared, vec![0x10, 4, 0, 0, 0, 0]));
    assert!(matches!(trace.events().next(), Some(Ok(Event::Transfer(copy))) if copy.row_bytes == 4096));
}

#[test]
fn older_versions_and_other_line_ends_give_the_same_steps() {
    let expected = read_warps(&import_text(sample()).unwrap()).unwrap();
    let with_lines = |header: &str, change: fn(&str) -> String| {
        let lines: String = LINES.lines().map(|line| change(line) + " \n").collect();
        sample().replace(LINES, &lines).replace("version = 5", header)
    };
    let texts = [
        with_lines("version = 3", |line| line.rsplit_once(' ').unwrap().0.into()),
        with_lines("version = 4\n-enable lineinfo = 1", |line| format!("42 {line}")),
        format!("\u{feff}{}", sample().replace('\n', "\r\n\r\n")),
    ];
    for text in texts {
        assert_eq!(read_warps(&import_text(text).unwrap()).unwrap(), expected);
    }
}

#[test]
fn an_imported_trace_is_exported_with_its_own_lines() {
    let trace = import_text(sample()).unwrap();
    let folder = exported(&trace, false);
    let text = fs::read_to_string(folder.path().join("kernel-1.traceg")).unwrap();
    let lines =
        LINES.replace("4 0 0x7f1000000010 0x7f1000000004", "4 1 0xff0000000010 -12").replace('\n', " \n");
    assert!(text.contains(&lines) && text.contains("-binary version = 75\n"), "{text}");
    let list = fs::read_to_string(folder.path().join(COMMAND_LIST)).unwrap();
    assert_eq!(list, "MemcpyHtoD,0x00007f2000000000,4096\nkernel-1.traceg\n");
}

#[test]
fn export_then_import_keeps_every_instruction_mask_and_address() {
    let essence = |trace: &Trace| {
        let kernel = trace.kernel(KernelId(0));
        let step = |step: OwnedStep| {
            let address = kernel.instructions[step.instruction as usize].address;
            (address, step.executed, step.access.map(|(_, addresses)| addresses))
        };
        Vec::from_iter(
            read_warps(trace).unwrap().into_iter().map(|warp| Vec::from_iter(warp.into_iter().map(step))),
        )
    };
    for seed in 0..20 {
        let trace = Trace::from_bytes(&Program::random(seed, 2, 3, 150).bytes()).unwrap();
        let again = import_folder(exported(&trace, seed % 4 == 0).path(), false).unwrap();
        assert!(essence(&again) == essence(&trace), "seed {seed}");
        let [first, second] =
            [trace, again].map(|trace| fs::read(exported(&trace, false).path().join("kernel-2.traceg")));
        assert!(first.unwrap() == second.unwrap(), "seed {seed}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_cause() {
    let cases = [
        ("S2R", "FROB.X", "line 18: unknown opcode FROB"),
        ("version = 5", "version = 6", "tracer version 6"),
        ("-nregs = 12\n", "", "no `-nregs`"),
        ("(8,1,1)", "(64,64,1)", "not a possible block dim"),
        ("000000f0", "00000ff0", "beyond the block's threads"),
        ("8 -24 0", "8", "ends where an address difference"),
        ("0 -7", "0 -7 NoVal", "one field too many"),
        ("R255", "R256", "expected a register"),
        ("insts = 8", "insts = 7", "expected #END_TB"),
        ("block = 1,0,0", "block = 0,0,0", "repeated or out of order"),
        ("block = 1,0,0", "block = 0,1,0", "outside the grid"),
        ("(2,1,1)", "(3,1,1)", "2 of the grid's 3 blocks"),
        ("_Z1kv", &"x".repeat(70_000), "longer than"),
    ];
    for (from, to, expected) in cases {
        let message = import_text(sample().replace(from, to)).err().unwrap().to_string();
        assert!(message.contains("kernel-1.traceg") && message.contains(expected), "{message}");
    }
    let lists = [
        ("", "no line names a launch"),
        ("kernel-2.traceg", "kernel-2.traceg: No such file"),
        ("kernel-1.tracez", "traceDsm"),
        ("kernel-1.trace.xz", "post-traces-processing"),
        ("kernels/../kernel-1.traceg", "own folder"),
        ("/etc/kernel-1.traceg", "own folder"),
        ("kernel-1.traceg\ncudaMalloc,0x10,4", "line 2: \"cudaMalloc,0x10,4\" is neither"),
        ("kernel-1.traceg,kernel-1.traceg", "give each a line"),
        ("MemcpyHtoD,12\nkernel-1.traceg", "line 1: expected MemcpyHtoD"),
    ];
    for (list, expected) in lists {
        let message = import_texts(list, sample(), false).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn every_line_of_a_list_counts() {
    let list = "# by hand\r\n./kernel-1.traceg\r\nmemcpyhtod, 0x10, 4\r\n  kernel-1.traceg # again\r\nMemcpyDtoH,0x10,4";
    let trace = import_texts(list, sample(), false).unwrap();
    assert_eq!((trace.launches().count(), trace.events().count()), (2, 4));
}

#[test]
fn an_incomplete_launch_is_imported_on_request_and_marked() {
    let trace = import_texts("kernel-1.traceg", sample().replace("(2,1,1)", "(3,1,1)"), true).unwrap();
    let summary = trace.launches().next().unwrap().unwrap().summary;
    assert_eq!((summary.blocks, summary.outcome), (2, Outcome::Capped));
}

#[test]
fn a_truncated_file_is_refused_and_a_changed_one_gives_an_error_or_a_sound_trace() {
    let (text, mut random) = (sample().into_bytes(), Random(0));
    for length in (0..text.len() - 1).step_by(3) {
        assert!(import_text(&text[..length]).is_err(), "{length} bytes");
    }
    for _ in 0..600 {
        let mut changed = text.clone();
        changed[random.below(text.len() as u64) as usize] = random.pick(b"0129fR -\n#=,\xff");
        if let Ok(trace) = import_text(changed) {
            trace.verify(|_| {}).unwrap();
        }
    }
}
