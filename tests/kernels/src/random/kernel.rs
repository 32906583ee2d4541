//! One random kernel, with its helper functions and its inputs.

use fastrand::Rng;
use zerocopy::IntoBytes;

use super::expressions::{Array, Scope, Variable};
use super::statements::{Body, Function, TRACES};
use super::types::{Type, pick};
use crate::numbers::{float16, float32, float64, integer};

pub const GROUPS: usize = 2;

/// The sizes of `Totals`, `Cells` and `Row` in `random/prelude.h`, in 64-bit words.
const TOTALS_WORDS: usize = 16;
const CELLS_WORDS: usize = 4;
const ROW_WORDS: usize = CELLS_WORDS + TRACES;

pub struct Kernel {
    pub name: String,
    pub source: String,
    pub group_size: usize,
    /// The bytes of its `Inputs`.
    pub inputs: Vec<u8>,
    /// Its two by-value arguments.
    pub scalars: (u32, u64),
    traces: Vec<String>,
}

impl Kernel {
    /// The kernel with this number in the sequence of `seed`.
    pub fn generate(seed: u64, number: usize) -> Self {
        let mut rng =
            Rng::with_seed(Rng::with_seed(seed).u64(..) ^ Rng::with_seed(!(number as u64)).u64(..));
        let name = format!("kernel_{number}");
        let (mut source, mut functions) = (String::new(), Vec::new());
        for index in 0..rng.u32(..3) {
            let (function, text) = function(&mut rng, format!("{name}_helper_{index}"), &functions);
            source += &text;
            functions.push(function);
        }
        let group_size = pick(&mut rng, &[32, 50, 64, 96, 128]);
        let Body { text, traces, .. } = kernel_body(&mut rng, functions, group_size);
        source += &format!(
            "KERNEL {name}(const Inputs *restrict in, Outputs *out, u32 small, u64 large) {{\n{text}}}\n\n"
        );
        let inputs = [
            [(); 256].map(|()| integer(&mut rng)).as_bytes(),
            [(); 256].map(|()| float64(&mut rng)).as_bytes(),
            [(); 256].map(|()| float32(&mut rng)).as_bytes(),
            [(); 256].map(|()| float16(&mut rng).to_bits()).as_bytes(),
            0u64.as_bytes(),
        ]
        .concat();
        let scalars = (integer(&mut rng) as u32, integer(&mut rng));
        Self { name, source, group_size: group_size as usize, inputs, scalars, traces }
    }

    /// The size of its `Outputs`, in 64-bit words.
    pub fn output_words(&self) -> usize {
        TOTALS_WORDS + GROUPS * self.group_size * ROW_WORDS
    }

    /// Describes the earliest statement whose results differ, as later ones often follow from it.
    pub fn difference(&self, gpu: &[u64], host: &[u64]) -> Option<String> {
        let place = |word: usize| match word.checked_sub(TOTALS_WORDS) {
            None => (TRACES + 1, 0),
            Some(word) => {
                ((word % ROW_WORDS).checked_sub(CELLS_WORDS).unwrap_or(TRACES), word / ROW_WORDS)
            }
        };
        let word = (0..host.len()).filter(|&w| gpu[w] != host[w]).min_by_key(|&w| place(w))?;
        let what = match place(word) {
            (trace, item) if trace < self.traces.len() => {
                format!("work-item {item}, TRACE({trace}) after `{}`", self.traces[trace])
            }
            _ => format!("word {word} of the outputs"),
        };
        Some(format!("{:#x} on the GPU, {:#x} on the host, in {what}", gpu[word], host[word]))
    }
}

fn variable(name: impl Into<String>, ty: Type, uniform: bool, assignable: bool) -> Variable {
    Variable { name: name.into(), ty, uniform, assignable }
}

fn scope(rng: &mut Rng, variables: Vec<Variable>, cells: Vec<&'static str>) -> Scope {
    Scope { rng: rng.fork(), variables, arrays: Vec::new(), cells, uniform: false }
}

fn function(rng: &mut Rng, name: String, earlier: &[Function]) -> (Function, String) {
    let parameters: Vec<_> = (0..rng.u32(2..6)).map(|_| Type::any(rng)).collect();
    let variables: Vec<_> =
        (0..).zip(&parameters).map(|(i, &ty)| variable(format!("p{i}"), ty, false, true)).collect();
    let list: Vec<_> = variables.iter().map(|v| format!("{} {}", v.ty, v.name)).collect();
    let function = Function { name, parameters, result: Type::any(rng) };
    let Function { name, result, .. } = &function;

    let mut body =
        Body::new(scope(rng, variables, vec!["(*any)"]), earlier.to_vec(), Some(*result));
    body.statements(rng.u32(1..4));
    if rng.u8(..5) == 0 {
        body.block("if (depth > 0)".into(), |body| body.call(&function, "depth - 1"));
    }
    let value = body.scope.value(*result, 3);
    body.line(format!("return {value};"));
    let text = format!(
        "{} {result} {name}(const Inputs *in, Cells *any, u32 depth, {}) {{\n{}}}\n\n",
        pick(rng, &["CALLED", "CALLED", "static"]),
        list.join(", "),
        body.text,
    );
    (function, text)
}

fn kernel_body(rng: &mut Rng, functions: Vec<Function>, group_size: u32) -> Body {
    let given = vec![
        variable("small", Type::U32, true, false),
        variable("large", Type::U64, true, true),
        variable("group", Type::U32, true, false),
        variable("id", Type::U32, false, false),
    ];
    let cells = vec!["private_cells", "lds_cells[item]", "row->cells", "(*any)"];
    let mut body = Body::new(scope(rng, given, cells), functions, None);
    let shared = declare(&mut body, rng, group_size);
    for _ in 0..rng.u32(1..4) {
        body.statements(rng.u32(3..7));
        body.exchange(&shared);
    }
    body.statements(2);
    trace_final_state(&mut body);
    body
}

/// Declares and initialises the variables and memory. Returns the LDS array that the group shares.
fn declare(body: &mut Body, rng: &mut Rng, group_size: u32) -> Array {
    body.line("u32 item = local_id(x), group = group_id(x), id = global_id(x);");
    body.line("Row *row = &out->rows[id];");
    body.line(format!("SHARED Cells lds_cells[{group_size}];"));
    body.line("SHARED Totals group_totals;");
    body.line("Cells private_cells, *any = &row->cells;");
    for (offset, cells) in ["private_cells", "lds_cells[item]", "row->cells"].iter().enumerate() {
        body.line(format!(
            "for (u32 i = 0; i < 4; i++) {cells}.u64[i] = in->words[(id * 5 + i + {offset}) % 256];"
        ));
    }
    body.line("if (item < 8) group_totals.u32[item] = group_totals.i32[item] = group_totals.u64[item] = 1000;");

    let mut input = |ty: Type, index: &str| {
        let field = if ty.is_float() { ty.to_string() } else { "words".into() };
        format!("in->{field}[({index} + {}) % 256]", rng.u8(..))
    };
    for index in 0..10 {
        let (ty, uniform) = (Type::any(&mut body.scope.rng), index < 3);
        body.line(format!("{ty} v{index} = {};", input(ty, if uniform { "group" } else { "id" })));
        body.scope.variables.push(variable(format!("v{index}"), ty, uniform, true));
    }

    let length = pick(&mut body.scope.rng, &[3, 4, 8, 13, 32, 70]);
    let mut array = |name: &str, length, assignable| {
        let ty = Type::any(&mut body.scope.rng);
        body.scope.arrays.push(Array { name: name.into(), ty, length, assignable });
        ty
    };
    let (private, constant) = (array("array", length, true), array("table", 5, false));
    let shared = Array {
        name: "shared".into(),
        ty: array("shared", group_size, false),
        length: group_size,
        assignable: false,
    };
    body.line(format!("{private} array[{length}];"));
    body.line(format!(
        "for (u32 i = 0; i < {length}; i++) array[i] = {};",
        input(private, "id + i")
    ));
    let entries = [(); 5].map(|()| body.scope.constant(constant)).join(", ");
    body.line(format!("static const {constant} table[5] = {{{entries}}};"));
    body.line(format!("SHARED {} shared[{group_size}];", shared.ty));
    body.line(format!("shared[item] = {};", input(shared.ty, "id")));
    body.line("group_barrier();");
    shared
}

fn trace_final_state(body: &mut Body) {
    for Variable { name, ty, assignable, .. } in body.scope.variables.clone() {
        if assignable {
            body.trace(ty, &name, format!("the last value of {name}"));
        }
    }
    let arrays = body.scope.arrays.iter().filter(|array| array.assignable);
    let mut memory: Vec<_> = arrays.map(|a| (a.name.clone(), a.ty, a.length)).collect();
    memory.extend(["private_cells", "lds_cells[item]"].map(|c| (format!("{c}.u64"), Type::U64, 4)));
    memory.extend(["u32", "i32", "u64"].map(|f| (format!("group_totals.{f}"), Type::U64, 6)));
    body.line("group_barrier();");
    for (name, ty, length) in memory {
        body.block(format!("for (u32 i = 0; i < {length}; i++)"), |body| {
            body.trace(ty, &format!("{name}[i]"), format!("the last contents of {name}"));
        });
    }
}
