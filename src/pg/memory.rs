//! Keeping a value that points into Postgres's memory beyond the current transaction.

use std::ops::Deref;

use pgrx::{PgMemoryContexts, pg_sys};

/// A value together with all that was `palloc`ed while it was made.
pub struct Owning<T> {
    value: T,
    context: pg_sys::MemoryContext,
}

impl<T> Owning<T> {
    pub fn new(make: impl FnOnce() -> Option<T>) -> Option<Self> {
        // SAFETY: the context belongs to the value alone, and goes when the value does.
        unsafe {
            let (minimum, first_block, largest_block) = (0, 1024, 8192);
            let parent = pg_sys::TopMemoryContext;
            let context = pg_sys::AllocSetContextCreateInternal(
                parent,
                c"angarium".as_ptr(),
                minimum,
                first_block,
                largest_block,
            );
            let value = PgMemoryContexts::For(context).switch_to(|_| make());
            if value.is_none() {
                pg_sys::MemoryContextDelete(context);
            }
            Some(Self { value: value?, context })
        }
    }
}

impl<T> Deref for Owning<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Owning<T> {
    fn drop(&mut self) {
        // SAFETY: see `new`. The value is only ever borrowed, so no pointer into it is left.
        unsafe { pg_sys::MemoryContextDelete(self.context) }
    }
}

/// Frees what `work` allocates in Postgres's memory, so its result must hold none of that.
pub fn briefly<R>(work: impl FnOnce() -> R) -> R {
    let mut context = pgrx::PgMemoryContexts::new("angarium scratch");
    // SAFETY: the context is alive, and is deleted only after the switch back.
    unsafe { context.switch_to(|_| work()) }
}
