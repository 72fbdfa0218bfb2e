//! Changing one member of a JSON text, and leaving the rest as it is.

use anyhow::{Context, Result};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};

/// Sets the member that `keys` lead to. `text` must be a valid object.
pub(crate) fn set(text: &str, keys: &[&str], value: CstInputValue) -> Result<String> {
    edit(text, |mut object| {
        let (last, outer) = keys.split_last()?;
        for key in outer {
            object = match member(&object, key) {
                Some(member) => member.object_value_or_set(),
                None => object.object_value_or_set(key),
            };
        }
        match member(&object, last) {
            Some(member) => member.set_value(value),
            None => drop(object.append(last, value)),
        }
        Some(())
    })
}

/// Removes the member that `keys` lead to, if there is one.
pub(crate) fn remove(text: &str, keys: &[&str]) -> Result<String> {
    edit(text, |mut object| {
        let (last, outer) = keys.split_last()?;
        for key in outer {
            object = member(&object, key)?.object_value()?;
        }
        member(&object, last).map(CstObjectProp::remove)
    })
}

fn edit(text: &str, change: impl FnOnce(CstObject) -> Option<()>) -> Result<String> {
    let json = text.trim_start_matches('\u{feff}');
    let byte_order_mark = text.strip_suffix(json).unwrap_or_default();
    let root = CstRootNode::parse(json, &ParseOptions::default())?;
    change(root.object_value().context("it is no JSON object")?);
    Ok(format!("{byte_order_mark}{root}"))
}

/// Of two members with one name, Docker takes the last.
fn member(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    let has_key = |member: &CstObjectProp| {
        let name = member.name().and_then(|name| name.decoded_value().ok());
        name.as_deref() == Some(key)
    };
    object.properties().into_iter().rfind(has_key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_comes_and_goes_without_a_trace() {
        for text in [
            "{\n    \"a\": 1.50e3,\n    \"b\": \"\\u00e9\\/\"\n}\n",
            "\u{feff}{\r\n\t\"a\" : [1,\r\n 2],\r\n\r\n\t\"a\": 2\r\n}",
            "{\n  \"a\": {}\n  , \"b\": 1\n}\n\n",
        ] {
            let edited = set(text, &["runtimes", "rdma"], "x".into()).unwrap();
            let json = edited.trim_start_matches('\u{feff}');
            let value: serde_json::Value = serde_json::from_str(json).unwrap();
            assert_eq!(value["runtimes"]["rdma"], "x");
            assert_eq!(remove(&edited, &["runtimes"]).unwrap(), text);
        }
    }

    #[test]
    fn of_two_members_with_one_name_the_last_is_changed() {
        let edited = set(r#"{"a": 1, "a": 2}"#, &["a"], "x".into());
        assert_eq!(edited.unwrap(), r#"{"a": 1, "a": "x"}"#);
    }
}
