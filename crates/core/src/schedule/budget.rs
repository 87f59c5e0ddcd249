//! Sharing a bounded resource so that slow endpoints cannot use it up.
//!
//! Whatever a hanging request holds stays held until it times out, so taking turns is not enough:
//! some of the resource has to be left free for whoever comes next. The less is known in favour of
//! an endpoint, and the more its owner holds already, the more it has to leave.

/// The claim that an endpoint has on one more unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It answers quickly, so what it takes comes back soon.
    Prompt,
    /// It is slow or unknown, and holds nothing yet.
    First,
    /// It is slow or unknown, and holds some already.
    Further,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub capacity: usize,
    pub used: usize,
}

impl Budget {
    pub fn free(&self) -> usize {
        self.capacity.saturating_sub(self.used)
    }

    /// Whether `amount` more leaves enough for others.
    pub fn allows(&self, amount: usize, standing: Standing, held_by_owner: usize) -> bool {
        let reserve = match standing {
            Standing::Prompt => held_by_owner.min(self.capacity / 64),
            Standing::First => held_by_owner.min(self.capacity / 10),
            Standing::Further => (self.capacity / 10 + held_by_owner).min(self.capacity / 5),
        };
        amount + reserve <= self.free()
    }
}
