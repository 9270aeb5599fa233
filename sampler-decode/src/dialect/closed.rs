//! JSON Schema lets an object have properties that it does not list. The grammars of llama.cpp and of
//! vLLM's XGrammar do not, and a model that may add some often never ends the object.

use serde_json::{Map, Value};

use crate::{GuidedDecoding, JsonSchema};

type Schema = Map<String, Value>;

/// Forbids further properties in each object that lists some and says nothing of others.
pub(super) fn close_objects(guide: &mut GuidedDecoding) {
    match guide {
        GuidedDecoding::Json(schema) | GuidedDecoding::Schema(JsonSchema { schema, .. }) => {
            close_all(schema);
        }
        GuidedDecoding::StructuralTags(tags) => {
            (tags.tags.iter_mut()).for_each(|tag| close_all(&mut tag.schema.schema));
        }
        _ => {}
    }
}

fn close_all(root: &mut Value) {
    // Where one object must fit two schemas, each would forbid the other's properties.
    let mut has_overlap = false;
    visit(root, &mut |schema| has_overlap |= overlaps(schema));
    if !has_overlap {
        visit(root, &mut close);
    }
}

fn overlaps(schema: &Schema) -> bool {
    let has = |keyword| usize::from(schema.contains_key(keyword));
    let own = has("properties").max(has("required"));
    let parts = schema.get("allOf").and_then(Value::as_array);
    own + has("$ref") + has("anyOf") + has("oneOf") + parts.map_or(0, Vec::len) > 1
}

fn close(schema: &mut Schema) {
    let Some(listed) = schema.get("properties").and_then(Value::as_object) else {
        return;
    };
    let required = schema.get("required").and_then(Value::as_array);
    let mut required = required.into_iter().flatten().filter_map(Value::as_str);
    let asks_for_others = required.any(|name| !listed.contains_key(name))
        || [
            "patternProperties",
            "unevaluatedProperties",
            "minProperties",
        ]
        .iter()
        .any(|&keyword| schema.contains_key(keyword));
    if !asks_for_others {
        schema.entry("additionalProperties").or_insert(false.into());
    }
}

/// Visits a schema, or a list of them, and all that they hold. Constants are no schemas.
fn visit(value: &mut Value, action: &mut impl FnMut(&mut Schema)) {
    let schema = match value {
        Value::Object(schema) => schema,
        Value::Array(list) => return list.iter_mut().for_each(|item| visit(item, action)),
        _ => return,
    };
    action(schema);
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => {
                named.values_mut().for_each(|inner| visit(inner, action));
            }
            (
                "items" | "prefixItems" | "additionalProperties" | "allOf" | "anyOf" | "oneOf",
                inner,
            ) => {
                visit(inner, action);
            }
            _ => {}
        }
    }
}
