//! Generated GBNF, against a naive matcher.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::grammars::{END, allows, compile};
use crate::seeded;

/// A grammar of one rule, which may refer to itself.
#[derive(Clone, Debug)]
enum Expr {
    Text(String),
    Class(&'static str, &'static str),
    /// `"a" root`: the letter keeps the naive matcher from recursing for ever.
    Recurse,
    Then(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Repeat(Box<Expr>, usize, Option<usize>),
}

impl Expr {
    fn arbitrary() -> impl Strategy<Value = Self> {
        let leaf = prop_oneof![
            4 => "[abc]{0,3}".prop_map(Self::Text),
            1 => Just(Self::Class("[a-b]", "ab")),
            1 => Just(Self::Class("[^a]", "bc")),
            1 => Just(Self::Recurse),
        ];
        leaf.prop_recursive(4, 12, 2, |inner| {
            let inner = inner.prop_map(Box::new);
            prop_oneof![
                (inner.clone(), inner.clone()).prop_map(|(a, b)| Self::Then(a, b)),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| Self::Or(a, b)),
                (inner, 0..3_usize, prop::option::of(0..3_usize))
                    .prop_map(|(a, min, more)| Self::Repeat(a, min, more.map(|n| min + n))),
            ]
        })
    }

    fn gbnf(&self) -> String {
        match self {
            Self::Text(text) => format!("{text:?}"),
            Self::Class(class, _) => (*class).into(),
            Self::Recurse => r#"("a" root)"#.into(),
            Self::Then(a, b) => format!("({} {})", a.gbnf(), b.gbnf()),
            Self::Or(a, b) => format!("({} | {})", a.gbnf(), b.gbnf()),
            Self::Repeat(a, min, None) => format!("{}{{{min},}}", a.gbnf()),
            Self::Repeat(a, min, Some(max)) => format!("{}{{{min},{max}}}", a.gbnf()),
        }
    }

    /// Every rest of `text` that a match at its start can leave.
    fn rests<'a>(&self, root: &Self, text: &'a str) -> BTreeSet<&'a str> {
        let after = |next: &Self, rests: BTreeSet<&'a str>| -> BTreeSet<&'a str> {
            rests
                .into_iter()
                .flat_map(|rest| next.rests(root, rest))
                .collect()
        };
        match self {
            Self::Text(start) => text.strip_prefix(start).into_iter().collect(),
            Self::Class(_, letters) => text
                .strip_prefix(|c| letters.contains(c))
                .into_iter()
                .collect(),
            Self::Recurse => after(root, text.strip_prefix('a').into_iter().collect()),
            Self::Then(a, b) => after(b, a.rests(root, text)),
            Self::Or(a, b) => &a.rests(root, text) | &b.rests(root, text),
            Self::Repeat(a, min, max) => {
                let rounds = std::iter::successors(Some(BTreeSet::from([text])), |rests| {
                    Some(after(a, rests.clone()))
                });
                rounds
                    .take(max.unwrap_or(min + text.len()) + 1)
                    .skip(*min)
                    .flatten()
                    .collect()
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn gbnf_keeps_its_language(expr in Expr::arbitrary()) {
        let root = Expr::Or(Box::new(expr), Box::new(Expr::Text("c".into())));
        let source = format!("root ::= {}", root.gbnf());
        // A walk over all texts of up to four letters, which drops the grammar where it refuses.
        let mut texts = vec![(String::new(), Some(compile(&source).unwrap()))];
        while let Some((text, mut grammar)) = texts.pop() {
            let accepted = grammar.as_mut().is_some_and(|grammar| allows(grammar, END));
            prop_assert_eq!(accepted, root.rests(&root, &text).contains(""), "{} on {:?}", source, text);
            for letter in "abc".chars().filter(|_| text.len() < 4) {
                let next = grammar.clone().and_then(|mut next| {
                    let token = letter.into();
                    allows(&mut next, token).then(|| next.accept(token).map(|()| next).unwrap())
                });
                texts.push((format!("{text}{letter}"), next));
            }
        }
    }
}

const SCRAPS: &[&str] = &[
    "root",
    "a",
    " ",
    "\n",
    "::=",
    "\na ::= ",
    "\"",
    "\"x\"",
    "[",
    "]",
    "^",
    "-",
    "(",
    ")",
    "|",
    "*",
    "{",
    "}",
    ",",
    "2",
    "99999999999",
    "\\",
    "\\u12",
    "\\x41",
    "#",
    ".",
    "é",
    "\0",
];

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn malformed_gbnf_is_refused_with_a_place(scraps in vec(prop::sample::select(SCRAPS), 0..10)) {
        let source = format!("root ::= {}", scraps.concat());
        match compile(&source) {
            // Only a grammar with no text at all may lack a first mask.
            Ok(mut grammar) => prop_assert!(grammar.mask().is_ok() || source.matches(['r', 'a']).count() > 1),
            Err(error) => prop_assert!(error.to_string().contains(", column "), "{}", error),
        }
    }
}
