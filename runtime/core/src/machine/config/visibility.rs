//! Applies `ROCR_VISIBLE_DEVICES`.

/// A list of GPU numbers and starts of UUIDs.
#[derive(Clone, Debug)]
pub struct Visibility(Vec<String>);

/// The entry at which a list was cut short.
#[derive(Debug)]
pub struct BadEntry<'a> {
    entry: &'a str,
    /// The places of the GPUs that it fits.
    fits: Vec<usize>,
    gpus: usize,
}

impl BadEntry<'_> {
    pub fn is_ambiguous(&self) -> bool {
        self.fits.len() > 1
    }

    /// What is wrong with the entry, as a clause about it.
    pub fn problem(&self) -> String {
        if !self.is_ambiguous() {
            return format!("{:?}, which names no further GPU of the {}", self.entry, self.gpus);
        }
        let places = self.fits.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        format!(
            "{:?}, which is ambiguous: it fits the GPUs {places}. The partitions of a card share \
             its UUID, so name those by number",
            self.entry
        )
    }

    pub fn complaint(&self, variable: &str) -> String {
        format!("{variable} is cut short at {}", self.problem())
    }
}

impl Visibility {
    pub fn parse(text: &str) -> Self {
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Self(entries.map(str::to_owned).collect())
    }

    /// The chosen places in `uuids`, in the list's order. As in ROCr, the first entry that names no
    /// further GPU ends the list. It is returned too, unless it is the customary `-1`.
    pub fn choose(&self, uuids: &[Option<String>]) -> (Vec<usize>, Option<BadEntry<'_>>) {
        let mut chosen = Vec::new();
        for entry in &self.0 {
            let fits = find(entry, uuids);
            match fits[..] {
                [place] if !chosen.contains(&place) => chosen.push(place),
                _ if entry == "-1" => break,
                _ => return (chosen, Some(BadEntry { entry, fits, gpus: uuids.len() })),
            }
        }
        (chosen, None)
    }
}

fn find(entry: &str, uuids: &[Option<String>]) -> Vec<usize> {
    let fits = |&place: &usize| {
        let start = uuids[place].as_ref().and_then(|uuid| uuid.get(..entry.len()));
        entry.parse() == Ok(place)
            || entry.len() > "GPU-".len() && start.is_some_and(|it| it.eq_ignore_ascii_case(entry))
    };
    (0..uuids.len()).filter(fits).collect()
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
            let visibility = Visibility::parse(text);
            let (found, refused) = visibility.choose(&uuids);
            assert_eq!(refused.as_ref().is_some_and(BadEntry::is_ambiguous), bad == Some("GPU-ab"));
            assert_eq!((&found[..], refused.map(|it| it.entry)), (chosen, bad), "{text}");
        }
    }
}
