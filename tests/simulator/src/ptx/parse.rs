//! PTX's syntax: declarations, scopes and operands. Opcodes stay as text.

use std::collections::{HashMap, HashSet};

use super::invalid;
use super::lex::{Tokens, unsupported};
use crate::error::{Result, require};
use crate::isa::{Slot, Type};

/// The registers that every kernel has without declaring them: `_` and the carry flag.
pub const SINK: Slot = 0;
pub const CARRY: Slot = 1;

pub struct Module<'a> {
    pub version: (u32, u32),
    pub target: u32,
    pub variables: Vec<Variable<'a>>,
    pub entries: Vec<Entry<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Parameter,
    Shared,
    DynamicShared,
    Table,
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub home: Home,
    pub align: usize,
    pub size: usize,
    /// The initialiser. The bytes beyond it are zero.
    pub contents: Vec<u8>,
}

#[derive(Default)]
pub struct Entry<'a> {
    pub name: &'a str,
    /// The parameters, in order, and the kernel's own shared arrays.
    pub variables: Vec<Variable<'a>>,
    pub max_block: Option<[u32; 3]>,
    pub required_block: Option<[u32; 3]>,
    /// The number of virtual registers.
    pub registers: Slot,
    pub statements: Vec<Statement<'a>>,
    pub labels: HashMap<&'a str, usize>,
    pub branch_tables: HashMap<&'a str, Vec<&'a str>>,
}

pub struct Statement<'a> {
    pub line: u32,
    pub guard: Option<Operand<'a>>,
    pub opcode: &'a str,
    pub operands: Vec<Operand<'a>>,
}

pub enum Operand<'a> {
    Register(Slot),
    Negated(Slot),
    Number(u64),
    /// A variable, a label, a special register or the sink `_`.
    Symbol(&'a str),
    /// `{a, b}` or `a|b`.
    Group(Vec<Operand<'a>>),
    /// `[base+offset]`.
    Address(Box<Operand<'a>>, u64),
}

impl<'a> Entry<'a> {
    /// Every symbol that the code names.
    pub fn symbols(&self) -> HashSet<&'a str> {
        let operands = self.statements.iter().flat_map(|s| &s.operands);
        let bases = operands.map(|operand| match operand {
            Operand::Address(base, _) => base,
            other => other,
        });
        let name = |operand: &Operand<'a>| match *operand {
            Operand::Symbol(name) => Some(name),
            _ => None,
        };
        bases.filter_map(name).collect()
    }
}

pub fn module(text: &str) -> Result<Module<'_>> {
    let mut tokens = Tokens::new(text);
    declarations(&mut tokens).map_err(|error| error.at(format!("line {}", tokens.line())))
}

fn declarations<'a>(tokens: &mut Tokens<'a>) -> Result<Module<'a>> {
    tokens.expect(".version")?;
    let version = tokens.next()?;
    let numbers = version.split_once('.');
    let numbers = numbers.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    tokens.expect(".target")?;
    let target = tokens.next()?;
    let capability = target.strip_prefix("sm_").and_then(|n| n.parse().ok());
    tokens.expect(".address_size")?;
    tokens.expect("64")?;
    let mut module = Module {
        version: numbers.ok_or_else(|| unsupported(version))?,
        target: capability.ok_or_else(|| unsupported(target))?,
        variables: Vec::new(),
        entries: Vec::new(),
    };
    while !tokens.peek().is_empty() {
        let home = match tokens.next()? {
            ".visible" => continue,
            ".entry" => {
                module.entries.push(entry(tokens)?);
                continue;
            }
            ".extern" if tokens.eat(".shared") => Home::DynamicShared,
            ".shared" => Home::Shared,
            ".global" | ".const" => Home::Table,
            ".func" | ".extern" => return Err(invalid("calls are not supported: inline them")),
            other => return Err(unsupported(other)),
        };
        module.variables.push(variable(tokens, home)?);
        tokens.expect(";")?;
    }
    Ok(module)
}

fn variable<'a>(tokens: &mut Tokens<'a>, home: Home) -> Result<Variable<'a>> {
    let align = tokens.eat(".align").then(|| tokens.number()).transpose()?;
    let ty = tokens.next()?;
    let element = ty.strip_prefix('.').and_then(Type::parse);
    let element = element.ok_or_else(|| unsupported(ty))?.bits as usize / 8;
    // These describe what a pointer parameter points to, not the parameter.
    if tokens.eat(".ptr") {
        tokens.eat(".global");
        tokens.expect(".align")?;
        tokens.number()?;
    }
    let name = tokens.next()?;
    let mut count = 1;
    if tokens.eat("[") {
        count = tokens.list("]", Tokens::number)?.pop().unwrap_or(0);
    }
    let mut values = Vec::new();
    if home == Home::Table && tokens.eat("=") {
        values = match tokens.eat("{") {
            true => tokens.list("}", Tokens::number)?,
            false => vec![tokens.number()?],
        };
    }
    let align = align.map_or(element, |align| align as usize);
    require!(
        align.is_power_of_two() && align <= 1024 && count <= (1 << 20) / element as u64,
        InvalidPtx,
        "`{name}` is too large or has a bad alignment"
    );
    let bytes = |value: u64| value.to_le_bytes().into_iter().take(element);
    Ok(Variable {
        name,
        home,
        align,
        size: element * count as usize,
        contents: values.into_iter().flat_map(bytes).collect(),
    })
}

fn entry<'a>(tokens: &mut Tokens<'a>) -> Result<Entry<'a>> {
    let mut entry = Entry {
        name: tokens.next()?,
        registers: CARRY + 1,
        ..Entry::default()
    };
    tokens.expect("(")?;
    entry.variables = tokens.list(")", |tokens| {
        tokens.expect(".param")?;
        variable(tokens, Home::Parameter)
    })?;
    loop {
        match tokens.next()? {
            "{" => break,
            ".maxntid" => entry.max_block = Some(dimensions(tokens)?),
            ".reqntid" => entry.required_block = Some(dimensions(tokens)?),
            // These only guide the allocation of registers.
            ".minnctapersm" | ".maxnreg" => drop(tokens.number()?),
            other => return Err(unsupported(other)),
        }
    }
    body(tokens, &mut entry)?;
    Ok(entry)
}

fn dimensions(tokens: &mut Tokens) -> Result<[u32; 3]> {
    let mut dimensions = [1; 3];
    for dimension in &mut dimensions {
        *dimension = tokens.number()? as u32;
        if !tokens.eat(",") {
            break;
        }
    }
    Ok(dimensions)
}

/// The registers declared between one pair of braces.
#[derive(Default)]
struct Scope<'a> {
    single: HashMap<&'a str, Slot>,
    /// `%r<5>`: the prefix, the first register and their number.
    numbered: Vec<(&'a str, Slot, Slot)>,
}

impl Scope<'_> {
    fn find(&self, name: &str) -> Option<Slot> {
        let numbered = self.numbered.iter().find_map(|&(prefix, first, count)| {
            let index: Slot = name.strip_prefix(prefix)?.parse().ok()?;
            (index < count).then_some(first + index)
        });
        numbered.or_else(|| self.single.get(name).copied())
    }
}

fn body<'a>(tokens: &mut Tokens<'a>, entry: &mut Entry<'a>) -> Result {
    let mut scopes = vec![Scope::default()];
    while let Some(scope) = scopes.last_mut() {
        match tokens.next()? {
            "{" => scopes.push(Scope::default()),
            "}" => drop(scopes.pop()),
            ".reg" => declare_registers(tokens, scope, &mut entry.registers)?,
            ".shared" => {
                entry.variables.push(variable(tokens, Home::Shared)?);
                tokens.expect(";")?;
            }
            ".pragma" => {
                tokens.expect("\"nounroll\"")?;
                tokens.expect(";")?;
            }
            ".local" => return Err(invalid("local memory is not supported")),
            directive if directive.starts_with('.') => return Err(unsupported(directive)),
            label if tokens.eat(":") => {
                if tokens.eat(".branchtargets") {
                    let targets = tokens.list(";", Tokens::next)?;
                    entry.branch_tables.insert(label, targets);
                } else if entry.labels.insert(label, entry.statements.len()).is_some() {
                    return Err(invalid(format!("the label `{label}` appears twice")));
                }
            }
            mut opcode => {
                let mut guard = None;
                if opcode == "@" {
                    guard = Some(operand(tokens, &scopes)?);
                    opcode = tokens.next()?;
                }
                entry.statements.push(Statement {
                    line: tokens.line(),
                    guard,
                    opcode,
                    operands: tokens.list(";", |tokens| operand(tokens, &scopes))?,
                });
            }
        }
    }
    Ok(())
}

fn declare_registers<'a>(
    tokens: &mut Tokens<'a>,
    scope: &mut Scope<'a>,
    next: &mut Slot,
) -> Result {
    let _type = tokens.next()?;
    let declared = tokens.list(";", |tokens| {
        let name = tokens.next()?;
        let mut count = 1;
        if tokens.eat("<") {
            count = tokens.number()? as Slot;
            tokens.expect(">")?;
            scope.numbered.push((name, *next, count));
        } else {
            scope.single.insert(name, *next);
        }
        *next += count;
        Ok(())
    });
    declared.map(drop)
}

fn operand<'a>(tokens: &mut Tokens<'a>, scopes: &[Scope]) -> Result<Operand<'a>> {
    if tokens
        .peek()
        .starts_with(|c: char| c == '-' || c.is_ascii_digit())
    {
        return tokens.number().map(Operand::Number);
    }
    let register = |name| scopes.iter().rev().find_map(|scope| scope.find(name));
    Ok(match tokens.next()? {
        "{" => Operand::Group(tokens.list("}", |tokens| operand(tokens, scopes))?),
        "[" => {
            let base = operand(tokens, scopes)?;
            let offset = if tokens.eat("+") { tokens.number()? } else { 0 };
            tokens.expect("]")?;
            Operand::Address(Box::new(base), offset)
        }
        "!" => {
            let name = tokens.next()?;
            Operand::Negated(register(name).ok_or_else(|| unsupported(name))?)
        }
        name => {
            let first = register(name).map_or(Operand::Symbol(name), Operand::Register);
            match tokens.eat("|") {
                true => Operand::Group(vec![first, operand(tokens, scopes)?]),
                false => first,
            }
        }
    })
}
