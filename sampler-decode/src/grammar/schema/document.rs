//! The schema as it was sent: where each part lies, what references point at, and what is unenforced.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use serde_json::Value;

use super::Address;
use crate::grammar::Unenforced;
use crate::grammar::work::{Meter, for_bytes};
use crate::{Error, Result};

/// For the request's copy of it too.
const PER_VALUE: u64 = 300;
const PER_CONTAINER: u64 = for_bytes(300);
/// Paths go out with the result, so they are kept to a few megabytes in all.
const PER_BYTE_OF_PATH: u64 = 100;

#[derive(Clone, Copy)]
enum Key<'a> {
    Name(&'a str),
    Index(usize),
}

struct Location<'a> {
    parent: Option<(Address, Key<'a>)>,
    /// The nearest `$id` around it, as an index of `bases`.
    base: usize,
}

pub(super) struct Document<'a> {
    locations: HashMap<Address, Location<'a>>,
    bases: Vec<String>,
    /// By `$id`, or by `$id#anchor`.
    named: HashMap<String, &'a Value>,
    /// `id` in draft 4, and `$id` since.
    id_keyword: &'static str,
    /// Up to draft 7, an id beside a `$ref` does not change what that points at.
    is_old_draft: bool,
    listed: HashSet<(Address, &'a str)>,
    pub unenforced: Vec<Unenforced>,
}

impl<'a> Document<'a> {
    pub fn new(root: &'a Value, meter: &mut Meter) -> Result<Self> {
        let draft = root.get("$schema").and_then(Value::as_str);
        let is_draft_4 = draft.is_some_and(|draft| draft.contains("draft-04"));
        let mut document = Self {
            locations: HashMap::new(),
            bases: vec![String::new()],
            named: HashMap::from([(String::new(), root)]),
            id_keyword: if is_draft_4 { "id" } else { "$id" },
            is_old_draft: draft.is_some_and(|draft| draft.contains("draft-0")),
            listed: HashSet::new(),
            unenforced: Vec::new(),
        };
        let (parent, base) = (None, 0);
        document.index(root, Location { parent, base }, meter)?;
        Ok(document)
    }

    fn index(&mut self, value: &'a Value, mut at: Location<'a>, meter: &mut Meter) -> Result<()> {
        meter.charge(PER_VALUE)?;
        let children: Vec<_> = match value {
            Value::Object(map) => map.iter().map(|(k, v)| (Key::Name(k), v)).collect(),
            Value::Array(items) => (0..).map(Key::Index).zip(items).collect(),
            _ => return Ok(()),
        };
        meter.charge(PER_CONTAINER)?;
        let text = |keyword| value.get(keyword).and_then(Value::as_str);
        let (id, fragment) = split_fragment(text(self.id_keyword).unwrap_or_default());
        let is_ignored = self.is_old_draft && at.parent.is_some() && text("$ref").is_some();
        if !id.is_empty() && !is_ignored {
            let uri = join(&self.bases[at.base], id);
            meter.charge(for_bytes(2 * uri.len() as u64))?;
            self.named.entry(uri.clone()).or_insert(value);
            self.bases.push(uri);
            at.base = self.bases.len() - 1;
        }
        let old_anchor = text("id").and_then(|id| id.strip_prefix('#'));
        let anchors = [
            text("$anchor"),
            text("$dynamicAnchor"),
            old_anchor,
            Some(fragment),
        ];
        for anchor in anchors.into_iter().flatten().filter(|a| !a.is_empty()) {
            let uri = format!("{}#{anchor}", self.bases[at.base]);
            meter.charge(for_bytes(uri.len() as u64))?;
            self.named.entry(uri).or_insert(value);
        }
        for (key, child) in children {
            let (parent, base) = (Some((value as Address, key)), at.base);
            self.index(child, Location { parent, base }, meter)?;
        }
        self.locations.insert(value, at);
        Ok(())
    }

    /// What the `$ref` of a schema points at, or `None` if that lies in another document.
    pub fn resolve(&self, schema: &Value, meter: &mut Meter) -> Result<Option<&'a Value>> {
        let reference = schema["$ref"].as_str();
        let reference = reference.ok_or_else(|| self.must_be(schema, "$ref", "a string"))?;
        let (uri, fragment) = split_fragment(reference);
        let own = self.locations.get(&(schema as Address));
        let uri = join(&self.bases[own.map_or(0, |at| at.base)], uri);
        meter.charge_each(uri.len() + reference.len(), 10)?;
        let Some(resource) = self.named.get(&uri) else {
            return Ok(None);
        };
        let fragment = percent_decoded(fragment);
        let target = match fragment.is_empty() || fragment.starts_with('/') {
            // Generators put an `$id` on inner schemas, and still point from the root.
            true => (resource.pointer(&fragment)).or_else(|| self.named[""].pointer(&fragment)),
            false => self.named.get(&format!("{uri}#{fragment}")).copied(),
        };
        let dangling = format_args!("points at nothing: {reference:?}");
        let target = target.ok_or_else(|| self.fault(schema, "$ref", dangling))?;
        Ok(Some(target))
    }

    /// Lists a keyword of a schema as unenforced, once.
    pub fn list(&mut self, schema: &Value, keyword: &'a str, meter: &mut Meter) -> Result<()> {
        if self.listed.insert((schema, keyword)) {
            let (keyword, path) = (keyword.to_owned(), self.path(schema));
            meter.charge_each(path.len() + 20, PER_BYTE_OF_PATH)?;
            self.unenforced.push(Unenforced { keyword, path });
        }
        Ok(())
    }

    pub fn must_be(&self, schema: &Value, keyword: &str, expected: &str) -> Error {
        let found = &schema[keyword];
        self.fault(
            schema,
            keyword,
            format_args!("must be {expected}, not {found}"),
        )
    }

    pub fn fault(&self, schema: &Value, keyword: &str, problem: impl Display) -> Error {
        let path = self.path(schema);
        Error::Grammar(format!("`{keyword}` at {} {problem}", path.escape_debug()))
    }

    fn path(&self, schema: &Value) -> String {
        let parent = |address| self.locations.get(&address)?.parent;
        let steps = std::iter::successors(parent(schema), |&(address, _)| parent(address));
        let mut keys: Vec<_> = steps
            .map(|(_, key)| match key {
                Key::Name(name) => name.replace('~', "~0").replace('/', "~1"),
                Key::Index(index) => index.to_string(),
            })
            .collect();
        keys.push("#".into());
        keys.reverse();
        keys.join("/")
    }
}

fn split_fragment(uri: &str) -> (&str, &str) {
    uri.split_once('#').unwrap_or((uri, ""))
}

/// A URI reference without a fragment, resolved against a base.
fn join(base: &str, reference: &str) -> String {
    let first_segment = reference.split('/').next().unwrap_or_default();
    if reference.is_empty() || first_segment.contains(':') {
        return if reference.is_empty() {
            base
        } else {
            reference
        }
        .to_owned();
    }
    let host = base.find("//").map(|at| at + 2);
    let path_start = host.map_or(0, |at| base[at..].find('/').map_or(base.len(), |n| at + n));
    let (origin, path) = base.split_at(path_start);
    let mut segments: Vec<_> = path.split('/').filter(|s| !s.is_empty()).collect();
    if reference.starts_with('/') {
        segments.clear();
    } else if !path.ends_with('/') {
        segments.pop();
    }
    for segment in reference.trim_start_matches('/').split('/') {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            name => segments.push(name),
        }
    }
    format!("{origin}/{}", segments.join("/"))
}

fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).map(|hex| u8::from_str_radix(hex, 16)) {
            Some(Ok(byte)) => bytes.extend([byte].into_iter().chain(piece.bytes().skip(2))),
            _ => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
