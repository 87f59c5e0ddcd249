//! Postgres's memory contexts, with lifetimes.
//!
//! `palloc` uses whichever context is current, and SPI changes that. So every wrapper in `pg` that
//! returns a pointer allocates in a [`Memory`] that its caller names, and the result borrows it.
//! `misuse.rs` has the code that must not compile.

use std::ffi::CStr;
use std::ops::Deref;

use pgrx::{PgMemoryContexts, pg_sys};

/// A context that lives for as long as it is borrowed. Only closures are lent one.
pub struct Memory(pg_sys::MemoryContext);

/// Lends the context that is current, which outlives any call that begins in it.
pub fn current<R>(work: impl FnOnce(&Memory) -> R) -> R {
    // SAFETY: a plain read on the main thread.
    work(&Memory(unsafe { pg_sys::CurrentMemoryContext }))
}

/// Lends a new context, and frees all in it afterwards. It is not made the current one.
pub fn scratch<R>(work: impl FnOnce(&Memory) -> R) -> R {
    let context = PgMemoryContexts::new("angarium scratch");
    work(&Memory(context.value()))
}

impl Memory {
    /// Runs `allocate` with this as the current context.
    pub(super) fn enter<R>(&self, allocate: impl FnOnce() -> R) -> R {
        struct Restore(pg_sys::MemoryContext);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: it was current a moment ago, and `allocate` deletes no context.
                unsafe { pg_sys::CurrentMemoryContext = self.0 }
            }
        }
        // SAFETY: the context is alive.
        let _restore = Restore(unsafe { pg_sys::MemoryContextSwitchTo(self.0) });
        allocate()
    }

    pub(super) fn is_current(&self) -> bool {
        // SAFETY: a plain read on the main thread.
        self.0 == unsafe { pg_sys::CurrentMemoryContext }
    }

    /// Where Postgres counts the bytes that this context holds.
    pub(super) fn size_counter(&self) -> *mut usize {
        // SAFETY: the context is alive.
        unsafe { &raw mut (*self.0).mem_allocated }
    }

    /// As C functions take text. Unlike a `CString`, it is an ordinary error if it does not fit.
    pub(super) fn terminated(&self, text: &str) -> &CStr {
        // SAFETY: pnstrdup reads at most that many bytes, and adds a NUL.
        self.enter(|| unsafe { CStr::from_ptr(pg_sys::pnstrdup(text.as_ptr().cast(), text.len())) })
    }
}

/// A value together with all that was `palloc`ed while it was made, kept beyond its transaction.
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
