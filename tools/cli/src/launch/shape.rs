//! The flags that give a launch its grid, its groups and their memory.

use anyhow::{Result, bail, ensure};
use clap::error::ErrorKind;
use hsa::{Extent, Launch};
use hsa_loader::{KernelMetadata, ValueKind};

use super::numbers::{self, Sizes};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("extent").args(["grid", "groups"]).required(true)))]
pub struct Shape {
    /// The number of work-items.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    grid: Option<Sizes<u32>>,

    /// The number of work-groups, as in HIP's <<<groups, group>>>.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    groups: Option<Sizes<u32>>,

    /// The number of work-items in a work-group.
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = dimensions)]
    group: Sizes<u32>,

    /// LDS for each work-group, beyond the kernel's own.
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = numbers::bytes::<u32>)]
    lds: u32,

    /// The call stack of each work-item, for a kernel that needs one [default: 16384].
    #[arg(long, value_name = "BYTES", value_parser = numbers::bytes::<u32>)]
    stack: Option<u32>,
}

fn dimensions(text: &str) -> Result<Sizes<u32>, String> {
    match numbers::sizes(text)? {
        Sizes { sizes, .. } if sizes.len() > 3 => Err("there are at most three dimensions".into()),
        sizes => Ok(sizes),
    }
}

fn extent(given: &Sizes<u32>) -> Extent {
    match given.sizes[..] {
        [x] => x.into(),
        [x, y] => [x, y].into(),
        _ => padded(given).into(),
    }
}

fn padded(given: &Sizes<u32>) -> [u32; 3] {
    [0, 1, 2].map(|axis| given.sizes.get(axis).copied().unwrap_or(1))
}

impl Shape {
    /// `256,256` has two dimensions if the other flag has as many, and might be one number if not.
    pub fn launch(&self) -> Result<Launch, clap::Error> {
        let whole = self.grid.as_ref().or(self.groups.as_ref()).expect("clap requires one");
        for (one, other) in [(whole, &self.group), (&self.group, whole)] {
            if let Some(ambiguity) = &one.ambiguity
                && other.sizes.len() < one.sizes.len()
            {
                return Err(clap::Error::raw(ErrorKind::ValueValidation, format!("{ambiguity}\n")));
            }
        }
        let (whole, group) = (extent(whole), extent(&self.group));
        let launch = match self.grid {
            Some(_) => Launch::new(whole, group),
            None => Launch::groups(whole, group),
        };
        Ok(self.stack.map_or(launch, |bytes| launch.stack(bytes)).lds(self.lds))
    }

    /// The dispatch would do nothing, and the outputs would pass for results.
    pub fn check_not_empty(&self) -> Result<()> {
        let mut sizes = self.grid.iter().chain(&self.groups).flat_map(|given| &given.sizes);
        ensure!(sizes.all(|&size| size != 0), "the grid has a size of 0, so nothing would run");
        Ok(())
    }

    /// The dispatch would refuse a partial group too, but with the cure for a Rust program.
    pub fn check_whole_groups(&self, kernel: &KernelMetadata) -> Result<()> {
        let counts_groups =
            kernel.arguments.iter().any(|it| it.kind == ValueKind::HiddenBlockCountX);
        let Some(given) = &self.grid else { return Ok(()) };
        let (grid, group) = (padded(given), padded(&self.group));
        let is_partial = !group.contains(&0) && (0..3).any(|axis| grid[axis] % group[axis] != 0);
        if kernel.uniform_workgroup_size && counts_groups && is_partial {
            let axes = 0..given.sizes.len().max(self.group.sizes.len());
            let counts: Vec<_> =
                axes.map(|axis| grid[axis].div_ceil(group[axis]).to_string()).collect();
            bail!(
                "the kernel was compiled for whole groups, and --group does not divide --grid; \
                 give --groups {} instead of --grid, and have the kernel check its bounds",
                counts.join("x")
            );
        }
        Ok(())
    }
}
