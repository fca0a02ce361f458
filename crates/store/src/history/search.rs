//! Finds the sequence numbers that match a filter.

use std::ops::Range;

use surehook_core::{
    diagnosis::ErrorLabel,
    id::{EventSeq, SpaceSeq},
    query::{Page, Paging},
};

use super::{Filter, History, events};
use crate::{
    Result,
    sql::{Column, Db, Value, values},
};

/// A long statement would keep the embedded store from emptying its log.
const EVENTS_A_STEP: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    NewestFirst,
    OldestFirst,
}

pub struct Search<'a> {
    history: History,
    filter: &'a Filter,
    space: Option<SpaceSeq>,
    conditions: String,
    params: Vec<Value<'a>>,
    /// A condition already leads to few rows, through an index that has no slices.
    is_narrow: bool,
    /// Which parameter lists the events that it is narrowed to.
    events_param: Option<usize>,
    is_empty: bool,
}

impl<'a> Search<'a> {
    /// Applies what all histories share: space, webhook, label and time.
    pub fn new(db: &mut Db, history: History, filter: &'a Filter) -> Result<Self> {
        let (conditions, params) = Default::default();
        let mut search = Self {
            history,
            filter,
            space: None,
            conditions,
            params,
            is_narrow: false,
            events_param: None,
            is_empty: false,
        };
        let mut space = filter.space;
        if let Some(id) = &filter.webhook {
            // Ids can be used again, and a deleted webhook's log stays under its id.
            let sql =
                "SELECT seq, space FROM webhooks WHERE id = ?1 AND space = coalesce(?2, space)
                       UNION SELECT seq, space FROM webhooks WHERE space = ?2 AND uid = ?1
                       ORDER BY seq DESC";
            let found: Vec<(i64, SpaceSeq)> =
                db.all(sql, &values![id, space], |row| Ok((row.take()?, row.take()?)))?;
            space = found.first().map(|(_, space)| *space);
            search.is_empty = found.is_empty();
            search.push("webhook IN rarray(?)", Value::list(found.iter().map(|(seq, _)| *seq)));
        }
        search.space = space;
        search.and("space = ?", space);
        search.and("error_label = ?", filter.error_label);
        if filter.error_label.is_some_and(|label| label != ErrorLabel::Ok) {
            search.and_always("error_label <> 'OK'");
        }
        search.and(&format!("{} >= ?", history.time_column()), filter.from);
        search.and(&format!("{} <= ?", history.time_column()), filter.to);
        Ok(search)
    }

    /// Adds a condition with one `?`, if there is a value for it.
    pub fn and<T: Column<'a>>(&mut self, condition: &str, value: Option<T>) {
        if let Some(value) = value {
            self.push(condition, value.into_value());
        }
    }

    /// A partial index is used only if its own condition is spelled out.
    pub fn and_always(&mut self, condition: &str) {
        self.conditions.extend([" AND ", condition]);
    }

    pub fn narrow(&mut self, condition: &str, value: Value<'a>) {
        self.is_narrow = true;
        self.push(condition, value);
    }

    /// Narrows to the events that the filter names by id or by object, if it does.
    pub fn narrow_to_events(&mut self, db: &mut Db, condition: &str) -> Result<()> {
        let Filter { space, event, object_id, .. } = self.filter;
        let by_id = event.as_ref().map(|id| events::with_id(db, id, *space)).transpose()?;
        let by_object =
            object_id.as_ref().map(|id| events::of_object(db, id, *space)).transpose()?;
        for events in by_id.into_iter().chain(by_object) {
            self.events_param = Some(self.params.len());
            self.narrow(condition, Value::list(events.into_iter().map(|EventSeq(seq)| seq)));
        }
        Ok(())
    }

    fn push(&mut self, condition: &str, value: Value<'a>) {
        self.params.push(value);
        self.and_always(&condition.replace('?', &format!("?{}", self.params.len())));
    }

    pub fn page(self, db: &mut Db, paging: Paging) -> Result<Page<i64>> {
        let seqs = self.run(db, 0..paging.before(), Direction::NewestFirst, paging.limit() + 1)?;
        Ok(Page::of(seqs.into_iter().map(|seq| (seq, seq)), paging))
    }

    pub fn run(
        mut self,
        db: &mut Db,
        range: Range<i64>,
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<i64>> {
        let way = if direction == Direction::NewestFirst { "DESC" } else { "ASC" };
        let order = if self.is_narrow {
            format!("seq + 0 {way}")
        } else {
            format!("(seq >> 10) {way}, seq {way}")
        };
        let mut found = Vec::new();
        self.in_steps(
            db,
            range,
            direction,
            ("seq", &format!("ORDER BY {order} LIMIT {limit}")),
            |seqs| {
                found.extend(seqs);
                found.len() < limit
            },
        )?;
        // The steps of a narrow search come in no order.
        found.sort_unstable_by_key(
            |seq| if direction == Direction::NewestFirst { -seq } else { *seq },
        );
        found.truncate(limit);
        Ok(found)
    }

    pub fn count(mut self, db: &mut Db, range: Range<i64>) -> Result<u64> {
        let mut total = 0;
        self.in_steps(db, range, Direction::OldestFirst, ("count(*)", ""), |counts| {
            total += counts.iter().sum::<i64>() as u64;
            true
        })?;
        Ok(total)
    }

    /// Queries more slices at each step, while `wants_more`. Common values then fill a page from the
    /// first slices, rare ones need few round trips, and no read lasts long.
    fn in_steps(
        &mut self,
        db: &mut Db,
        range: Range<i64>,
        direction: Direction,
        (column, ending): (&str, &str),
        mut wants_more: impl FnMut(Vec<i64>) -> bool,
    ) -> Result<()> {
        if self.is_empty {
            return Ok(());
        }
        // The `+ 0` keeps the planner from walking the whole table in `seq` order.
        self.and("seq + 0 >= ?", Some(range.start));
        self.and("seq + 0 < ?", Some(range.end));
        let table = self.history.table();
        let sql = |conditions: &str| {
            format!("SELECT {column} FROM {table} WHERE true{conditions} {ending}")
        };
        if self.is_narrow {
            let sql = sql(&self.conditions);
            let Some((place, Value::List(events))) =
                self.events_param.map(|it| (it, self.params[it].clone()))
            else {
                return db.column(&sql, &self.params).map(|found| _ = wants_more(found));
            };
            for some in events.chunks(EVENTS_A_STEP) {
                self.params[place] = Value::List(some.into());
                wants_more(db.column(&sql, &self.params)?);
            }
            return Ok(());
        }
        let mut slices = self.history.slices(db, range, self.filter.from, self.filter.to)?;
        self.space
            .iter()
            .try_for_each(|space| self.history.keep_slices_of(db, *space, &mut slices))?;
        if direction == Direction::NewestFirst {
            slices.reverse();
        }
        self.push("(seq >> 10) IN rarray(?)", Value::List(Vec::new()));
        let (sql, mut rest, mut step) = (sql(&self.conditions), &slices[..], 2);
        while !rest.is_empty() {
            let these;
            (these, rest) = rest.split_at(step.min(rest.len()));
            self.params.pop();
            self.params.push(Value::List(these.into()));
            if !wants_more(db.column(&sql, &self.params)?) {
                break;
            }
            step = (step * 4).min(2048);
        }
        Ok(())
    }
}
