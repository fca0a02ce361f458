//! A chain of fields and indexes, such as `data.items[0].?sku`. The library would copy the value at
//! each optional step, and would not say which step failed.

use cel::{
    ExecutionError::{IndexOutOfBounds, NoSuchKey},
    IdedExpr,
    common::{
        ast::{Expr, LiteralValue, operators::*},
        types::CelOptional,
        value::{CowVal, Val},
    },
};

use super::explain;

pub(super) struct Path {
    /// `None` if the path starts at the result of an expression.
    variable: Option<String>,
    pub steps: Vec<Step>,
    /// Whether it is the argument of `has`.
    pub is_test: bool,
}

pub(super) struct Step {
    pub key: LiteralValue,
    is_optional: bool,
}

/// Where a path leads.
pub(super) enum Found<'b, 'v> {
    Value(&'b (dyn Val + 'v)),
    Optional(Option<&'b (dyn Val + 'v)>),
}

impl Step {
    pub fn name(&self) -> Option<&str> {
        match &self.key {
            LiteralValue::String(name) => Some(name.inner()),
            _ => None,
        }
    }

    /// The step as it is written after a dot, if it can be.
    pub fn identifier(&self) -> Option<&str> {
        self.name().filter(|name| {
            name.starts_with(|it: char| !it.is_ascii_digit())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
                && !["in", "true", "false", "null"].contains(name)
        })
    }

    /// The step as it is written between square brackets.
    pub fn literal(&self) -> String {
        match &self.key {
            LiteralValue::Int(index) => index.inner().to_string(),
            _ => format!("{:?}", self.name().unwrap_or_default()),
        }
    }
}

impl Path {
    /// Removes the steps from `node`, and leaves the expression that they start at.
    pub fn take_from(node: &mut IdedExpr) -> Self {
        let is_test = matches!(&node.expr, Expr::Select(it) if it.test);
        let mut steps = Vec::new();
        loop {
            let (operand, key, is_optional) = match &mut node.expr {
                Expr::Select(it) if !it.test || (is_test && steps.is_empty()) => {
                    (&mut *it.operand, LiteralValue::String(it.field.clone().into()), false)
                }
                Expr::Call(it) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&&*it.func_name) => {
                    let [operand, key] = &mut it.args[..] else { break };
                    let Expr::Literal(key @ (LiteralValue::String(_) | LiteralValue::Int(_))) =
                        &key.expr
                    else {
                        break;
                    };
                    (operand, key.clone(), it.func_name != INDEX)
                }
                _ => break,
            };
            steps.push(Step { key, is_optional });
            *node = std::mem::take(operand);
        }
        steps.reverse();
        let variable = match &node.expr {
            // The names that macros make up start with `@`.
            Expr::Ident(name) if !name.starts_with('@') => Some(name.clone()),
            _ => None,
        };
        Self { variable, steps, is_test }
    }

    pub fn starts_at(&self, variable: &str) -> bool {
        self.variable.as_ref().is_some_and(|it| it.trim_start_matches('.') == variable)
    }

    pub fn is_named(&self) -> bool {
        self.variable.is_some()
    }

    /// The path up to a number of steps, as a filter would write it.
    pub fn text(&self, steps: usize) -> String {
        let steps = self.steps[..steps].iter().map(|step| match step.identifier() {
            Some(name) => format!(".{name}"),
            None => format!("[{}]", step.literal()),
        });
        self.variable.as_deref().unwrap_or("(…)").to_owned() + &steps.collect::<String>()
    }

    pub fn follow<'b, 'v>(&self, mut value: &'b (dyn Val + 'v)) -> Result<Found<'b, 'v>, String> {
        let mut is_optional = false;
        for (place, step) in self.steps.iter().enumerate() {
            if let Some(optional) = value.downcast_ref::<CelOptional>() {
                let Some(inner) = optional.option() else { return Ok(Found::Optional(None)) };
                (value, is_optional) = (inner, true);
            }
            is_optional |= step.is_optional || (self.is_test && place + 1 == self.steps.len());
            value = match value.as_indexer().map(|it| it.get(step.key.to_val().as_ref())) {
                Some(Ok(CowVal::Borrowed(next))) => next,
                Some(Err(NoSuchKey(_) | IndexOutOfBounds(_))) if is_optional => {
                    return Ok(Found::Optional(None));
                }
                Some(Err(NoSuchKey(_) | IndexOutOfBounds(_))) => {
                    return Err(explain::missing(&self.text(place), step));
                }
                _ if step.name().is_some() => {
                    return Err(explain::wrong_type(&self.text(place), value, "an object"));
                }
                _ => return Err(explain::wrong_type(&self.text(place), value, "an array")),
            };
        }
        Ok(if is_optional { Found::Optional(Some(value)) } else { Found::Value(value) })
    }
}
