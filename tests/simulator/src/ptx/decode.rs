//! Turns parsed statements into instructions. Whatever is not listed is an error.

use std::collections::HashMap;
use std::slice;

use super::invalid;
use super::lex::unsupported;
use super::parse::{CARRY, Entry, Operand, SINK, Statement};
use crate::error::{Result, require};
use crate::isa::{
    self, Access, Branch, Coherence, Collective, Instruction, Op, Reduction, Shuffle, Slot, Source,
    Space, Special, Type,
};

/// Decodes a kernel. Its registers are still virtual.
pub fn entry(entry: &Entry, addresses: &HashMap<&str, u64>) -> Result<Vec<Instruction>> {
    let decoder = Decoder { entry, addresses };
    let end = Statement {
        line: entry.statements.last().map_or(0, |last| last.line),
        guard: None,
        opcode: "ret",
        operands: Vec::new(),
    };
    let decode = |statement: &Statement| {
        let place = || format!("line {}: `{}`", statement.line, statement.opcode);
        decoder.instruction(statement).map_err(|e| e.at(place()))
    };
    entry.statements.iter().chain([&end]).map(decode).collect()
}

struct Decoder<'a> {
    entry: &'a Entry<'a>,
    addresses: &'a HashMap<&'a str, u64>,
}

/// An operation, its results and its sources.
type Parts = (Op, Vec<Slot>, Vec<Source>);

impl Decoder<'_> {
    fn instruction(&self, statement: &Statement) -> Result<Instruction> {
        let (op, results, sources) = self.parts(statement.opcode, &statement.operands)?;
        let guard = statement.guard.as_ref().map(|guard| self.source(guard));
        require!(
            guard.is_none() || !matches!(op, Op::Collective(_) | Op::Barrier(_)),
            InvalidPtx,
            "a guard on a barrier or a collective is not supported"
        );
        Ok(Instruction {
            op,
            line: statement.line,
            guard: guard.transpose()?,
            results,
            sources,
        })
    }

    fn parts(&self, opcode: &str, operands: &[Operand]) -> Result<Parts> {
        use Operand::{Group, Number, Symbol};
        let words: Vec<&str> = opcode.split('.').collect();
        let bare = |op| Ok((op, Vec::new(), Vec::new()));
        // The common form: one result, then the sources.
        let plain = |op, arity: usize| {
            require!(
                operands.len() == 1 + arity,
                InvalidPtx,
                "wrong number of operands"
            );
            Ok((
                op,
                self.results(&operands[..1])?,
                self.sources(&operands[1..])?,
            ))
        };
        let collective = |kind, arity| plain(Op::Collective(kind), arity);

        match (&words[..], operands) {
            (["ret" | "exit"], []) => bare(Op::Exit),
            (["trap"], []) => bare(Op::Trap),
            (["bra", uni @ ..], [Symbol(label)]) if matches!(uni, [] | ["uni"]) => {
                bare(self.branch(&[label], !uni.is_empty())?)
            }
            (["brx", "idx"], [index, Symbol(table)]) => {
                let labels = self.entry.branch_tables.get(table);
                let op = self.branch(labels.ok_or_else(|| unsupported(table))?, false)?;
                Ok((op, Vec::new(), vec![self.source(index)?]))
            }

            (["bar" | "barrier", "sync"] | ["barrier", "sync", "aligned"], [Number(0..16)]) => {
                bare(Op::Barrier(None))
            }
            (["bar" | "barrier", "red", how @ ..], [_, Number(0..16), _]) => {
                let reduction = match how {
                    ["and", "pred"] | ["and", "aligned", "pred"] => Reduction::And,
                    ["or", "pred"] | ["or", "aligned", "pred"] => Reduction::Or,
                    ["popc", "u32"] | ["popc", "aligned", "u32"] => Reduction::Count,
                    _ => return Err(unsupported(opcode)),
                };
                plain(Op::Barrier(Some(reduction)), 2)
            }
            (["bar", "warp", "sync"], [_]) => {
                let op = Op::Collective(Collective::Sync);
                Ok((op, Vec::new(), self.sources(operands)?))
            }
            (["vote", "sync", "all", "pred"], _) => collective(Collective::All, 2),
            (["vote", "sync", "any", "pred"], _) => collective(Collective::Any, 2),
            (["vote", "sync", "ballot", "b32"], _) => collective(Collective::Ballot, 2),
            (["match", "any", "sync", ty @ ("b32" | "b64")], _) => {
                collective(Collective::MatchAny(element(ty)?), 2)
            }
            (["redux", "sync", "add", "u32" | "s32"], _) => {
                collective(Collective::Reduce(u32::wrapping_add), 2)
            }
            (["redux", "sync", "max", "s32"], _) => collective(
                Collective::Reduce(|a, b| (a as i32).max(b as i32) as u32),
                2,
            ),
            (["shfl", "sync", mode, "b32"], [results, sources @ ..]) if sources.len() == 4 => {
                let mode = match *mode {
                    "up" => Shuffle::Up,
                    "down" => Shuffle::Down,
                    "bfly" => Shuffle::Butterfly,
                    "idx" => Shuffle::Index,
                    other => return Err(unsupported(other)),
                };
                let op = Op::Collective(Collective::Shuffle(mode));
                Ok((op, self.results(members(results))?, self.sources(sources)?))
            }

            (["ld" | "st" | "atom" | "red", .., _], _) => self.access(&words, operands),

            (
                [name @ ("add" | "sub" | "addc" | "subc"), "cc", ty]
                | [name @ ("addc" | "subc"), ty],
                _,
            ) => {
                let both = isa::carrying(&name[..3], ty).ok_or_else(|| unsupported(opcode))?;
                let (op, mut results, mut sources) = plain(Op::Carrying(both), 2)?;
                results.extend(words.contains(&"cc").then_some(CARRY));
                sources.push(match name.ends_with('c') {
                    true => Source::Register(CARRY),
                    false => Source::Immediate(0),
                });
                Ok((op, results, sources))
            }
            (["setp", test, join @ ("and" | "or" | "xor"), ty], [results, sources @ ..])
                if sources.len() == 3 =>
            {
                let compare = isa::compute(&format!("setp.{test}.{ty}"));
                let join: fn(u64, u64) -> u64 = match *join {
                    "and" => |a, b| a & b,
                    "or" => |a, b| a | b,
                    _ => |a, b| a ^ b,
                };
                let op = Op::Combined(compare.ok_or_else(|| unsupported(opcode))?, join);
                Ok((op, self.results(members(results))?, self.sources(sources)?))
            }

            (["mov", ty], [Group(parts), whole]) => {
                let op = Op::Unpack(part_bits(ty, parts)?);
                Ok((op, self.results(parts)?, vec![self.source(whole)?]))
            }
            (["mov", ty], [_, Group(parts)]) => {
                let op = Op::Pack(part_bits(ty, parts)?);
                Ok((op, self.results(&operands[..1])?, self.sources(parts)?))
            }
            (["mov", "u32" | "b32"], [_, Symbol(name)]) if name.starts_with('%') => {
                let op = Op::Special(special(name).ok_or_else(|| unsupported(name))?);
                Ok((op, self.results(&operands[..1])?, Vec::new()))
            }
            _ => {
                let compute = isa::compute(opcode).ok_or_else(|| unsupported(opcode))?;
                plain(Op::Compute(compute), compute.arity)
            }
        }
    }

    fn branch(&self, labels: &[&str], uniform: bool) -> Result<Op> {
        let target = |label: &&str| {
            let target = self.entry.labels.get(label).copied();
            target.ok_or_else(|| invalid(format!("there is no label `{label}`")))
        };
        Ok(Op::Branch(Branch {
            targets: labels.iter().map(target).collect::<Result<_>>()?,
            uniform,
            join: None,
        }))
    }

    /// `ld`, `st`, `atom` and `red`.
    fn access(&self, words: &[&str], operands: &[Operand]) -> Result<Parts> {
        let (verb, ty) = (words[0], words[words.len() - 1]);
        let mut access = Access {
            space: Space::Generic,
            coherence: Coherence::Plain,
            element: element(ty)?,
            elements: 1,
            offset: 0,
        };
        let (mut parameter, mut update) = (false, None);
        for &modifier in &words[1..words.len() - 1] {
            match (verb, modifier) {
                (_, "global") | ("ld", "const") => access.space = Space::Global,
                (_, "shared") => access.space = Space::Shared,
                (_, "relaxed") => access.coherence = Coherence::Atomic,
                (_, "gpu" | "sys") | ("ld" | "st", "volatile") => {}
                // Between blocks this scope would not be atomic.
                (_, "cta") if words.contains(&"shared") => {}
                ("ld", "param") => parameter = true,
                ("ld", "nc") if access.space == Space::Global => {
                    access.coherence = Coherence::ReadOnly;
                }
                ("ld" | "st", "v2") => access.elements = 2,
                ("ld" | "st", "v4") if access.element.bits < 64 => access.elements = 4,
                ("atom" | "red", _) if update.is_none() => {
                    update = Some(isa::atomic(modifier, ty).ok_or_else(|| unsupported(modifier))?);
                    access.coherence = Coherence::Atomic;
                }
                _ => return Err(unsupported(modifier)),
            }
        }

        let none: &[Operand] = &[];
        let (results, address, values) = match (verb, operands) {
            ("ld", [results, address]) => (members(results), address, none),
            ("st" | "red", [address, values]) => (none, address, members(values)),
            ("atom", [_, address, values @ ..]) => (&operands[..1], address, values),
            _ => return Err(invalid("wrong number of operands")),
        };
        let Operand::Address(base, offset) = address else {
            return Err(invalid("expected an address"));
        };
        access.offset = *offset;
        let expected = access.elements as usize + usize::from(words.contains(&"cas"));
        let (op, given) = match (verb, update) {
            ("ld", _) if parameter => (Op::LoadParameter(access), results.len()),
            ("ld", _) => (Op::Load(access), results.len()),
            ("st", _) => (Op::Store(access), values.len()),
            (_, Some(update)) => (Op::Atomic(access, update), values.len()),
            (_, None) => return Err(invalid("no operation is named")),
        };
        require!(given == expected, InvalidPtx, "wrong number of operands");
        let mut sources = self.sources(values)?;
        sources.insert(0, self.source(base)?);
        Ok((op, self.results(results)?, sources))
    }

    fn results(&self, operands: &[Operand]) -> Result<Vec<Slot>> {
        let result = |operand: &Operand| match *operand {
            Operand::Register(slot) => Ok(slot),
            Operand::Symbol("_") => Ok(SINK),
            _ => Err(invalid("a result must be a declared register")),
        };
        operands.iter().map(result).collect()
    }

    fn sources(&self, operands: &[Operand]) -> Result<Vec<Source>> {
        operands
            .iter()
            .map(|operand| self.source(operand))
            .collect()
    }

    fn source(&self, operand: &Operand) -> Result<Source> {
        Ok(match *operand {
            Operand::Register(slot) => Source::Register(slot),
            Operand::Negated(slot) => Source::Negated(slot),
            Operand::Number(value) => Source::Immediate(value),
            Operand::Symbol(name) => match self.addresses.get(name) {
                Some(&address) => Source::Immediate(address),
                None => return Err(invalid(format!("`{name}` is not declared"))),
            },
            Operand::Group(_) | Operand::Address(..) => return Err(invalid("expected a scalar")),
        })
    }
}

/// The members of a group, or a lone operand as a group of one.
fn members<'a, 'b>(operand: &'a Operand<'b>) -> &'a [Operand<'b>] {
    match operand {
        Operand::Group(members) => members,
        single => slice::from_ref(single),
    }
}

fn element(ty: &str) -> Result<Type> {
    Type::parse(ty).ok_or_else(|| unsupported(ty))
}

fn part_bits(ty: &str, parts: &[Operand]) -> Result<u32> {
    require!(
        matches!(parts.len(), 2 | 4),
        InvalidPtx,
        "a vector has 2 or 4 parts"
    );
    Ok(element(ty)?.bits / parts.len() as u32)
}

fn special(name: &str) -> Option<Special> {
    let (register, axis) = name.split_once('.').unwrap_or((name, ""));
    let axis = ["x", "y", "z"].iter().position(|&known| known == axis);
    Some(match (register, axis) {
        ("%tid", Some(axis)) => Special::Thread(axis),
        ("%ntid", Some(axis)) => Special::BlockSize(axis),
        ("%ctaid", Some(axis)) => Special::Block(axis),
        ("%nctaid", Some(axis)) => Special::GridSize(axis),
        _ if name == "%laneid" => Special::Lane(|lane| lane),
        _ if name == "%lanemask_lt" => Special::Lane(|lane| (1 << lane) - 1),
        _ => return None,
    })
}
