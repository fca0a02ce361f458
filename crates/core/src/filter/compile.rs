//! Parses a filter, and refuses what could never work or could cost without bound.

use std::{
    sync::{Arc, LazyLock},
    thread,
};

use cel::{
    Env, IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
};
use regex_lite::{Regex, RegexBuilder};

use super::{
    instrument::{Hook, instrument},
    path::Path,
};

pub(super) const VARIABLES: [&str; 6] = ["data", "name", "id", "object", "event", "api_version"];
const TYPE_NAMES: [&str; 9] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];
/// Each can copy the whole of the data.
const MAX_ADDITIONS: usize = 8;
const MAX_DEPTH: u16 = 32;
/// The parser takes many kilobytes for each level, and an overflow would end the process.
const PARSER_STACK_BYTES: usize = 32 << 20;

pub(super) static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());

pub(super) struct Program {
    pub expression: IdedExpr,
    pub hooks: Vec<Hook>,
    /// The library would compile a pattern anew for each event.
    pub patterns: Vec<Pattern>,
}

pub(super) struct Pattern {
    pub regex: Regex,
    /// Its compiled size, rounded up. The time to match a byte grows with it.
    pub bytes: usize,
}

impl Pattern {
    /// The library does not tell a pattern's size, so this finds the lowest limit that it fits.
    fn compile(source: &str) -> Result<Self, regex_lite::Error> {
        let within = |bytes| {
            RegexBuilder::new(source).size_limit(bytes).build().map(|regex| Self { regex, bytes })
        };
        (10..=14).fold(within(1 << 9), |built, power| built.or_else(|_| within(1 << power)))
    }
}

impl Program {
    pub fn compile(source: &str) -> Result<Self, String> {
        let mut expression = parse(source)?;
        let references = expression.references();
        let is_known = |name: &&str| VARIABLES.contains(name) || TYPE_NAMES.contains(name);
        if let Some(name) = references.variables().iter().find(|name| !is_known(name)) {
            return Err(format!("{name} is unknown; start from {}", VARIABLES.join(", ")));
        }
        let is_known = |name: &&str| {
            *name == "matches"
                || !name.starts_with(char::is_alphabetic)
                || ENVIRONMENT.function(name).is_some()
        };
        if let Some(name) = references.functions().iter().find(|name| !is_known(name)) {
            return Err(format!("{name} is not a function that filters have"));
        }
        if !may_be_boolean(&expression.expr) {
            return Err("must come out as true or false, as data.amount > 100 does".into());
        }
        let mut survey = Survey::default();
        survey.visit(&expression)?;
        Ok(Self { patterns: survey.patterns, hooks: instrument(&mut expression), expression })
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.hooks.iter().filter_map(|hook| match hook {
            Hook::Operand(path, _) => Some(path),
            _ => None,
        })
    }
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    let parse = || {
        ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|faults| {
            let Some(fault) = faults.errors.first() else { return "is not valid CEL".into() };
            format!(
                "is not valid CEL at line {}, column {}: {}",
                fault.pos.0, fault.pos.1, fault.msg
            )
        })
    };
    thread::scope(|scope| {
        let parser =
            thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse);
        parser.ok().and_then(|it| it.join().ok()).unwrap_or(Err("could not be parsed".into()))
    })
}

fn may_be_boolean(expression: &Expr) -> bool {
    use operators::*;
    match expression {
        Expr::Literal(value) => matches!(value, LiteralValue::Boolean(_)),
        Expr::Call(call) => {
            ![ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO, NEGATE, "size"].contains(&&*call.func_name)
        }
        Expr::List(_) | Expr::Map(_) => false,
        _ => true,
    }
}

#[derive(Default)]
struct Survey {
    additions: usize,
    /// In a loop, `event` or `object` may be the name of the item.
    is_in_loop: bool,
    patterns: Vec<Pattern>,
}

impl Survey {
    fn visit(&mut self, node: &IdedExpr) -> Result<(), String> {
        let children: Vec<&IdedExpr> = match &node.expr {
            Expr::Unspecified | Expr::Struct(_) => return Err("cannot make a message".into()),
            Expr::Literal(_) | Expr::Ident(_) => Vec::new(),
            Expr::Select(select) => {
                let fields: &[_] = match &select.operand.expr {
                    Expr::Ident(name) if name == "event" => &["id", "name", "timestamp"],
                    Expr::Ident(name) if name == "object" => &["id", "type"],
                    _ => &[],
                };
                if !self.is_in_loop && !fields.is_empty() && !fields.contains(&&*select.field) {
                    return Err(format!(
                        "{} is unknown; use one of {}",
                        select.field,
                        fields.join(", ")
                    ));
                }
                vec![&select.operand]
            }
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => (map.entries.iter())
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(it) => vec![&it.key, &it.value],
                    EntryExpr::StructField(it) => vec![&it.value],
                })
                .collect(),
            // A chain of these can double its result at each link.
            Expr::Comprehension(it) if matches!(it.accu_init.expr, Expr::List(_)) => {
                return Err("cannot use map and filter; use exists, exists_one or all".into());
            }
            Expr::Comprehension(it) => {
                let outer = std::mem::replace(&mut self.is_in_loop, true);
                self.visit(&it.loop_step)?;
                self.visit(&it.result)?;
                self.is_in_loop = outer;
                vec![&it.iter_range, &it.accu_init]
            }
            Expr::Call(call) => {
                self.note(call)?;
                call.target.as_deref().into_iter().chain(&call.args).collect()
            }
        };
        children.into_iter().try_for_each(|child| self.visit(child))
    }

    fn note(&mut self, call: &CallExpr) -> Result<(), String> {
        self.additions += usize::from(call.func_name == operators::ADD);
        if self.additions > MAX_ADDITIONS {
            return Err(format!("is over the limit of {MAX_ADDITIONS} uses of +"));
        }
        if call.func_name == "matches" {
            let Some(Expr::Literal(LiteralValue::String(pattern))) =
                call.args.last().map(|it| &it.expr)
            else {
                return Err("must give matches its pattern in quotes".into());
            };
            let compiled = Pattern::compile(pattern.inner());
            self.patterns.push(compiled.map_err(|error| format!("has a bad pattern: {error}"))?);
        }
        Ok(())
    }
}
