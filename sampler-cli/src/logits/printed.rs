//! Arrays as Python prints them: `[1.0, -inf]`, `[[1. 2.]]`, `tensor([1., 2.], device='cuda:0')`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use half::{bf16, f16};

use super::stack::Stack;
use super::{Logits, Shape, Values, number};

/// Three dimensions, each in a call, and room to spare. It bounds the recursion.
const MAX_DEPTH: usize = 16;

/// Whether `text` begins with an array.
pub fn could_begin(text: &str) -> bool {
    let mut parser = Parser::new(text);
    parser.label();
    if parser.call() {
        return parser.rest.trim_start().starts_with(['[', '(']);
    }
    parser.rest.starts_with('[') || (parser.eat('(') && number::parse(parser.word()).is_some())
}

pub fn read(text: &str) -> Result<Logits> {
    let mut parser = Parser::new(text);
    let dims = parser.arrays().with_context(|| parser.position())?;
    Ok(Logits {
        values: Values::F32(parser.values),
        shape: Shape::new(&dims)?,
    })
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    values: Vec<f32>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            rest: text.trim_start(),
            values: Vec::new(),
        }
    }

    /// Reads every array in the text, and returns their shape.
    fn arrays(&mut self) -> Result<Vec<usize>> {
        let mut stack = Stack::default();
        let mut first_label = None;
        while !self.rest.is_empty() {
            // `logits: [..]` and then `probs: [..]` are not rows of one table.
            let label = self.label().replace(|c: char| c.is_ascii_digit(), "");
            ensure!(
                *first_label.get_or_insert_with(|| label.clone()) == label,
                "the arrays have different labels; keep only those that are logits"
            );
            stack.push(self.item(0)?).map_err(anyhow::Error::msg)?;
            self.rest = self.rest.trim_start();
        }
        Ok(stack.dims_of_file())
    }

    /// Reads a number, a list or a call around one, and returns its shape.
    fn item(&mut self, depth: usize) -> Result<Vec<usize>> {
        ensure!(depth < MAX_DEPTH, "the brackets are nested too deeply");
        if self.eat('[') {
            return self.list(']', depth);
        }
        if self.eat('(') {
            return self.list(')', depth);
        }
        let (start, first) = (self.rest, self.values.len());
        if self.call() {
            let name = &start[..start.len() - self.rest.len()];
            let dims = self.item(depth + 1)?;
            let options = self.options()?;
            restore_type(&mut self.values[first..], [name, options]);
            return Ok(dims);
        }
        let word = self.word();
        let logit = number::parse(word).ok_or_else(|| match word {
            _ if depth > 0 && word == self.rest => truncated(),
            "" => anyhow!("{} is not a number", number::quoted(self.rest)),
            _ => anyhow!(number::complaint(word)),
        })?;
        self.values.push(logit as f32);
        self.rest = &self.rest[word.len()..];
        Ok(Vec::new())
    }

    /// Reads the rest of a list. NumPy's has no commas.
    fn list(&mut self, close: char, depth: usize) -> Result<Vec<usize>> {
        let mut stack = Stack::default();
        let mut has_commas = None;
        while !self.eat(close) {
            stack
                .push(self.item(depth + 1)?)
                .map_err(anyhow::Error::msg)?;
            let has_comma = self.eat(',');
            let is_last = self.rest.is_empty() || self.rest.starts_with(close);
            ensure!(
                is_last || *has_commas.get_or_insert(has_comma) == has_comma,
                "some items have a comma between them and some do not; \
                 within brackets, write decimal points"
            );
        }
        ensure!(
            close == ']' || has_commas == Some(true),
            "parentheses around one item may mark a negative number; write a minus sign"
        );
        Ok(stack.dims())
    }

    /// Passes over the rest of a call, such as `, dtype=float32)`, and returns it.
    fn options(&mut self) -> Result<&'a str> {
        let mut open = 1_usize;
        let end = self.rest.find(|c| {
            open = open + usize::from(c == '(') - usize::from(c == ')');
            open == 0
        });
        let (options, rest) = self.rest.split_at(end.ok_or_else(truncated)?);
        let first = options.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if !first.is_empty() && !first.starts_with(char::is_alphabetic) {
            bail!("{} follows the array", number::quoted(first));
        }
        self.rest = &rest[1..];
        Ok(options)
    }

    /// Passes over the start of a call that makes an array or a number, if there is one.
    fn call(&mut self) -> bool {
        let word = self.word();
        let name = word.rsplit('.').next().unwrap_or(word);
        let is_known = name.eq_ignore_ascii_case("array")
            || name.eq_ignore_ascii_case("tensor")
            || ["float16", "float32", "float64"].contains(&name);
        let inside = self.rest[word.len()..].strip_prefix('(');
        inside
            .filter(|_| is_known)
            .map(|inside| self.rest = inside)
            .is_some()
    }

    /// Passes over what `print("logits:", x)` puts before an array, and returns it.
    fn label(&mut self) -> &'a str {
        let after = self
            .rest
            .trim_start_matches(|c: char| c.is_alphanumeric() || "_. ".contains(c));
        let Some(array) = after.strip_prefix([':', '=']) else {
            return "";
        };
        let label = &self.rest[..self.rest.len() - after.len()];
        self.rest = array.trim_start();
        label
    }

    /// The text up to the next space or punctuation.
    fn word(&self) -> &'a str {
        let is_end = |c: char| c.is_whitespace() || matches!(c, ',' | '[' | ']' | '(' | ')');
        &self.rest[..self.rest.find(is_end).unwrap_or(self.rest.len())]
    }

    /// Passes over white space, and over `expected` if it comes next.
    fn eat(&mut self, expected: char) -> bool {
        self.rest = self.rest.trim_start();
        let after = self.rest.strip_prefix(expected);
        after.map(|after| self.rest = after.trim_start()).is_some()
    }

    fn position(&self) -> String {
        let read = &self.text[..self.text.len() - self.rest.len()];
        let last_line = read.rsplit('\n').next().unwrap_or(read);
        let line = read.matches('\n').count() + 1;
        format!("line {line} column {}", last_line.chars().count() + 1)
    }
}

fn truncated() -> anyhow::Error {
    anyhow!("it is truncated: a bracket is never closed")
}

/// A 16-bit number is printed with few digits. Rounding to the type that the call names gives it back.
fn restore_type(values: &mut [f32], call: [&str; 2]) {
    let names = |name| call.iter().any(|text| text.contains(name));
    let round: fn(f32) -> f32 = match (names("bfloat16"), names("float16")) {
        (true, _) => |x| bf16::from_f32(x).into(),
        (false, true) => |x| f16::from_f32(x).into(),
        (false, false) => return,
    };
    values.iter_mut().for_each(|x| *x = round(*x));
}
