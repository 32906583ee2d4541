//! Applies `ROCR_VISIBLE_DEVICES`.

/// A list of GPU numbers and starts of UUIDs.
#[derive(Clone, Debug)]
pub struct Visibility(Vec<String>);

impl Visibility {
    pub fn parse(text: &str) -> Self {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Self(entries.map(str::to_owned).collect())
    }

    /// The chosen places in `uuids`, in the list's order. As in ROCr, the first entry that names no
    /// further GPU ends the list. It is returned too, unless it is the customary `-1`.
    pub fn choose(&self, uuids: &[Option<String>]) -> (Vec<usize>, Option<&str>) {
        let mut chosen = Vec::new();
        for entry in &self.0 {
            match find(entry, uuids).filter(|place| !chosen.contains(place)) {
                Some(place) => chosen.push(place),
                None => return (chosen, (entry != "-1").then_some(entry)),
            }
        }
        (chosen, None)
    }
}

fn find(entry: &str, uuids: &[Option<String>]) -> Option<usize> {
    if let Ok(number) = entry.parse() {
        return (number < uuids.len()).then_some(number);
    }
    let matches = |&place: &usize| {
        let start = uuids[place].as_ref().and_then(|uuid| uuid.get(..entry.len()));
        entry.len() > "GPU-".len() && start.is_some_and(|start| start.eq_ignore_ascii_case(entry))
    };
    let mut found = (0..uuids.len()).filter(matches);
    found.next().filter(|_| found.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_orders_gpus_and_ends_at_a_bad_entry() {
        let uuids = [Some("GPU-ab01".to_owned()), None, Some("GPU-ab02".to_owned())];
        for (text, chosen, bad) in [
            ("", &[][..], None),
            (" 2,,0, ", &[2, 0], None),
            ("gpu-AB02,1", &[2, 1], None),
            ("1,-1,0", &[1], None),
            ("1,GPU-ab,0", &[1], Some("GPU-ab")),
            ("0,0,1", &[0], Some("0")),
            ("3,0", &[], Some("3")),
        ] {
            assert_eq!(Visibility::parse(text).choose(&uuids), (chosen.to_vec(), bad), "{text}");
        }
    }
}
