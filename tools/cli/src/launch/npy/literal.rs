//! Reads the Python literal that is the header of a `.npy` file.

/// Records within records take two levels each.
const DEEPEST: usize = 32;

#[derive(Debug)]
pub enum Literal<'a> {
    /// What stands between quotes, with any escapes as they are.
    Text(&'a [u8]),
    /// A number, `True` or `False`.
    Word(&'a [u8]),
    /// A tuple, a list, or a dictionary's keys and values in turn.
    Items(Vec<Literal<'a>>),
}

impl<'a> Literal<'a> {
    pub fn parse(mut text: &'a [u8]) -> Option<Self> {
        Self::read(&mut text, 0).filter(|_| text.trim_ascii().is_empty())
    }

    fn read(rest: &mut &'a [u8], depth: usize) -> Option<Self> {
        *rest = rest.trim_ascii_start();
        let word = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        if word > 0 {
            return rest.split_off(..word).map(Self::Word);
        }
        let close = match *rest.split_off_first()? {
            quote @ (b'\'' | b'"') => {
                let mut length = 0;
                while *rest.get(length)? != quote {
                    length += if rest[length] == b'\\' { 2 } else { 1 };
                }
                return Some(Self::Text(&rest.split_off(..=length)?[..length]));
            }
            _ if depth == DEEPEST => return None,
            b'(' => b')',
            b'[' => b']',
            b'{' => b'}',
            _ => return None,
        };
        let mut items = Vec::new();
        loop {
            *rest = rest.trim_ascii_start();
            match *rest.first()? {
                b',' | b':' => *rest = &rest[1..],
                next if next == close => return rest.split_off_first().map(|_| Self::Items(items)),
                _ => items.push(Self::read(rest, depth + 1)?),
            }
        }
    }

    /// The value of a dictionary's key.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Items(items) = self else { return None };
        let is_key = |name: &Self| matches!(name, Self::Text(name) if *name == key.as_bytes());
        items.as_chunks().0.iter().find(|[name, _]| is_key(name)).map(|[_, value]| value)
    }

    /// A tuple of sizes. Python 2 ends them in `L`.
    pub fn shape(&self) -> Option<Vec<usize>> {
        let Self::Items(items) = self else { return None };
        let size = |item: &Self| match item {
            Self::Word(word) => str::from_utf8(word).ok()?.trim_end_matches('L').parse().ok(),
            _ => None,
        };
        items.iter().map(size).collect()
    }
}
