//! Decoded instructions, and what each computes.
//!
//! `integer`, `float` and `convert` are the opcode tables. They match an opcode's full spelling,
//! so a modifier that they do not list is an error, and removing a line removes an opcode.

#[macro_use]
mod lanes;

mod convert;
mod float;
mod half;
mod integer;

pub use integer::carrying;
pub use lanes::{Compute, LANES, Registers, Row, each_lane, row_of};

/// Where shared memory appears among generic addresses.
pub const SHARED_WINDOW: u64 = 2 << 56;
/// Where a module's `.global` and `.const` variables are.
pub const TABLE_WINDOW: u64 = 3 << 56;

/// An index into a warp's register file.
pub type Slot = u32;

#[derive(Clone, Copy)]
pub enum Source {
    Register(Slot),
    /// `!p`.
    Negated(Slot),
    Immediate(u64),
}

impl Source {
    pub fn slot_mut(&mut self) -> Option<&mut Slot> {
        match self {
            Self::Register(slot) | Self::Negated(slot) => Some(slot),
            Self::Immediate(_) => None,
        }
    }
}

pub struct Instruction {
    pub op: Op,
    pub line: u32,
    pub guard: Option<Source>,
    pub results: Vec<Slot>,
    /// A memory access has its base address first, and a warp collective its member mask last.
    pub sources: Vec<Source>,
}

pub enum Op {
    Compute(Compute),
    /// A sum or difference and its carry. The carry flag is a register like any other.
    Carrying([Compute; 2]),
    /// `setp` with a third operand: the comparison, and how that operand joins it.
    Combined(Compute, fn(u64, u64) -> u64),
    /// `mov` from a vector of parts this many bits wide, lowest first.
    Pack(u32),
    /// `mov` to such a vector.
    Unpack(u32),
    Special(Special),
    LoadParameter(Access),
    Load(Access),
    Store(Access),
    /// Computes the new value from the old one and up to two operands.
    Atomic(Access, fn(u64, u64, u64) -> u64),
    Collective(Collective),
    Barrier(Option<Reduction>),
    Branch(Branch),
    Exit,
    Trap,
}

pub struct Branch {
    /// One target, or the table that the instruction's source indexes.
    pub targets: Vec<usize>,
    /// `.uni`: a promise that the active lanes agree.
    pub uniform: bool,
    /// Where lanes that part here meet again: the immediate post-dominator, if there is one.
    pub join: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    /// A function of the lane's number.
    Lane(fn(u32) -> u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Coherence {
    /// Ordinary and `volatile` accesses.
    Plain,
    /// `ld.global.nc`.
    ReadOnly,
    Atomic,
}

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    pub coherence: Coherence,
    pub element: Type,
    pub elements: u32,
    pub offset: u64,
}

impl Access {
    pub fn bytes(&self) -> usize {
        (self.element.bits / 8 * self.elements) as usize
    }
}

#[derive(Clone, Copy)]
pub enum Collective {
    Shuffle(Shuffle),
    All,
    Any,
    Ballot,
    MatchAny(Type),
    /// `redux.sync`, with the operation that joins two lanes' words.
    Reduce(fn(u32, u32) -> u32),
    Sync,
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy)]
pub enum Reduction {
    And,
    Or,
    Count,
}

/// What a memory access needs to know of a type such as `s16`.
#[derive(Clone, Copy)]
pub struct Type {
    pub bits: u32,
    signed: bool,
}

impl Type {
    pub fn parse(name: &str) -> Option<Self> {
        let (class, bits) = name.split_at_checked(1)?;
        let bits = bits.parse().ok()?;
        let signed = class == "s";
        matches!(
            (class, bits),
            ("b" | "u" | "s", 8 | 16 | 32 | 64) | ("f", 32 | 64)
        )
        .then_some(Self { bits, signed })
    }

    /// The low bits of `value`, extended as a load of this type extends them.
    pub fn extend(self, value: u64) -> u64 {
        let unused = 64 - self.bits;
        if self.signed {
            ((value << unused) as i64 >> unused) as u64
        } else {
            value << unused >> unused
        }
    }
}

/// The lane-wise function of an opcode, such as `mul.wide.u32`.
pub fn compute(opcode: &str) -> Option<Compute> {
    let (name, ty) = opcode.rsplit_once('.')?;
    match name.strip_prefix("cvt.") {
        Some(conversion) => convert::table(conversion, ty),
        None => integer::table(name, ty).or_else(|| float::table(name, ty)),
    }
}

/// The update of an atomic operation, such as `max` on `s32`.
pub fn atomic(name: &str, ty: &str) -> Option<fn(u64, u64, u64) -> u64> {
    // Operands arrive extended to 64 bits according to the type.
    Some(match (name, ty) {
        ("add", "u32" | "s32" | "u64") => |old, b, _| old.wrapping_add(b),
        ("min", "u32" | "u64") => |old, b, _| old.min(b),
        ("max", "u32" | "u64") => |old, b, _| old.max(b),
        ("min", "s32" | "s64") => |old, b, _| (old as i64).min(b as i64) as u64,
        ("max", "s32" | "s64") => |old, b, _| (old as i64).max(b as i64) as u64,
        ("and", "b32" | "b64") => |old, b, _| old & b,
        ("or", "b32" | "b64") => |old, b, _| old | b,
        ("xor", "b32" | "b64") => |old, b, _| old ^ b,
        ("exch", "b32" | "b64") => |_, b, _| b,
        ("cas", "b32" | "b64") => |old, b, c| if old == b { c } else { old },
        _ => return None,
    })
}
