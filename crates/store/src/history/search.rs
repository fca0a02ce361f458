//! Finds the sequence numbers that match a filter, newest first.

use surehook_core::{
    diagnosis::ErrorLabel,
    id::{EventSeq, SpaceSeq},
    query::{Page, Paging},
};

use super::{Filter, History, SLICE_BITS, events};
use crate::{
    Result,
    head::Head,
    sql::{Column, Db, Value, values},
};

pub struct Search<'a> {
    history: History,
    filter: &'a Filter,
    conditions: String,
    params: Vec<Value<'a>>,
    /// A condition already leads to few rows, through an index that has no slices.
    is_narrow: bool,
    is_empty: bool,
}

impl<'a> Search<'a> {
    /// Applies what all histories share: space, webhook, label and time.
    pub fn new(db: &mut Db, history: History, filter: &'a Filter) -> Result<Self> {
        let (conditions, params) = Default::default();
        let mut search =
            Self { history, filter, conditions, params, is_narrow: false, is_empty: false };
        let mut space = filter.space;
        if let Some(id) = &filter.webhook {
            // Ids can be used again, and a deleted webhook's log stays under its id.
            let sql =
                "SELECT seq, space FROM webhooks WHERE id = ?1 AND space = coalesce(?2, space)
                       ORDER BY seq DESC";
            let found: Vec<(i64, SpaceSeq)> =
                db.all(sql, &values![id, space], |row| Ok((row.take()?, row.take()?)))?;
            space = found.first().map(|(_, space)| *space);
            search.is_empty = found.is_empty();
            search.push("webhook IN rarray(?)", Value::list(found.iter().map(|(seq, _)| *seq)));
        }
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
            self.narrow(condition, Value::list(events.into_iter().map(|EventSeq(seq)| seq)));
        }
        Ok(())
    }

    fn push(&mut self, condition: &str, value: Value<'a>) {
        self.params.push(value);
        self.and_always(&condition.replace('?', &format!("?{}", self.params.len())));
    }

    pub fn page(self, db: &mut Db, paging: Paging) -> Result<Page<i64>> {
        let seqs = self.run(db, paging.before(), paging.limit() + 1)?;
        Ok(Page::of(seqs.into_iter().map(|seq| (seq, seq)), paging))
    }

    pub fn run(mut self, db: &mut Db, before: i64, limit: usize) -> Result<Vec<i64>> {
        if self.is_empty {
            return Ok(Vec::new());
        }
        let table = self.history.table();
        // The `+ 0` keeps the planner from walking the whole table in `seq` order.
        self.and("seq + 0 < ?", Some(before));
        if self.is_narrow {
            let sql = format!(
                "SELECT seq FROM {table} WHERE true{} ORDER BY seq + 0 DESC LIMIT {limit}",
                self.conditions
            );
            return db.column(&sql, &self.params);
        }
        let slices = self.slices(db, before)?;
        self.push("(seq >> 10) IN rarray(?)", Value::List(Vec::new()));
        let sql = format!(
            "SELECT seq FROM {table} WHERE true{} ORDER BY (seq >> 10) DESC, seq DESC LIMIT {limit}",
            self.conditions
        );
        // Common values fill a page from the first slices, and rare ones need few round trips.
        let (mut found, mut rest, mut step) = (Vec::new(), &slices[..], 2);
        while found.len() < limit && !rest.is_empty() {
            let these;
            (these, rest) = rest.split_at(step.min(rest.len()));
            self.params.pop();
            self.params.push(Value::List(these.into()));
            found.extend(db.column::<i64>(&sql, &self.params)?);
            step = (step * 4).min(2048);
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The slices that can hold a match, newest first. The one still being filled always can.
    fn slices(&self, db: &mut Db, before: i64) -> Result<Vec<i64>> {
        let newest = Head::read(db)?.last_of(self.history).min(before) >> SLICE_BITS;
        let (from, to) = (self.filter.from.map(|it| it.0), self.filter.to.map(|it| it.0));
        let older = db.column(
            "SELECT slice FROM slices
             WHERE history = ?1 AND slice < ?2 AND latest >= ?3 AND earliest <= ?4
             ORDER BY slice DESC",
            &values![
                self.history.table(),
                newest,
                from.unwrap_or(i64::MIN),
                to.unwrap_or(i64::MAX)
            ],
        )?;
        Ok([newest].into_iter().chain(older).collect())
    }
}
