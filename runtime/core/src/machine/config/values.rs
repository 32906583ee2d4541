//! Reads the value of a variable.

/// A value, or what was expected in its place.
pub type Parsed<T> = Result<T, &'static str>;

pub fn complaint(name: &str, value: &str, expected: &str) -> String {
    format!("{name}={value:?} is ignored: expected {expected}")
}

/// Reads a variable that is on or off.
pub fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err("0 or 1"),
    }
}
