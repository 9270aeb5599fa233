//! Types and signatures from rustdoc's JSON, written as in Rust. What a caller cannot see is left
//! out: the names of arguments, and the private module that holds a type.

use std::collections::BTreeMap;

use serde_json::Value;

pub fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The name and the content of a variant of one of rustdoc's enums.
pub fn variant(value: &Value) -> (&str, &Value) {
    let tagged = value.as_object().and_then(|map| map.iter().next());
    tagged.map_or((text(value), &Value::Null), |(name, content)| {
        (name, content)
    })
}

pub fn join(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(separator)
}

/// `inner` between `before` and `after`, or nothing if it is empty.
fn around(before: &str, inner: &str, after: &str) -> String {
    match inner {
        "" => String::new(),
        _ => format!("{before}{inner}{after}"),
    }
}

/// `word` if the flag is set.
pub fn flag<'a>(flag: &Value, word: &'a str) -> &'a str {
    if flag == true { word } else { "" }
}

/// Whether a lifetime is elided or written `'_` makes no difference.
fn lifetime(name: &Value) -> &str {
    if name == "'_" { "" } else { text(name) }
}

/// Writes the syntax of one crate.
pub struct Syntax<'a> {
    pub doc: &'a Value,
    /// The public path of each of the crate's items that has one, by id.
    pub public: BTreeMap<String, String>,
}

impl Syntax<'_> {
    /// Whether a path names an item of this crate that users cannot name.
    pub fn is_private(&self, path: &Value) -> bool {
        let id = path["id"].to_string();
        let home = &self.doc["paths"][&id]["crate_id"];
        (home == 0 || home.is_null()) && !self.public.contains_key(&id)
    }

    pub fn path(&self, path: &Value) -> String {
        let id = path["id"].to_string();
        let parts = Vec::from_iter(each(&self.doc["paths"][&id]["path"]).map(text));
        let name = match (self.public.get(&id), parts.as_slice()) {
            (Some(public), _) => public.clone(),
            _ if self.is_private(path) => "{private}".into(),
            (_, ["core" | "alloc" | "std", .., name]) => (*name).into(),
            // serde has moved its items between two crates of its own.
            (_, [home, .., name]) => format!("{}::{name}", home.replace("serde_core", "serde")),
            _ => text(&path["path"]).into(),
        };
        name + &self.arguments(&path["args"])
    }

    fn arguments(&self, arguments: &Value) -> String {
        let argument = |argument| match variant(argument) {
            ("lifetime", name) => lifetime(name).to_owned(),
            ("type", type_) => self.type_(type_),
            (_, constant) => text(&constant["expr"]).to_owned(),
        };
        let constraint = |constraint: &Value| {
            let name = text(&constraint["name"]);
            match variant(&constraint["binding"]) {
                ("equality", term) => format!("{name} = {}", self.type_(&term["type"])),
                (_, bounds) => format!("{name}: {}", self.bounds(bounds)),
            }
        };
        match variant(arguments) {
            ("angle_bracketed", list) => {
                let all = each(&list["args"])
                    .map(argument)
                    .chain(each(&list["constraints"]).map(constraint));
                around("<", &join(all, ", "), ">")
            }
            ("parenthesized", call) => {
                format!("({}){}", self.types(&call["inputs"]), self.output(call))
            }
            _ => String::new(),
        }
    }

    fn types(&self, types: &Value) -> String {
        join(each(types).map(|type_| self.type_(type_)), ", ")
    }

    fn output(&self, signature: &Value) -> String {
        around(" -> ", &self.type_(&signature["output"]), "")
    }

    pub fn type_(&self, type_: &Value) -> String {
        match variant(type_) {
            ("", _) => String::new(),
            ("primitive" | "generic", name) => text(name).into(),
            ("resolved_path", path) => self.path(path),
            ("tuple", types) => format!("({})", self.types(types)),
            ("slice", item) => format!("[{}]", self.type_(item)),
            ("array", array) => {
                format!("[{}; {}]", self.type_(&array["type"]), text(&array["len"]))
            }
            ("impl_trait", bounds) => format!("impl {}", self.bounds(bounds)),
            ("borrowed_ref", to) => {
                let lifetime = around("", lifetime(&to["lifetime"]), " ");
                format!(
                    "&{lifetime}{}{}",
                    flag(&to["is_mutable"], "mut "),
                    self.type_(&to["type"])
                )
            }
            ("raw_pointer", to) => format!(
                "*{}{}",
                flag(&to["is_mutable"], "mut "),
                self.type_(&to["type"])
            ),
            ("dyn_trait", object) => {
                let traits = each(&object["traits"]).map(|bound| self.path(&bound["trait"]));
                format!(
                    "dyn {}",
                    join(traits.chain([lifetime(&object["lifetime"]).into()]), " + ")
                )
            }
            ("qualified_path", path) => format!(
                "{}::{}",
                self.type_(&path["self_type"]),
                text(&path["name"])
            ),
            ("function_pointer", pointer) => format!("fn{}", self.signature(&pointer["sig"])),
            (other, _) => panic!("the listing has no syntax yet for a type of the kind `{other}`"),
        }
    }

    pub fn bound(&self, bound: &Value) -> String {
        match variant(bound) {
            ("trait_bound", bound) if bound["modifier"] == "maybe" => {
                format!("?{}", self.path(&bound["trait"]))
            }
            ("trait_bound", bound) => self.path(&bound["trait"]),
            ("outlives", name) => lifetime(name).into(),
            (_, captured) => format!(
                "use<{}>",
                join(
                    each(captured).map(|name| text(variant(name).1).into()),
                    ", "
                )
            ),
        }
    }

    /// In sorted order, since the order means nothing.
    pub fn bounds(&self, bounds: &Value) -> String {
        let mut bounds = Vec::from_iter(each(bounds).map(|bound| self.bound(bound)));
        bounds.sort();
        join(bounds, " + ")
    }

    /// The parameters and their bounds, with the `where` clause inside the same brackets.
    pub fn generics(&self, generics: &Value) -> String {
        let parameter =
            |parameter: &Value| match (text(&parameter["name"]), variant(&parameter["kind"])) {
                // This stands for an `impl Trait` among the arguments.
                (_, ("type", kind)) if kind["is_synthetic"] == true => String::new(),
                (name, ("type", kind)) => {
                    let default = around(" = ", &self.type_(&kind["default"]), "");
                    format!(
                        "{name}{}{default}",
                        around(": ", &self.bounds(&kind["bounds"]), "")
                    )
                }
                (name, ("const", kind)) => format!("const {name}: {}", self.type_(&kind["type"])),
                (name, (_, kind)) => {
                    let outlives =
                        join(each(&kind["outlives"]).map(|name| text(name).into()), " + ");
                    format!("{name}{}", around(": ", &outlives, ""))
                }
            };
        let predicate = |predicate| match variant(predicate) {
            // serde's derive writes bounds on plain types, which always hold.
            ("bound_predicate", it)
                if it["type"]
                    .get("resolved_path")
                    .is_some_and(|path| path["args"].is_null()) =>
            {
                String::new()
            }
            ("bound_predicate", it) => format!(
                "where {}: {}",
                self.type_(&it["type"]),
                self.bounds(&it["bounds"])
            ),
            (_, other) => format!("where {other}"),
        };
        let all = each(&generics["params"])
            .map(parameter)
            .chain(each(&generics["where_predicates"]).map(predicate));
        around("<", &join(all, ", "), ">")
    }

    pub fn signature(&self, signature: &Value) -> String {
        let input = |input: &Value| {
            let receiver = if input[0] == "self" { "self: " } else { "" };
            format!("{receiver}{}", self.type_(&input[1]))
        };
        let inputs = join(each(&signature["inputs"]).map(input), ", ");
        format!("({inputs}){}", self.output(signature))
    }
}
