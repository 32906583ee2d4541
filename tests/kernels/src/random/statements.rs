//! Random statements. Loops are bounded, and no two work-items race for the same memory.

use super::expressions::{Array, Scope, Variable, convert};
use super::types::{Type, pick};

/// The length of `Row::traces` in `random/prelude.h`.
pub const TRACES: usize = 60;

/// Statements leave this many traces for the values that a kernel ends with.
const FINAL_TRACES: usize = 20;

const MAX_NESTING: usize = 3;

/// A function that takes the inputs, a `Cells *` and a recursion depth, and then `parameters`.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Type>,
    pub result: Type,
}

/// The text of one function as it grows.
pub struct Body {
    pub scope: Scope,
    pub text: String,
    pub functions: Vec<Function>,
    /// What each trace records.
    pub traces: Vec<String>,
    /// The type that it returns. A kernel has none.
    pub result: Option<Type>,
    nesting: usize,
    in_loop: bool,
}

impl Body {
    pub fn new(scope: Scope, functions: Vec<Function>, result: Option<Type>) -> Self {
        Self {
            scope,
            text: String::new(),
            functions,
            traces: Vec::new(),
            result,
            nesting: 0,
            in_loop: false,
        }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([&"    ".repeat(self.nesting + 1), line.as_ref(), "\n"]);
    }

    /// Records `value` in the kernel's results.
    pub fn trace(&mut self, ty: Type, value: &str, description: String) {
        self.line(format!("TRACE({}, {});", self.traces.len(), ty.bits_of(value)));
        self.traces.push(description);
    }

    pub fn statements(&mut self, count: u32) {
        for _ in 0..count {
            self.scope.uniform = self.scope.rng.u8(..5) == 0;
            let (can_nest, in_kernel) = (self.nesting < MAX_NESTING, self.result.is_none());
            match self.scope.rng.u8(..32) {
                0..=2 if can_nest => self.branch(),
                3 | 4 if can_nest => self.repeat(),
                5 if can_nest => self.switch(),
                6 | 7 if self.nesting > 0 => self.leave(),
                8..=11 => {
                    let (ty, place) = self.scope.memory(1, true);
                    let value = self.scope.value(ty, 2);
                    self.line(format!("{place} = {value};"));
                }
                12 | 13 if !self.functions.is_empty() => {
                    let function = pick(&mut self.scope.rng, &self.functions);
                    let depth = self.scope.index(3, 0);
                    self.call(&function, &depth);
                }
                14 if in_kernel => self.atomic(),
                15 if in_kernel => self.redirect(),
                _ => {
                    let variable = self.assignable();
                    self.scope.uniform = variable.uniform;
                    let value = self.scope.value(variable.ty, 3);
                    self.assign(&variable, &value);
                }
            }
        }
        self.scope.uniform = false;
    }

    fn assignable(&mut self) -> Variable {
        let variables: Vec<_> = self.scope.variables.iter().filter(|v| v.assignable).collect();
        pick(&mut self.scope.rng, &variables).clone()
    }

    fn assign(&mut self, variable: &Variable, value: &str) {
        let statement = format!("{} = {value};", variable.name);
        self.line(&statement);
        // A trace is a store, which would keep the compiler from flattening every branch.
        let wanted = self.nesting == 0 || self.scope.rng.u8(..3) > 0;
        if wanted && self.result.is_none() && self.traces.len() < TRACES - FINAL_TRACES {
            self.trace(variable.ty, &variable.name, statement);
        }
    }

    pub fn call(&mut self, function: &Function, depth: &str) {
        let arguments: Vec<_> =
            function.parameters.iter().map(|&ty| self.scope.value(ty, 1)).collect();
        let call = format!("{}(in, any, {depth}, {})", function.name, arguments.join(", "));
        let variable = self.assignable();
        self.assign(&variable, &convert(function.result, variable.ty, &call));
    }

    pub fn block(&mut self, opening: String, contents: impl FnOnce(&mut Self)) {
        self.line(opening + " {");
        self.nesting += 1;
        contents(self);
        self.nesting -= 1;
        self.line("}");
    }

    fn few_statements(&mut self) {
        let count = self.scope.rng.u32(1..4);
        self.statements(count);
    }

    fn branch(&mut self) {
        let condition = self.scope.condition(1);
        self.block(format!("if ({condition})"), Self::few_statements);
        if self.scope.rng.bool() {
            self.block("else".into(), Self::few_statements);
        }
    }

    fn repeat(&mut self) {
        let (i, end) = (format!("i{}", self.nesting), self.scope.index(7, 1));
        let opening = format!("for (u32 {i} = 0, end = {end}; {i} < end; {i}++)");
        let uniform = self.scope.uniform;
        self.scope.variables.push(Variable { name: i, ty: Type::U32, uniform, assignable: false });
        let outer = std::mem::replace(&mut self.in_loop, true);
        self.block(opening, Self::few_statements);
        self.in_loop = outer;
        self.scope.variables.pop();
    }

    fn switch(&mut self) {
        let selector = self.scope.index(5, 1);
        self.block(format!("switch ({selector})"), |body| {
            for label in ["case 0:", "case 1: case 4:", "default:"] {
                body.line(label);
                body.statements(1);
                if body.scope.rng.u8(..4) > 0 {
                    body.line("break;");
                }
            }
        });
    }

    /// A kernel never returns early, because it has barriers and results still to come.
    fn leave(&mut self) {
        let jump = match self.result {
            _ if self.in_loop => pick(&mut self.scope.rng, &["break", "continue"]).into(),
            Some(result) => format!("return {}", self.scope.value(result, 1)),
            None => return self.redirect(),
        };
        let condition = self.scope.condition(1);
        self.line(format!("if ({condition}) {jump};"));
    }

    fn atomic(&mut self) {
        let rng = &mut self.scope.rng;
        let totals = pick(rng, &["out->totals", "group_totals"]);
        let (field, cell) = (pick(rng, &["u32", "i32", "u64"]), rng.u32(..6));
        let operation = ["add", "sub", "or", "xor", "min", "max"][cell as usize];
        let value = self.scope.value(Type::U64, 2);
        self.line(format!("__atomic_fetch_{operation}(&{totals}.{field}[{cell}], ({field}){value}, __ATOMIC_RELAXED);"));
    }

    /// Points `any` at private, LDS or global memory, or copies a whole `Cells`.
    fn redirect(&mut self) {
        let [a, b] = [(); 2].map(|()| pick(&mut self.scope.rng, &self.scope.cells));
        let condition = self.scope.condition(0);
        match self.scope.rng.u8(..3) {
            0 => self.line(format!("{a} = {b};")),
            _ => self.line(format!("any = {condition} ? (Cells *)&{a} : (Cells *)&{b};")),
        }
    }

    /// Each work-item rewrites one element of an LDS array that all may read between barriers.
    pub fn exchange(&mut self, Array { name, ty, length, .. }: &Array) {
        let (value, rotation) = (self.scope.value(*ty, 2), self.scope.rng.u32(..*length));
        self.block(String::new(), |body| {
            body.line(format!("{ty} value = {value};"));
            body.line("group_barrier();");
            body.line(format!("{name}[(item + {rotation}) % {length}] = value;"));
            body.line("group_barrier();");
        });
    }
}
