//! Changing a TOML file, and keeping its comments and order.

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike, Value};

pub(crate) fn item_at<'a>(document: &'a DocumentMut, keys: &[&str]) -> Option<&'a Item> {
    keys.iter()
        .try_fold(document.as_item(), |item, key| item.get(key))
}

/// Makes what is missing of the tables that `keys` name.
pub(crate) fn table_at<'a>(
    document: &'a mut DocumentMut,
    keys: &[&str],
) -> Result<&'a mut dyn TableLike> {
    let mut item = document.as_item_mut();
    for key in keys {
        let new = if item.is_inline_table() {
            Item::Value(InlineTable::new().into())
        } else {
            let mut table = Table::new();
            table.set_implicit(true);
            Item::Table(table)
        };
        let table = item
            .as_table_like_mut()
            .context("a key that must be a table is none")?;
        item = table.entry(key).or_insert(new);
    }
    item.as_table_like_mut()
        .context("a key that must be a table is none")
}

/// A value that is replaced keeps its place and its comment.
pub(crate) fn set(table: &mut dyn TableLike, key: &str, text: &str) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(value) => {
            let decor = value.decor().clone();
            *value = Value::from(text);
            *value.decor_mut() = decor;
        }
        None => {
            table.insert(key, toml_edit::value(text));
        }
    }
}

/// toml_edit ends every line with a line feed alone.
pub(crate) fn text_like(original: &str, document: &DocumentMut) -> String {
    let text = document.to_string();
    if original.contains("\r\n") {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text
    }
}
