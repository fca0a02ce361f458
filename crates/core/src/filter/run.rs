//! One run of a filter on an event: its hooks, and the work that it has left.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use cel::{
    Context, ExecutionError, FunctionContext, Value,
    common::{
        types::*,
        value::{CowVal, Val},
    },
    context::VariableResolver,
    extractors::This,
};

use super::{
    compile::{ENVIRONMENT, Program},
    cost, explain,
    instrument::{HOOK, Hook, Use},
    path::{Found, Path},
};

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;
type Function =
    Box<dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> + Send + Sync>;

/// Also returns how much of the budget is left.
pub(super) fn run(
    program: &Arc<Program>,
    variables: &dyn VariableResolver,
    budget: usize,
) -> (Result<bool, String>, usize) {
    let types = Mutex::new(vec![None; program.hooks.len()]);
    let run = Arc::new(Run { program: program.clone(), work_left: budget.into(), types });
    let mut context = Context::with_env(ENVIRONMENT.clone());
    context.set_variable_resolver(variables);
    if !program.patterns.is_empty() {
        let run = run.clone();
        let matches =
            move |This(text): This<Arc<String>>, pattern: Arc<String>| run.matches(&text, &pattern);
        context.add_function("matches", matches).expect("the library's own is left out");
    }
    let hooked = run.clone();
    let hook: Function = Box::new(move |call| hooked.hook(call));
    context.add_function(HOOK, hook).expect("the library has no such function");
    let verdict = match context.resolve(&program.expression) {
        Ok(value) => Ok(value == Value::Bool(true)),
        Err(ExecutionError::FunctionError { function, message }) if function == HOOK => {
            Err(message)
        }
        Err(error) => Err(explain::failed_operation(&error, &[])),
    };
    (verdict, run.work_left.load(Relaxed))
}

struct Run {
    program: Arc<Program>,
    work_left: AtomicUsize,
    /// The JSON type that each hook read last.
    types: Mutex<Vec<Option<&'static str>>>,
}

impl Run {
    fn hook<'b, 'v>(&self, call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
        let index = *call.args[0].downcast_ref::<CelInt>().expect("an index").inner() as usize;
        match &self.program.hooks[index] {
            Hook::Operand(path, usage) => {
                let value = match call.args.remove(1) {
                    CowVal::Borrowed(start) => self.read(index, path, start)?,
                    owned if path.steps.is_empty() => owned,
                    owned => self.keep(self.read(index, path, owned.as_ref())?)?,
                };
                self.prepare(path, *usage, value.as_ref()).map(|()| value)
            }
            Hook::Operation(expression, operands) => {
                match Value::resolve_val(expression, call.ptx) {
                    Ok(value) => self.keep(value),
                    Err(error) if is_final(&error) => Err(error),
                    Err(error) => {
                        let fields = self.fields(operands.clone())?;
                        self.fail(explain::failed_operation(&error, &fields))
                    }
                }
            }
            Hook::Turn(cost) => {
                self.spend(cost + cost::of_whole(call.args[1].as_ref()))?;
                Ok(call.args.remove(2))
            }
        }
    }

    fn read<'b, 'v>(
        &self,
        index: usize,
        path: &Path,
        start: &'b (dyn Val + 'v),
    ) -> Outcome<'b, 'v> {
        let (found, value) = match path.follow(start).or_else(|reason| self.fail(reason))? {
            Found::Value(value) => (Some(value), CowVal::Borrowed(value)),
            Found::Optional(it) if path.is_test => {
                (None, CowVal::owned(CelBool::from(it.is_some())))
            }
            Found::Optional(it) => {
                self.spend(it.map_or(0, cost::of_whole))?;
                (it, CowVal::owned(CelOptional::from(it.map(Val::clone_as_boxed))))
            }
        };
        self.types.lock().expect("never poisoned")[index] = found.map(explain::json_type);
        Ok(value)
    }

    /// Checks that `value` can be used so, and pays for that use.
    fn prepare(&self, path: &Path, usage: Use, value: &dyn Val) -> Result<(), ExecutionError> {
        let refuse =
            |wanted| self.fail(explain::wrong_type(&path.text(path.steps.len()), value, wanted));
        match (usage, value.get_type().kind()) {
            // A turn pays for its item after the copy, which is too late for a list such as `[data]`.
            (Use::Loop, Kind::List) if !path.is_named() => self.spend(cost::of_whole(value)),
            (Use::Constant, _)
            | (Use::Condition, Kind::Boolean)
            | (Use::Loop, Kind::List | Kind::Map)
            | (Use::Lookup, Kind::Map) => Ok(()),
            (Use::Whole | Use::Lookup, _) => self.spend(cost::of_whole(value)),
            (Use::Size, _) => self.spend(cost::of_text(value)),
            (Use::Condition, _) => refuse("true or false"),
            (Use::Loop, _) => refuse("an array"),
        }
    }

    /// Copies a value that is borrowed for too short a time.
    fn keep<'b, 'v>(&self, value: CowVal<'_, 'v>) -> Outcome<'b, 'v> {
        if value.is_borrowed() {
            self.spend(cost::of_whole(value.as_ref()))?;
        }
        Ok(CowVal::Owned(value.into_owned()))
    }

    fn matches(&self, text: &str, source: &str) -> Result<bool, ExecutionError> {
        let pattern = self.program.patterns.iter().find(|it| it.regex.as_str() == source);
        let pattern = pattern.ok_or(ExecutionError::Interrupted)?;
        self.spend(cost::of_match(text, pattern.bytes))?;
        Ok(pattern.regex.is_match(text))
    }

    /// The name and JSON type of each field that these hooks have read.
    fn fields(
        &self,
        hooks: impl Iterator<Item = usize>,
    ) -> Result<Vec<(String, &'static str)>, ExecutionError> {
        let types = self.types.lock().expect("never poisoned");
        let mut fields: Vec<_> = hooks
            .filter_map(|index| match &self.program.hooks[index] {
                Hook::Operand(path, _) if path.is_named() => {
                    types[index].map(|found| (path.text(path.steps.len()), found))
                }
                _ => None,
            })
            .collect();
        self.spend(fields.len() * cost::ERROR)?;
        fields.dedup();
        Ok(fields)
    }

    fn fail<T>(&self, reason: String) -> Result<T, ExecutionError> {
        self.spend(cost::ERROR)?;
        Err(ExecutionError::FunctionError { function: HOOK.into(), message: reason })
    }

    /// The library stops at `Interrupted`, even where it would go on after another error.
    fn spend(&self, cost: usize) -> Result<(), ExecutionError> {
        let left = self.work_left.load(Relaxed).checked_sub(cost);
        self.work_left.store(left.unwrap_or(0), Relaxed);
        left.map(drop).ok_or(ExecutionError::Interrupted)
    }
}

/// Whether an error comes from a hook, and so needs no more explanation.
fn is_final(error: &ExecutionError) -> bool {
    match error {
        ExecutionError::FunctionError { function, .. } => function == HOOK,
        other => matches!(other, ExecutionError::Interrupted),
    }
}
