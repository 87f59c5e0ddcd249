//! Postgres's memory contexts, with lifetimes.
//!
//! `palloc` uses whichever context is current, and SPI changes that. So every wrapper in `pg` that
//! returns a pointer allocates in a [`Memory`] that its caller names, and the result borrows it.
//! `misuse.rs` has the code that must not compile.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use pgrx::pg_sys;

/// A context that lives for as long as it is borrowed. Only closures are lent one.
pub struct Memory(pg_sys::MemoryContext);

/// Lends the context that is current, which outlives any call that begins in it.
pub fn current<R>(work: impl FnOnce(&Memory) -> R) -> R {
    // SAFETY: a plain read on the main thread.
    work(&Memory(unsafe { pg_sys::CurrentMemoryContext }))
}

/// Lends a new context, and frees all in it afterwards. It is not made the current one.
pub fn scratch<R>(work: impl FnOnce(&mut Scratch) -> R) -> R {
    // SAFETY: the current context is alive, and outlives this call.
    work(&mut Scratch(Memory(unsafe { new_context(pg_sys::CurrentMemoryContext) })))
}

/// # Safety
/// `parent` is alive.
unsafe fn new_context(parent: pg_sys::MemoryContext) -> pg_sys::MemoryContext {
    // Postgres keeps contexts of these sizes for reuse, which makes a new one cheap.
    let (minimum, first_block, largest_block) = (0, 8 << 10, 8 << 20);
    // SAFETY: as promised by the caller.
    unsafe {
        pg_sys::AllocSetContextCreateInternal(
            parent,
            c"angarium".as_ptr(),
            minimum,
            first_block,
            largest_block,
        )
    }
}

pub struct Scratch(Memory);

impl Scratch {
    pub(super) fn reset(&mut self) {
        // SAFETY: the context is alive, and nothing borrows from it.
        unsafe {
            if !(*self.0.0).isReset {
                pg_sys::MemoryContextReset(self.0.0);
            }
        }
    }
}

impl Deref for Scratch {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: nothing borrows from it any more, and `enter` has made another context current.
        unsafe { pg_sys::MemoryContextDelete(self.0.0) }
    }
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
        let _restore = Restore(unsafe { (&raw mut pg_sys::CurrentMemoryContext).replace(self.0) });
        allocate()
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
    value: ManuallyDrop<T>,
    context: pg_sys::MemoryContext,
}

impl<T> Owning<T> {
    pub fn new(make: impl FnOnce() -> Option<T>) -> Option<Self> {
        // SAFETY: the context belongs to the value alone, and goes when the value does.
        unsafe {
            let context = new_context(pg_sys::TopMemoryContext);
            let value = Memory(context).enter(make);
            if value.is_none() {
                pg_sys::MemoryContextDelete(context);
            }
            Some(Self { value: ManuallyDrop::new(value?), context })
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
        // SAFETY: see `new`. The value is only ever borrowed, and goes first, so no pointer into it is left.
        unsafe {
            ManuallyDrop::drop(&mut self.value);
            pg_sys::MemoryContextDelete(self.context);
        }
    }
}
