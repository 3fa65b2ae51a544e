//! What a machine opcode says: its class, its access, its ordering and its matrices.

use crate::trace::Arithmetic::{self, *};
use crate::trace::NumberKind::{self, *};
use crate::trace::{
    BulkKind, CacheLevel, CacheOperator, Group, MatrixOp, MatrixType, MemoryOp, MemoryOrder, MemoryScope,
    OpClass, Space, limits,
};

/// Our own modifier, which Accel-Sim ignores, for an access to a kernel's or a function's arguments.
pub const PARAMETER: &str = "PARAM";
/// The text of the instruction that stands for a multiply-add's flag which closes its group.
pub const COMMIT: &str = "WARPGROUP.COMMIT";

pub const fn arithmetic(operation: Arithmetic, kind: NumberKind) -> OpClass {
    OpClass::Arithmetic(operation, kind)
}

/// The mnemonics of Kepler to Hopper. An export uses the first of its class, which all of them have.
pub const CLASSES: &[(OpClass, &str)] = &[
    (
        OpClass::Simple,
        "MOV MOV32I MOVM SEL FSEL PRMT SGXT BMSK BREV BFE BFI FLO POPC IABS LOP LOP3 LOP32I SHF SHL SHR \
         ISET ISETP ICMP FSET FSETP FCMP FCHK FSWZ RRO HSET2 HSETP2 PLOP3 PSET PSETP CSET CSETP P2R R2P \
         F2F F2FP F2I F2IP I2F I2FP I2I I2IP FRND B2R R2B S2R CS2R LEPC NOP PMTRIG CSMTEST QSPC \
         GETLMEMBASE SETLMEMBASE SETCTAID CCTL CCTLL CCTLT ERRBAR TXQ TMML SUQUERY SUCLAMP SUBFM SUEAU \
         SSY PBK PCNT PRET PEXIT BSSY BMOV RPCMOV BPT NANOSLEEP YIELD WARPSYNC \
         R2UR S2UR UBMSK UBREV UCLEA UF2FP UFLO UIADD3 UIMAD UISETP ULDC ULEA ULOP ULOP3 ULOP32I UMOV \
         UP2UR UPLOP3 UPOPC UPRMT UPSETP UR2UP USEL USGXT USHF USHL USHR \
         CGAERRBAR ENDCOLLECTIVE UCGABAR_GET UCGABAR_SET ULEPC USETMAXREG USETSHMSZ UTMACCTL WARPGROUP \
         WARPGROUPSET",
    ),
    (
        arithmetic(Add, Integer),
        "IADD IADD3 IADD32I ISUB ISCADD ISCADD32I LEA ISAD VADD VIADD VABSDIFF VABSDIFF4",
    ),
    (arithmetic(MinMax, Integer), "IMNMX VMNMX VIMNMX VIMNMX3 VIADDMNMX"),
    (arithmetic(Multiply, Integer), "IMUL IMUL32I"),
    (arithmetic(MultiplyAdd, Integer), "IMAD IMADSP XMAD IDP IDP4A"),
    (arithmetic(Add, Half), "HADD2 HADD2_32I"),
    (arithmetic(MinMax, Half), "HMNMX2 VHMNMX"),
    (arithmetic(Multiply, Half), "HMUL2 HMUL2_32I"),
    (arithmetic(MultiplyAdd, Half), "HFMA2 HFMA2_32I"),
    (arithmetic(Add, Single), "FADD FADD32I FSWZADD"),
    (arithmetic(MinMax, Single), "FMNMX"),
    (arithmetic(Multiply, Single), "FMUL FMUL32I"),
    (arithmetic(MultiplyAdd, Single), "FFMA FFMA32I"),
    (arithmetic(Add, Double), "DADD"),
    (arithmetic(MinMax, Double), "DSETP DSET DMNMX"),
    (arithmetic(Multiply, Double), "DMUL"),
    (arithmetic(MultiplyAdd, Double), "DFMA"),
    (OpClass::Special(Single), "MUFU"),
    (OpClass::Shuffle, "SHFL"),
    (OpClass::Vote, "VOTE VOTEU VOTE_VTG MATCH REDUX ELECT"),
    (OpClass::Matrix(0), "HMMA IMMA BMMA DMMA HGMMA IGMMA QGMMA BGMMA"),
    (OpClass::Branch, "BRA BRX BRXU JMP JMX JMXU BREAK BRK CONT SYNC BSYNC"),
    (OpClass::Call, "CALL CAL JCAL"),
    (OpClass::Return, "RET RTT"),
    (OpClass::Exit, "EXIT KILL"),
    (OpClass::Barrier, "BAR"),
    (OpClass::Fence, "MEMBAR FENCE"),
    (OpClass::Load, "LD LDG LDL LDS LDSM LDSLK LDC SULD SULDGA"),
    (OpClass::Store, "ST STG STL STS STSM STSCUL SUST SUSTGA STAS"),
    (OpClass::Atomic, "ATOM ATOMG ATOMS SUATOM SYNCS"),
    (OpClass::Reduction, "RED REDG SURED REDAS ARRIVES"),
    (OpClass::Texture, "TEX TEXS TLD TLDS TLD4 TLD4S TXD"),
    (OpClass::AsyncCopy, "LDGSTS"),
    (OpClass::AsyncCommit, "LDGDEPBAR"),
    (OpClass::AsyncWait(0), "DEPBAR"),
    (OpClass::BulkCopy(BulkKind::Load), "UBLKCP UTMALDG"),
    (OpClass::BulkCopy(BulkKind::Store), "UTMASTG"),
    (OpClass::BulkCopy(BulkKind::Reduce), "UBLKRED UTMAREDG"),
    (OpClass::BulkCopy(BulkKind::Prefetch), "UBLKPF UTMAPF"),
    (OpClass::GroupCommit(Group::Bulk), "UTMACMDFLUSH"),
    (OpClass::ClusterArrive, "UCGABAR_ARV"),
    (OpClass::ClusterWait, "UCGABAR_WAIT"),
    (OpClass::LaunchDependents, "PREEXIT"),
    (OpClass::WaitForPrerequisite, "ACQBULK"),
];

/// The modifiers that give a warp's matrix instruction its m, n and k.
pub const MATRIX_SHAPES: &[(&str, [u16; 3])] = &[
    ("884", [8, 8, 4]),
    ("8816", [8, 8, 16]),
    ("8832", [8, 8, 32]),
    ("88128", [8, 8, 128]),
    ("1684", [16, 8, 4]),
    ("1688", [16, 8, 8]),
    ("16816", [16, 8, 16]),
    ("16832", [16, 8, 32]),
    ("16864", [16, 8, 64]),
    ("168128", [16, 8, 128]),
    ("168256", [16, 8, 256]),
];
const USUAL_SHAPE: [u16; 3] = [16, 8, 8];
const LONGEST_SIDE: u16 = 256;

/// A mnemonic and its modifiers, as in `LDG.E.64`.
#[derive(Clone, Copy)]
pub struct Opcode<'a>(pub &'a str);

impl<'a> Opcode<'a> {
    pub fn mnemonic(self) -> &'a str {
        self.0.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(self) -> impl Iterator<Item = &'a str> {
        self.0.split('.').skip(1)
    }

    pub fn has(self, modifier: &str) -> bool {
        self.modifiers().any(|found| found == modifier)
    }

    /// `None` for an opcode that we do not know.
    pub fn class(self, has_addresses: bool, immediate: i64) -> Option<OpClass> {
        let (mnemonic, groups) = (self.mnemonic(), immediate.try_into().unwrap_or(0));
        let (class, _) = CLASSES.iter().find(|(_, names)| names.split(' ').any(|name| name == mnemonic))?;
        Some(match (class, mnemonic) {
            (OpClass::Matrix(_), _) => {
                let MatrixOp { m, n, k, .. } = self.matrix()?;
                let warps = if self.is_warpgroup_matrix() { 4 } else { 1 };
                OpClass::Matrix(
                    (u32::from(m) * u32::from(n) * u32::from(k) / warps).min(limits::MATRIX_OPERATIONS),
                )
            }
            (OpClass::AsyncWait(_), _) => OpClass::AsyncWait(groups),
            // The tracer gives no addresses for constants and surfaces, and Accel-Sim times them as moves.
            (
                OpClass::Load | OpClass::Store | OpClass::Atomic | OpClass::Reduction | OpClass::BulkCopy(_),
                _,
            ) if !has_addresses => OpClass::Simple,
            (OpClass::BulkCopy(_), _) => OpClass::BulkCopy(self.bulk_kind()?),
            // Compilers use this form as a plain move.
            (_, "IMAD") if self.has("MOV") => OpClass::Simple,
            (_, "SYNCS") if self.has("PHASECHK") => OpClass::Load,
            (_, "CCTL") if has_addresses && self.has("PF1") => OpClass::Prefetch(CacheLevel::L1),
            (_, "CCTL") if has_addresses && self.has("PF2") => OpClass::Prefetch(CacheLevel::L2),
            (_, "WARPGROUP") if self.has("DEPBAR") => OpClass::GroupWait(Group::Matrix, groups),
            (_, "WARPGROUP") if self.has("ARRIVE") => OpClass::ProxyFence,
            (_, "FENCE") if self.has("VIEW") => OpClass::ProxyFence,
            (class, _) => *class,
        })
    }

    /// The modifiers of `UBLKCP` name where it writes, then where it reads.
    pub fn bulk_kind(self) -> Option<BulkKind> {
        Some(match self.mnemonic() {
            "UBLKCP" | "UBLKRED" if self.0.contains(".S.S") => BulkKind::BetweenBlocks,
            "UBLKCP" if self.0.contains(".G.S") => BulkKind::Store,
            "UBLKCP" | "UTMALDG" => BulkKind::Load,
            "UTMASTG" => BulkKind::Store,
            "UBLKRED" | "UTMAREDG" => BulkKind::Reduce,
            "UBLKPF" | "UTMAPF" => BulkKind::Prefetch,
            _ => return None,
        })
    }

    /// The size that a type among the modifiers gives. The tracer overlooks signed and floating ones.
    pub fn stated_bytes(self) -> Option<u32> {
        self.modifiers().find_map(|modifier| match modifier {
            "U8" | "S8" => Some(1),
            "U16" | "S16" => Some(2),
            "64" | "U64" | "S64" | "F64" => Some(8),
            "128" => Some(16),
            _ => None,
        })
    }

    /// The 8 by 8 matrices that `LDSM` or `STSM` moves. Each lane names a row of 16 bytes.
    pub fn matrices_moved(self) -> Option<u32> {
        let count = if self.has("4") { 4 } else { 1 + u32::from(self.has("2")) };
        matches!(self.mnemonic(), "LDSM" | "STSM").then_some(count)
    }

    /// `width` is the line's, from 1 to 256.
    pub fn memory(self, width: u32) -> MemoryOp {
        let space = match self.mnemonic() {
            _ if self.has(PARAMETER) => Some(Space::Parameter),
            "LD" | "ST" | "ATOM" => None,
            "LDS" | "LDSM" | "LDSLK" | "STS" | "STSM" | "STSCUL" | "ATOMS" => Some(Space::Shared),
            "SYNCS" | "ARRIVES" | "STAS" | "REDAS" => Some(Space::Shared),
            "LDL" | "STL" => Some(Space::Local),
            "LDC" => Some(Space::Constant),
            _ => Some(Space::Global),
        };
        let lane_bytes = self.matrices_moved().map(|_| 16).or(self.stated_bytes()).unwrap_or(width);
        let element_bytes = 1 << lane_bytes.trailing_zeros().min(4);
        let cache = match self.ordering(OpClass::Load) {
            (MemoryOrder::Relaxed, MemoryScope::System) => CacheOperator::Volatile,
            (MemoryOrder::Relaxed, MemoryScope::Gpu) => CacheOperator::Global,
            _ if self.has("BYPASS") || self.has("CG") => CacheOperator::Global,
            _ => CacheOperator::All,
        };
        MemoryOp { space, element_bytes, vector_length: (lane_bytes / u32::from(element_bytes)) as u8, cache }
    }

    /// `.SYS` alone is on every plain access of Volta and Turing, and orders nothing.
    pub fn ordering(self, class: OpClass) -> (MemoryOrder, MemoryScope) {
        let ordering = match class {
            OpClass::Fence if self.has("ALL") => MemoryOrder::AcquireRelease,
            OpClass::Fence => MemoryOrder::Sequential,
            _ if self.has("STRONG") || self.has("MMIO") || self.has("CV") => MemoryOrder::Relaxed,
            _ => return Default::default(),
        };
        let scope = match () {
            () if self.has("CTA") || self.has("SM") => MemoryScope::Block,
            () if self.has("SYS") || self.has("CV") => MemoryScope::System,
            () => MemoryScope::Gpu,
        };
        (ordering, scope)
    }

    pub fn is_warpgroup_matrix(self) -> bool {
        self.mnemonic().ends_with("GMMA")
    }

    pub fn is_volta_step(self) -> bool {
        self.0.contains(".STEP")
    }

    pub fn matrix(self) -> Option<MatrixOp> {
        let (input, accumulator) = match self.mnemonic().strip_suffix("MMA")?.get(..1)? {
            "D" => (MatrixType::F64, MatrixType::F64),
            "B" => (MatrixType::B1, MatrixType::I32),
            "I" if self.has("S4") || self.has("U4") => (MatrixType::I4, MatrixType::I32),
            "I" => (MatrixType::I8, MatrixType::I32),
            family => {
                let input = match family {
                    "Q" => MatrixType::Fp8,
                    _ if self.has("BF16") => MatrixType::Bf16,
                    _ if self.has("TF32") => MatrixType::Tf32,
                    _ => MatrixType::F16,
                };
                (input, if self.has("F32") { MatrixType::F32 } else { MatrixType::F16 })
            }
        };
        let [m, n, k] = self.modifiers().find_map(shape).unwrap_or(USUAL_SHAPE);
        let warpgroup = self.is_warpgroup_matrix();
        Some(MatrixOp {
            m,
            n,
            k,
            input,
            accumulator,
            sparse: self.has("SP"),
            warpgroup,
            a_in_shared: warpgroup,
        })
    }
}

/// As in `16816` or `64x256x16`.
fn shape(modifier: &str) -> Option<[u16; 3]> {
    let listed = MATRIX_SHAPES.iter().find(|(name, _)| *name == modifier).map(|&(_, shape)| shape);
    let sides =
        modifier.split('x').map(|side| side.parse().ok().filter(|side| (1..=LONGEST_SIDE).contains(side)));
    listed.or_else(|| sides.collect::<Option<Vec<_>>>()?.try_into().ok())
}
