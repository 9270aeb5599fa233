//! Splits PTX into words and punctuation.

use super::invalid;
use crate::error::{Error, Result};

/// A cursor over the tokens. An opcode with its modifiers is one token.
pub struct Tokens<'a> {
    tokens: Vec<(&'a str, u32)>,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        for (line, number) in text.lines().zip(1..) {
            let mut rest = line.split("//").next().unwrap_or_default().trim_start();
            while let Some(first) = rest.chars().next() {
                // Directives may touch, as in `.reg.b32`.
                let in_word = |c: char| {
                    c.is_ascii_alphanumeric() || "_$%\"".contains(c) || c == '.' && first != '.'
                };
                let mut len = first.len_utf8();
                if in_word(first) || first == '.' {
                    len += rest[1..].find(|c| !in_word(c)).unwrap_or(rest.len() - 1);
                }
                tokens.push((&rest[..len], number));
                rest = rest[len..].trim_start();
            }
        }
        Self {
            tokens,
            position: 0,
        }
    }

    /// The next token, or `""` at the end.
    pub fn peek(&self) -> &'a str {
        self.tokens.get(self.position).map_or("", |token| token.0)
    }

    pub fn next(&mut self) -> Result<&'a str> {
        let token = self.peek();
        if token.is_empty() {
            return Err(invalid("the text ends too early"));
        }
        self.position += 1;
        Ok(token)
    }

    /// The line of the token last taken.
    pub fn line(&self) -> u32 {
        self.tokens[..self.position]
            .last()
            .map_or(1, |token| token.1)
    }

    /// Takes the next token if it is `token`.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    pub fn expect(&mut self, token: &str) -> Result {
        match self.next()? {
            found if found == token => Ok(()),
            found => Err(invalid(format!("expected `{token}`, found `{found}`"))),
        }
    }

    /// An integer, or the bits of a float written as `0f…` or `0d…`.
    pub fn number(&mut self) -> Result<u64> {
        let negative = self.eat("-");
        let token = self.next()?;
        let digits = token.trim_end_matches('U');
        let value = match digits.split_at_checked(2) {
            Some(("0x" | "0X", hex)) => u64::from_str_radix(hex, 16),
            Some(("0f" | "0F" | "0d" | "0D", hex)) if !negative => u64::from_str_radix(hex, 16),
            _ if digits.starts_with('0') => u64::from_str_radix(digits, 8),
            _ => digits.parse(),
        };
        let value = value.map_err(|_| unsupported(token))?;
        Ok(if negative {
            value.wrapping_neg()
        } else {
            value
        })
    }

    /// Items between commas, up to and including `end`.
    pub fn list<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}

pub fn unsupported(token: &str) -> Error {
    invalid(format!("the simulator does not support `{token}`"))
}
