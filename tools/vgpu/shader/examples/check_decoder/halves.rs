//! Compares instructions on halves of registers, which LLVM writes as `v1.l` and `v1.h`.
//!
//! We write a high half as the encoding has it: `v129` in the short formats, and a bit of `op_sel` in the long.

/// Whether the texts have the same operands, halves and modifiers.
pub fn agree(ours: &str, theirs: &str) -> bool {
    let is_short = !ours.split(' ').next().is_some_and(|name| name.contains("_e64"));
    let (our_words, mut their_words) = (words(ours), words(theirs));
    // The destination is the first operand, and has the last bit.
    let mut is_high = op_sel(ours);
    is_high.rotate_right(usize::from(ours.contains(" op_sel:")));
    for (index, word) in their_words.iter_mut().enumerate() {
        if let Some((register, rest)) = word.split_once(".h") {
            let Some((sign, Ok(number))) =
                register.rsplit_once('v').map(|(sign, number)| (sign, number.parse::<u32>()))
            else {
                return false;
            };
            if ours.contains(".h") {
                continue;
            }
            *word = format!("{sign}v{}{rest}", number + if is_short { 128 } else { 0 });
            if !is_short && !is_high.get_mut(index).is_some_and(std::mem::take) {
                return false;
            }
        }
    }
    our_words == their_words && !is_high.contains(&true)
}

/// The operands and modifiers, but for `op_sel`. A low half is written as its register.
fn words(text: &str) -> Vec<String> {
    let wanted = text.split(' ').skip(1).filter(|word| !word.starts_with("op_sel:"));
    wanted.map(|word| word.replace(".l", "")).collect()
}

fn op_sel(text: &str) -> Vec<bool> {
    let list = text.split(' ').find_map(|word| word.strip_prefix("op_sel:")).unwrap_or_default();
    list.chars().filter(char::is_ascii_digit).map(|bit| bit == '1').collect()
}
