//! Laying JSON out without parsing it, which would round numbers and reorder keys.

const MAX_DEPTH: usize = 20;

/// Text that is not JSON stays as it is.
pub fn indent(json: &str) -> String {
    if serde_json::from_str::<&serde_json::value::RawValue>(json).is_err() {
        return json.to_owned();
    }
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_DEPTH)));
    let (mut laid_out, mut depth, mut chars) = (String::new(), 0, json.chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                laid_out.push(c);
                while let Some(c) = chars.next() {
                    laid_out.push(c);
                    match c {
                        '\\' => laid_out.extend(chars.next()),
                        '"' => break,
                        _ => {}
                    }
                }
            }
            '{' | '[' | ',' => {
                depth += usize::from(c != ',');
                laid_out += &format!("{c}{}", new_line(depth));
            }
            '}' | ']' => {
                depth -= 1;
                laid_out.truncate(laid_out.trim_end().len());
                if !laid_out.ends_with(['{', '[']) {
                    laid_out += &new_line(depth);
                }
                laid_out.push(c);
            }
            ':' => laid_out += ": ",
            _ if c.is_whitespace() => {}
            _ => laid_out.push(c),
        }
    }
    laid_out
}
