//! What a program may rely on in a crate, as lines of the form `PUBLIC PATH: FACT`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::syntax::{Syntax, each, flag, join, text, variant};

/// rustdoc lists these, but a program on stable Rust cannot name them, or has no use for them as a bound.
const IDLE_TRAITS: [&str; 5] = [
    "Drop",
    "Freeze",
    "UnsafeUnpin",
    "StructuralPartialEq",
    "TrivialClone",
];

fn item<'a>(doc: &'a Value, id: &Value) -> &'a Value {
    &doc["index"][id.to_string()]
}

/// The listing of the crate `doc`, which may export items of the crate `inner`.
pub fn of_crate(doc: &Value, inner: &Value) -> BTreeSet<String> {
    let mut exports = Vec::new();
    let root = item(doc, &doc["root"]);
    find_exports(doc, root, text(&root["name"]), &mut exports);

    let (mut lines, mut inner_exports) = (BTreeSet::new(), Vec::new());
    for (path, id) in &exports {
        let origin = &doc["paths"][id.to_string()]["path"];
        let mut inner_items = inner["paths"].as_object().into_iter().flatten();
        let is_same = |(_, it): &(_, &Value)| it["crate_id"] == 0 && it["path"] == *origin;
        if item(doc, id).is_object() {
            continue;
        } else if let Some((id, _)) = inner_items.find(is_same) {
            inner_exports.push((path.clone(), id.parse().expect("an id is a number")));
        } else {
            lines.insert(format!("{path}: exported from {}", text(&origin[0])));
        }
    }
    for (doc, exports) in [(doc, exports), (inner, inner_exports)] {
        // Reversed, so that an item with two paths goes by the first.
        let public = exports
            .iter()
            .rev()
            .map(|(path, id)| (id.to_string(), path.clone()));
        let syntax = Syntax {
            doc,
            public: public.collect(),
        };
        for (path, id) in &exports {
            let facts = syntax.facts(item(doc, id));
            lines.extend(facts.into_iter().map(|fact| format!("{path}: {fact}")));
        }
    }
    lines
}

/// Gathers the path and the id of everything that a module makes public.
fn find_exports(doc: &Value, module: &Value, path: &str, exports: &mut Vec<(String, Value)>) {
    for id in each(&module["inner"]["module"]["items"]) {
        let (name, id) = match variant(&item(doc, id)["inner"]) {
            ("use", import) if import["is_glob"] == true => {
                find_exports(doc, item(doc, &import["id"]), path, exports);
                continue;
            }
            ("use", import) => (text(&import["name"]), &import["id"]),
            _ => (text(&item(doc, id)["name"]), id),
        };
        let path = format!("{path}::{name}");
        exports.push((path.clone(), id.clone()));
        find_exports(doc, item(doc, id), &path, exports);
    }
}

fn is_exhaustive(item: &Value) -> bool {
    !each(&item["attrs"]).any(|attribute| attribute == "non_exhaustive")
}

fn sorted(names: impl Iterator<Item = String>) -> String {
    join(BTreeSet::from_iter(names), ", ")
}

impl Syntax<'_> {
    fn items<'a>(&'a self, ids: &'a Value) -> impl Iterator<Item = &'a Value> {
        each(ids).map(|id| item(self.doc, id))
    }

    fn facts(&self, item: &Value) -> Vec<String> {
        let (kind, inner) = variant(&item["inner"]);
        let (name, generics) = (text(&item["name"]), self.generics(&inner["generics"]));
        let mut facts = match kind {
            "" => Vec::new(),
            "struct" => [
                vec![format!("struct{generics}")],
                self.fields(item, &inner["kind"]),
            ]
            .concat(),
            "enum" => [vec![format!("enum{generics}")], self.variants(item, inner)].concat(),
            "trait" => self.trait_(inner),
            "function" => {
                let is_unsafe = flag(&inner["header"]["is_unsafe"], "unsafe ");
                let mut facts = vec![format!(
                    "{is_unsafe}fn {name}{generics}{}",
                    self.signature(&inner["sig"])
                )];
                facts.extend(
                    (inner["header"]["is_const"] == true).then(|| format!("fn {name} is const")),
                );
                facts
            }
            "constant" | "assoc_const" | "static" => {
                vec![format!("const {name}: {}", self.type_(&inner["type"]))]
            }
            "type_alias" | "assoc_type" => vec![format!(
                "type {name}{generics} = {}",
                self.type_(&inner["type"])
            )],
            _ => vec![kind.to_owned()],
        };
        for repr in each(&item["attrs"]).filter_map(|attribute| attribute.get("repr")) {
            let parts = ["kind", "int", "align", "packed"].map(|key| &repr[key]);
            let parts = parts
                .iter()
                .filter(|part| !part.is_null())
                .map(ToString::to_string);
            facts.push(format!("repr({})", join(parts, ", ").replace('"', "")));
        }
        let impls = self
            .items(&inner["impls"])
            .chain(self.items(&inner["implementations"]));
        facts.extend(impls.flat_map(|it| self.impl_(&it["inner"]["impl"])));
        facts
    }

    /// The public fields of a struct or a variant. If a program can build it, none may be added.
    fn fields(&self, item: &Value, kind: &Value) -> Vec<String> {
        let (form, content) = variant(kind);
        let ids = if form == "tuple" {
            content
        } else {
            &content["fields"]
        };
        let public = || self.items(ids).filter(|field| field.is_object());
        let describe = |field: &Value| {
            format!(
                "field {}: {}",
                text(&field["name"]),
                self.type_(&field["inner"]["struct_field"])
            )
        };
        let mut facts = Vec::from_iter(public().map(describe));
        let has_private = content["has_stripped_fields"] == true || each(ids).any(Value::is_null);
        if is_exhaustive(item) && !has_private {
            let names = sorted(public().map(|field| text(&field["name"]).to_owned()));
            facts.push(format!("{form}, with exactly the fields [{names}]"));
        }
        facts
    }

    fn variants(&self, item: &Value, inner: &Value) -> Vec<String> {
        let variants = || self.items(&inner["variants"]);
        let can_be_cast = variants().all(|it| it["inner"]["variant"]["kind"] == "plain");
        let (mut facts, mut discriminant) = (Vec::new(), -1i128);
        for it in variants() {
            let (name, content) = (text(&it["name"]), &it["inner"]["variant"]);
            discriminant = text(&content["discriminant"]["value"])
                .parse()
                .unwrap_or(discriminant + 1);
            if can_be_cast {
                facts.push(format!("variant {name} = {discriminant}"));
            } else {
                let fields = self.fields(it, &content["kind"]);
                facts.push(format!("variant {name}"));
                facts.extend(fields.iter().map(|fact| format!("variant {name}: {fact}")));
            }
        }
        if is_exhaustive(item) {
            let names = sorted(variants().map(|it| text(&it["name"]).to_owned()));
            facts.push(format!("exactly the variants [{names}]"));
        }
        facts
    }

    fn trait_(&self, inner: &Value) -> Vec<String> {
        let is_seal = |bound: &&Value| {
            bound
                .get("trait_bound")
                .is_some_and(|it| self.is_private(&it["trait"]))
        };
        let (seals, bounds): (Vec<_>, Vec<_>) = each(&inner["bounds"]).partition(is_seal);
        let bounds = || bounds.iter().map(|bound| self.bound(bound));
        let members = || self.items(&inner["items"]);

        let is_unsafe = flag(&inner["is_unsafe"], "unsafe ");
        let mut facts = vec![format!(
            "{is_unsafe}trait{}",
            self.generics(&inner["generics"])
        )];
        facts.extend(bounds().map(|bound| format!("implies {bound}")));
        facts.extend(members().flat_map(|member| self.facts(member)));
        facts.extend((inner["is_dyn_compatible"] == true).then(|| "can be dyn".to_owned()));
        if seals.is_empty() {
            let is_required = |member: &&Value| match variant(&member["inner"]) {
                ("function", function) => function["has_body"] == false,
                ("assoc_const", constant) => constant["value"].is_null(),
                (_, type_) => type_["type"].is_null(),
            };
            let required = members()
                .filter(is_required)
                .map(|it| text(&it["name"]).to_owned());
            facts.push(format!(
                "an impl needs exactly [{}]",
                sorted(required.chain(bounds()))
            ));
        }
        facts
    }

    /// An impl of a trait, which may be an auto trait, or the members of an inherent impl.
    fn impl_(&self, inner: &Value) -> Vec<String> {
        let (generics, trait_) = (self.generics(&inner["generics"]), &inner["trait"]);
        let members = self.items(&inner["items"]);
        if trait_.is_null() {
            let head = if generics.is_empty() {
                generics
            } else {
                format!("impl{generics} ")
            };
            let facts = members.flat_map(|member| self.facts(member));
            return facts.map(|fact| format!("{head}{fact}")).collect();
        }
        let name = self.path(trait_);
        let head = format!("impl{generics} {name} for {}", self.type_(&inner["for"]));
        let is_no_promise = inner["is_negative"] == true
            || inner["blanket_impl"].is_object()
            || head.contains("{private}")
            || IDLE_TRAITS.contains(&name.as_str());
        if is_no_promise {
            return Vec::new();
        }
        let types = members.filter(|member| member["inner"].get("assoc_type").is_some());
        let types = types.flat_map(|member| self.facts(member));
        let mut facts = Vec::from_iter(types.map(|fact| format!("{head}: {fact}")));
        facts.push(head);
        facts
    }
}
