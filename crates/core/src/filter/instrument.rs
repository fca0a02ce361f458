//! Rewrites a filter so that the library calls a hook wherever it reads, copies or loops. The hooks
//! count the work before it is done, and know which fields an error is about.

use std::{mem, ops::Range};

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators::*},
};

use super::{cost, path::Path};

/// The function that runs a hook. Its first argument is the hook's index.
pub(super) const HOOK: &str = "@hook";

pub(super) enum Hook {
    /// Follows a path from its argument, and pays for the use of what is there.
    Operand(Path, Use),
    /// Evaluates a call. If that fails, the error names the fields of this range of hooks.
    Operation(IdedExpr, Range<usize>),
    /// Pays this for a turn of a loop, and more for the copy of its item.
    Turn(usize),
}

/// What the library does with a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// Nothing that takes longer on a larger value.
    Constant,
    /// It may copy all of it, if only into an error.
    Whole,
    /// It counts the characters of a string.
    Size,
    /// It looks a key up in a map, and may go through anything else.
    Lookup,
    Condition,
    Loop,
}

/// Rewrites `expression`, and returns the hooks that it now calls.
pub(super) fn instrument(expression: &mut IdedExpr) -> Vec<Hook> {
    let mut rewriter = Rewriter::default();
    rewriter.operand(expression, Use::Condition);
    rewriter.hooks
}

#[derive(Default)]
struct Rewriter {
    hooks: Vec<Hook>,
    /// The cost of evaluating once each node that has been visited.
    cost: usize,
}

impl Rewriter {
    fn operand(&mut self, node: &mut IdedExpr, usage: Use) {
        let is_free = match &node.expr {
            Expr::Literal(_) => true,
            // The library must still recognise a loop's accumulator.
            Expr::Ident(name) => name.starts_with('@') && usage != Use::Whole,
            Expr::Call(call) => is_boolean(call),
            _ => false,
        };
        if is_free {
            return self.visit(node);
        }
        let path = Path::take_from(node);
        let keys = path.steps.iter().map(|step| step.name().map_or(0, str::len));
        self.cost += keys.map(|bytes| cost::NODE / 2 + bytes).sum::<usize>();
        match node.expr {
            // A `has` within a path.
            Expr::Select(_) => self.operand(node, Use::Constant),
            _ => self.visit(node),
        }
        *node = self.call_to(Hook::Operand(path, usage), [mem::take(node)]);
    }

    fn visit(&mut self, node: &mut IdedExpr) {
        self.cost += cost::NODE;
        match &mut node.expr {
            Expr::Literal(value) => self.cost += cost::of_text(value.to_val().as_ref()),
            Expr::Ident(name) => self.cost += name.len(),
            Expr::List(list) => {
                list.elements.iter_mut().for_each(|item| self.operand(item, Use::Whole));
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.operand(&mut entry.key, Use::Whole);
                        self.operand(&mut entry.value, Use::Whole);
                    }
                }
            }
            Expr::Comprehension(it) => self.comprehension(it),
            Expr::Call(call) => {
                let first = self.hooks.len();
                self.arguments(call);
                let operands = first..self.hooks.len();
                let has_own_errors = ![EQUALS, NOT_EQUALS].contains(&&*call.func_name)
                    && use_of(call, 0) != Use::Condition;
                if has_own_errors && !operands.is_empty() {
                    *node = self.call_to(Hook::Operation(mem::take(node), operands), []);
                }
            }
            Expr::Select(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }

    fn arguments(&mut self, call: &mut CallExpr) {
        // In `optional.of(x)`, the target is a part of the function's name.
        let is_qualified = ["of", "ofNonZeroValue", "none"].contains(&&*call.func_name)
            && matches!(call.target.as_deref(), Some(IdedExpr { expr: Expr::Ident(_), .. }));
        let uses: Vec<_> = (0..=call.args.len()).map(|place| use_of(call, place)).collect();
        let target = call.target.as_deref_mut().filter(|_| !is_qualified);
        for (argument, usage) in target.into_iter().chain(&mut call.args).zip(uses) {
            self.operand(argument, usage);
        }
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr) {
        self.operand(&mut it.iter_range, Use::Loop);
        self.operand(&mut it.accu_init, Use::Whole);
        self.operand(&mut it.result, Use::Whole);
        let before = self.cost;
        self.visit(&mut it.loop_cond);
        self.operand(&mut it.loop_step, Use::Constant);
        let turn = Hook::Turn(self.cost - before + 3 * cost::NODE + it.iter_var.len());
        let item = node(Expr::Ident(it.iter_var.clone()));
        it.loop_cond = self.call_to(turn, [item, mem::take(&mut it.loop_cond)]);
    }

    fn call_to<const N: usize>(&mut self, hook: Hook, arguments: [IdedExpr; N]) -> IdedExpr {
        let index = node(Expr::Literal(LiteralValue::Int((self.hooks.len() as i64).into())));
        self.hooks.push(hook);
        self.cost += cost::NODE;
        let args = [index].into_iter().chain(arguments).collect();
        node(Expr::Call(CallExpr { func_name: HOOK.into(), target: None, args }))
    }
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn is_boolean(call: &CallExpr) -> bool {
    [LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, EQUALS, NOT_EQUALS, IN]
        .iter()
        .chain(&[LESS, LESS_EQUALS, GREATER, GREATER_EQUALS])
        .any(|name| *name == call.func_name)
}

/// How a call uses its argument at `place`. The target of a method comes first.
fn use_of(call: &CallExpr, place: usize) -> Use {
    let is_small = |it: &IdedExpr| match &it.expr {
        Expr::List(list) => list.elements.is_empty(),
        Expr::Map(map) => map.entries.is_empty(),
        other => matches!(other, Expr::Literal(_)),
    };
    match (&*call.func_name, place) {
        (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | NOT_STRICTLY_FALSE, _) | (CONDITIONAL, 0) => {
            Use::Condition
        }
        (EQUALS | NOT_EQUALS | "startsWith" | "endsWith", _) if call.args.iter().any(is_small) => {
            Use::Constant
        }
        (CONDITIONAL | "type" | "hasValue" | "value" | "or" | "orValue", _) => Use::Constant,
        ("size", _) => Use::Size,
        (IN, 1) | (INDEX, 0) => Use::Lookup,
        _ => Use::Whole,
    }
}
