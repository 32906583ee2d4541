//! Lays out the report for a person.

use console::style;
use hsa_core::machine::Limit;
use hsa_core::report::Size;

use super::report::{
    ArgumentReport, Details, KernelReport, ObjectReport, Skipped, Summary, Undefined,
};
use crate::table::{self, Column};
use crate::terminal::{count, escape};

pub const TOO_LONG: &str = "There are too many kernels to describe. Choose some with --target or --kernel, or add --all.\n\n";

pub fn object(object: &ObjectReport) -> String {
    let ObjectReport { offset, target, version, size_bytes } = object;
    let heading = format!("{target}: code object v{version}, {}", Size(*size_bytes));
    format!("{}, at byte {offset:#x}\n", style(heading).bold())
}

pub fn undefined(undefined: &Undefined) -> String {
    let weak = if undefined.weak { " (weak, so it may stay undefined)" } else { "" };
    format!("  undefined symbol: {}{weak}\n", escape(undefined.symbol))
}

pub fn kernel(kernel: &KernelReport) -> String {
    let mut text = format!("\n  {}\n", style(escape(&kernel.name)).cyan());
    for (label, value) in fields(kernel) {
        text += &format!("    {label:<12}{}\n", escape(&value));
    }
    text
}

pub fn function(name: &str, listing: &str) -> String {
    format!("\n  {}, a function\n\n{listing}", style(escape(name)).cyan())
}

fn fields(kernel: &KernelReport) -> Vec<(&'static str, String)> {
    let mut fields = Vec::new();
    if kernel.symbol != kernel.name {
        fields.push(("symbol", kernel.symbol.clone()));
    }
    let stack = if kernel.dynamic_stack { ", plus a dynamic stack" } else { "" };
    let memory = [
        ("LDS", format!("{} bytes", kernel.lds_bytes)),
        ("scratch", format!("{} bytes per work-item{stack}", kernel.scratch_bytes)),
        ("wave size", kernel.wave_size.to_string()),
    ];
    let Some(details) = &kernel.details else {
        fields.extend(memory);
        let reason = kernel.metadata_error.as_deref().unwrap_or("none");
        fields.push(("metadata", format!("{reason}, so its arguments and registers are unknown")));
        return fields;
    };
    fields.extend(arguments(details));
    let Details { vgprs, agprs, sgprs, vgpr_spills, sgpr_spills, .. } = *details;
    let agprs = if agprs == 0 { String::new() } else { format!(" ({agprs} AGPRs)") };
    fields.push(("registers", format!("{vgprs} VGPRs{agprs}, {sgprs} SGPRs")));
    fields.push(match (vgpr_spills, sgpr_spills) {
        (0, 0) => ("spills", "none".into()),
        _ => ("spills", format!("{vgpr_spills} VGPRs, {sgpr_spills} SGPRs")),
    });
    fields.extend(memory);
    fields.push(match details.required_group_size {
        Some([x, y, z]) => ("work-group", format!("exactly {x} x {y} x {z}")),
        None => ("work-group", format!("at most {}", details.max_group_size)),
    });
    fields.push(("host calls", if details.host_calls { "yes" } else { "no" }.into()));
    fields.push(("occupancy", occupancy(details)));
    fields
}

fn arguments(details: &Details) -> impl Iterator<Item = (&'static str, String)> {
    let (hidden, explicit): (Vec<_>, Vec<_>) =
        details.arguments.iter().partition(|argument| argument.kind.is_hidden());
    let (bytes, shown, hidden) = (details.argument_bytes, explicit.len(), hidden.len());
    let line = |argument: &ArgumentReport| {
        let ArgumentReport { offset, size_bytes, kind, name, type_name, read_only } = argument;
        let mut line = format!("at {offset:>3}: {size_bytes:>2}-byte {kind}");
        line += if *read_only { ", read-only" } else { "" };
        let declared: Vec<&str> = type_name.iter().chain(name).map(String::as_str).collect();
        ("", if declared.is_empty() { line } else { format!("{line} ({})", declared.join(" ")) })
    };
    let totals = ("arguments", format!("{shown}, and {hidden} hidden, in {bytes} bytes"));
    [totals].into_iter().chain(explicit.into_iter().map(line))
}

fn occupancy(Details { occupancy, .. }: &Details) -> String {
    let limits = occupancy.limited_by.iter().map(|limit| match limit {
        Limit::Vgprs => "VGPRs",
        Limit::Sgprs => "SGPRs",
        Limit::Lds => "LDS",
        Limit::WorkGroupSize => "the work-group size",
    });
    let (waves, most) = (occupancy.waves_per_simd, occupancy.max_waves_per_simd);
    match limits.collect::<Vec<_>>().join(" and ").as_str() {
        "" => format!("{waves} of {most} waves per SIMD"),
        limits => format!("{waves} of {most} waves per SIMD, limited by {limits}"),
    }
}

pub fn summary(summary: &Summary, width: usize) -> String {
    let targets = || summary.targets.iter();
    let shown = |kernels: Option<usize>| kernels.map_or("-".into(), |it| it.to_string());
    let columns = [
        Column::left("Target", targets().map(|it| it.target.to_string())),
        Column::right("Code objects", targets().map(|it| it.objects.to_string())),
        Column::right("Kernels", targets().map(|it| shown(it.kernels))),
    ];
    let mut text = table::render(&columns, width) + "\n";
    for Skipped { reason, objects } in &summary.skipped {
        text += &format!("Skipped {}: {}.\n", count(*objects, "piece"), escape(reason));
    }
    match &summary.extracted[..] {
        [] => {}
        [only] => text += &format!("Wrote {}.\n", escape(only)),
        [first, rest @ ..] => {
            text += &format!("Wrote {} and {} more.\n", escape(first), rest.len())
        }
    }
    if !summary.errors.is_empty() {
        text += &format!(
            "{} cannot be read:\n",
            count(summary.errors.len() + summary.unlisted_errors, "piece")
        );
    }
    for unreadable in &summary.errors {
        text += &format!("  at byte {:#x}: {}\n", unreadable.offset, escape(&unreadable.error));
    }
    if summary.unlisted_errors > 0 {
        text += &format!("  and {} more\n", summary.unlisted_errors);
    }
    for verdict in &summary.verdicts {
        let place = match verdict.gpu {
            Some(index) => format!("GPU {index} ({})", verdict.target),
            None => verdict.target.clone(),
        };
        text += &match &verdict.reason {
            None => format!("{} on {place}.\n", style("Loads").green()),
            Some(why) => format!("{} on {place}: {}.\n", style("Does not load").red(), escape(why)),
        };
    }
    if let Some(why) = &summary.no_verdict {
        text += &format!("This machine has no GPU to load it on: {why}.\n");
        text += "To ask about another, add --target.\n";
    }
    text
}
