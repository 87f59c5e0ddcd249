//! The engine's settings as `angarium.*` parameters. `SET` can change none of them.

use std::cell::RefCell;
use std::sync::Arc;

use angarium_engine::settings::{self, Setting, Settings, Visitor};
use angarium_engine::time::Time;
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

use crate::pg::{guc, process};

static MUTED: GucSetting<bool> = GucSetting::<bool>::new(false);

thread_local! {
    /// With the time at which the server's configuration was read.
    static CURRENT: RefCell<Option<(Time, Arc<Settings>)>> = const { RefCell::new(None) };
}

pub fn define() {
    struct Definer;
    impl Visitor for Definer {
        fn visit<S: Setting>(&mut self) {
            guc::define::<S>(&format!("angarium.{}", S::DEFINITION.name));
        }
    }
    settings::visit_all(&mut Definer);

    let hidden = GucFlags::NO_SHOW_ALL | GucFlags::DISALLOW_IN_FILE | GucFlags::DISALLOW_IN_AUTO_FILE;
    GucRegistry::define_bool_guc(
        c"angarium.muted",
        c"Set by angarium.mute().",
        c"",
        &MUTED,
        GucContext::Userset,
        hidden,
    );
    guc::reserve_prefix(c"angarium");
}

pub fn current() -> Arc<Settings> {
    let read_at = process::settings_read_at();
    CURRENT.with_borrow_mut(|current| {
        current.take_if(|(loaded_for, _)| *loaded_for != read_at);
        let load = || Settings::load(|name| guc::get(&guc::c_string(&format!("angarium.{name}"))));
        let (_, settings) =
            current.get_or_insert_with(|| (read_at, load().expect("Postgres has checked each value").into()));
        Arc::clone(settings)
    })
}

pub fn is_muted() -> bool {
    MUTED.get()
}
