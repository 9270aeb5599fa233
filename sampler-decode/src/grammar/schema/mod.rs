//! Rewrites a JSON schema in the plain keywords that llguidance compiles at a known price.
//!
//! References are resolved (`document`) and `allOf`, `anyOf` and `oneOf` multiplied out (`choice`).
//! That leaves a graph of scalars, arrays and objects (`graph`), which is written as a new schema
//! (`write`). A keyword that cannot come along is listed as unenforced.

mod choice;
mod document;
mod graph;
mod object;
mod one_of;
mod pattern;
mod scalar;
mod write;

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Map, Value};

use super::Unenforced;
use super::regex::RegexPricer;
use super::work::Meter;
use crate::{Error, JsonSchema, Result};
use choice::{Choice, Term};
use document::Document;
use graph::{Node, NodeId};

/// llguidance's options, which it reads from this key of a schema.
const OPTIONS: &str = "x-guidance";

pub(super) struct Prepared {
    pub schema: Value,
    /// A bound on how deep llguidance recurses into it.
    pub depth: usize,
    pub unenforced: Vec<Unenforced>,
}

pub(super) fn prepare(request: &JsonSchema, meter: &mut Meter) -> Result<Prepared> {
    let options = options(request, meter)?;
    let mut rewriter = Rewriter {
        document: Document::new(&request.schema, meter)?,
        meter,
        expansions: HashMap::new(),
        nodes: vec![Node::Any, Node::Never],
        choices: HashMap::new(),
        unions: HashMap::new(),
        unbuilt: Vec::new(),
        scalars: HashMap::new(),
        patterns: HashMap::new(),
        one_ofs: Vec::new(),
    };
    let root = rewriter.node(&[Term::Schema(&request.schema)])?;
    rewriter.build_graph()?;
    rewriter.check_one_ofs()?;
    let escapes_freely = options.get("json_allow_general_unicode_escapes") == Some(&true.into());
    let (mut schema, depth) = rewriter.write(root, escapes_freely)?;
    schema[OPTIONS] = options.into();
    let unenforced = rewriter.document.unenforced;
    match unenforced.first().filter(|_| request.strict) {
        Some(first) => {
            let others = match unenforced.len() - 1 {
                0 => String::new(),
                count => format!(" (nor are {count} more)"),
            };
            let problem = format!("`strict` is set, but {first}{others}");
            Err(Error::Grammar(problem))
        }
        None => Ok(Prepared {
            schema,
            depth,
            unenforced,
        }),
    }
}

/// Where an object of the request lies in memory, which tells it from an equal one elsewhere.
type Address = *const Value;

struct Rewriter<'a> {
    document: Document<'a>,
    meter: &'a mut Meter,
    expansions: HashMap<Address, Rc<[Choice<'a>]>>,
    nodes: Vec<Node<'a>>,
    choices: HashMap<Choice<'a>, NodeId>,
    unions: HashMap<Vec<NodeId>, NodeId>,
    /// Choices that have an id, and wait for their node.
    unbuilt: Vec<(NodeId, Choice<'a>)>,
    /// By their text, each with the indices of the keywords that it had to leave out.
    scalars: HashMap<String, (NodeId, Vec<usize>)>,
    /// `None` for one that llguidance cannot follow.
    patterns: HashMap<String, Option<pattern::Pattern>>,
    /// Each schema with a `oneOf`, and a node for each of its options.
    one_ofs: Vec<(&'a Value, Vec<NodeId>)>,
}

/// The schema's own options for llguidance, with the bound on whitespace unless they rule that.
fn options(request: &JsonSchema, meter: &mut Meter) -> Result<Map<String, Value>> {
    let mut options = match request.schema.get(OPTIONS) {
        None => Map::new(),
        Some(Value::Object(options)) => options.clone(),
        Some(_) => return Err(Error::Grammar(format!("`{OPTIONS}` must be an object"))),
    };
    for key in ["item_separator", "key_separator", "whitespace_pattern"] {
        if let Some(regex) = options.get(key).and_then(Value::as_str) {
            let syntax = RegexPricer::default().charge(regex, meter)?;
            syntax.map_err(|fault| Error::Grammar(format!("`{key}`: {fault}")))?;
        }
    }
    // It is copied for every string of the schema.
    if let Some(Value::String(escapes)) = options.get_mut("json_allowed_escapes") {
        let mut letters: Vec<_> = escapes.chars().collect();
        letters.sort_unstable();
        letters.dedup();
        *escapes = letters.into_iter().take(16).collect();
    }
    let has_pattern = options
        .get("whitespace_pattern")
        .is_some_and(Value::is_string);
    if !has_pattern && options.get("whitespace_flexible") != Some(&false.into()) {
        options.extend(request.max_whitespace.map(|bound| match bound {
            0 => ("whitespace_flexible".into(), false.into()),
            _ => {
                let pattern = format!(r"[\x20\x0A\x0D\x09]{{1,{bound}}}");
                ("whitespace_pattern".into(), pattern.into())
            }
        }));
    }
    Ok(options)
}
