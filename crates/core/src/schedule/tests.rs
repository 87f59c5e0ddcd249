use proptest::prelude::*;

use super::*;

const LIMITS: Limits = Limits { slots: 2560, bytes: 128 << 20, slots_per_endpoint: 64 };

/// A scheduler with a queue behind it. Requests stay in flight until a test ends them.
struct Model {
    scheduler: Scheduler,
    backlog: FxHashMap<Uuid, (usize, usize)>,
    in_flight: Vec<Grant>,
    strain: Strain,
    interval: Option<Duration>,
    rounds: usize,
}

fn id(endpoint: usize) -> Uuid {
    Uuid::from_u128(endpoint as u128)
}

impl Model {
    fn new(limits: Limits) -> Self {
        let mut scheduler = Scheduler::default();
        scheduler.set_limits(limits);
        Self {
            scheduler,
            backlog: FxHashMap::default(),
            in_flight: Vec::new(),
            strain: Strain::Coping,
            interval: None,
            rounds: 0,
        }
    }

    fn queue(&mut self, owner: &str, endpoint: usize, count: usize, size: usize) {
        self.backlog.entry(id(endpoint)).or_insert((0, size)).0 += count;
        self.scheduler.notice(id(endpoint), owner, Position::before(0), count);
    }

    fn claim_all(&mut self) {
        for _ in 0..10_000 {
            if !self.scheduler.can_claim() {
                return;
            }
            self.rounds += 1;
            for offer in self.scheduler.plan(512) {
                let concurrency = self.scheduler.slots_per_endpoint;
                let terms = Terms { concurrency, interval: self.interval, claims_ahead: true, is_off: false };
                self.scheduler.configure(offer.endpoint, terms);
                let (left, size) = self.backlog.get_mut(&offer.endpoint).unwrap();
                let found = offer.limit.min(*left);
                let admit = |_| self.scheduler.admit(offer.endpoint, Position::START, *size, true);
                let grants: Vec<_> = (0..found).map_while(admit).collect();
                *left -= grants.len();
                self.scheduler.end_turn(offer.endpoint, grants.len() < found || found == offer.limit);
                self.in_flight.extend(grants);
            }
        }
        panic!("the scheduler offers turns that come to nothing");
    }

    fn answer(&mut self, took: Duration, which: impl Fn(Uuid) -> bool) -> usize {
        let answered: Vec<_> = self.in_flight.extract_if(.., |grant| which(grant.endpoint)).collect();
        for &grant in &answered {
            self.scheduler.observe(grant.endpoint, took, self.strain);
            if grant.with_slot {
                self.scheduler.free_slot(grant.endpoint);
            }
            self.scheduler.release(grant);
        }
        self.scheduler.close_idle_lanes(|_| ());
        answered.len()
    }

    /// Lets time pass, with every request answered at once. Returns how many there were.
    fn run_for(&mut self, span: Duration) -> usize {
        let (end, mut answered) = (self.scheduler.now + span, 0);
        while self.scheduler.now < end {
            self.claim_all();
            answered += self.answer(Duration::from_millis(100), |_| true);
            self.scheduler.advance(self.scheduler.now + Duration::from_millis(1));
        }
        answered
    }

    fn claimed_for(&self, endpoint: usize) -> usize {
        self.in_flight.iter().filter(|grant| grant.endpoint == id(endpoint)).count()
    }
}

#[test]
fn an_unknown_endpoint_gets_its_cap_and_a_fast_one_claims_ahead() {
    let mut model = Model::new(LIMITS);
    model.queue("a", 1, 100_000, 1000);
    model.claim_all();
    assert_eq!(model.claimed_for(1), 64);
    model.answer(Duration::from_millis(4), |_| true);
    model.claim_all();
    assert_eq!((model.scheduler.slots(), model.claimed_for(1)), (64, 64 * 11));
}

#[test]
fn slow_endpoints_are_offered_no_more_than_the_free_slots() {
    let mut model = Model::new(LIMITS);
    (0..500).for_each(|endpoint| model.queue(&endpoint.to_string(), endpoint, 1000, 1000));
    model.claim_all();
    let busy = model.in_flight[0].endpoint;
    model.answer(Duration::from_secs(2), |endpoint| endpoint == busy);
    let offered: usize = model.scheduler.plan(1024).iter().map(|offer| offer.limit).sum();
    assert!((1..=LIMITS.slots - model.scheduler.slots()).contains(&offered), "{offered}");
}

#[test]
fn endpoints_that_take_200_ms_share_the_slots_evenly() {
    let mut model = Model::new(LIMITS);
    (0..500).for_each(|endpoint| model.queue(&endpoint.to_string(), endpoint, 1000, 1000));
    for _ in 0..10 {
        model.claim_all();
        model.answer(Duration::from_millis(200), |_| true);
    }
    model.claim_all();
    assert!(model.scheduler.lanes.values().filter(|lane| lane.slots > 0).count() >= 420);
    assert!(model.scheduler.lanes.values().all(|lane| lane.slots <= 7));
}

#[test]
fn an_endpoint_that_takes_200_ms_has_work_ahead_for_half_of_its_slots() {
    let mut model = Model::new(LIMITS);
    model.queue("a", 1, 1000, 1000);
    model.claim_all();
    model.answer(Duration::from_millis(200), |_| true);
    model.rounds = 0;
    model.claim_all();
    assert_eq!((model.scheduler.slots(), model.claimed_for(1), model.rounds), (64, 96, 1));
}

#[test]
fn an_endpoint_that_takes_200_ms_gets_free_slots_beyond_its_share_in_one_round() {
    let mut model = Model::new(LIMITS);
    (0..500).for_each(|endpoint| model.queue(&endpoint.to_string(), endpoint, 1, 1000));
    model.queue("a", 500, 1000, 1000);
    model.claim_all();
    model.answer(Duration::from_millis(200), |endpoint| endpoint == id(500));
    model.rounds = 0;
    model.claim_all();
    assert_eq!((model.claimed_for(500), model.rounds), (64, 1));
}

#[test]
fn an_owner_above_its_share_keeps_no_slot_by_claiming_ahead() {
    let mut model = Model::new(LIMITS);
    (0..100).for_each(|endpoint| model.queue("many", endpoint, 1000, 1000));
    model.queue("one", 100, 1000, 1000);
    for _ in 0..3 {
        model.claim_all();
        model.answer(Duration::from_millis(200), |_| true);
    }
    model.claim_all();
    let lanes = &model.scheduler.lanes;
    assert_eq!(lanes[&id(100)].slots, 64);
    assert!(
        (0..100)
            .map(|endpoint| &lanes[&id(endpoint)])
            .all(|lane| lane.slots <= 13 || lane.claimed == lane.slots)
    );
}

#[test]
fn nothing_more_is_claimed_ahead_for_an_endpoint_that_has_stalled() {
    for usual in [4, 200] {
        let mut model = Model::new(LIMITS);
        model.queue("a", 1, 100_000, 1000);
        model.claim_all();
        model.answer(Duration::from_millis(usual), |_| true);
        model.claim_all();
        for recalled in model.in_flight.extract_if(.., |grant| !grant.with_slot) {
            model.scheduler.observe_stall(id(1), Duration::from_secs(1));
            model.scheduler.release(recalled);
        }
        model.claim_all();
        assert_eq!(model.claimed_for(1), 64);
    }
}

#[test]
fn one_owners_hanging_endpoints_leave_room_for_another_owner() {
    let mut model = Model::new(LIMITS);
    for endpoint in 0..1000 {
        model.queue("slow", endpoint, 100, 1000);
        model.claim_all();
    }
    assert!(model.in_flight.len() >= 2000);
    model.queue("healthy", 1000, 1000, 1000);
    model.claim_all();
    assert!(model.answer(Duration::from_millis(100), |endpoint| endpoint == id(1000)) > 0);
    model.claim_all();
    assert_eq!(model.claimed_for(1000), 64);
}

#[test]
fn another_owners_slow_endpoint_still_gets_its_cap() {
    let mut model = Model::new(LIMITS);
    (0..100).for_each(|endpoint| model.queue("hanging", endpoint, 100, 1000));
    model.claim_all();
    model.queue("slow", 100, 1000, 1000);
    model.claim_all();
    assert_eq!(model.claimed_for(100), 64);
}

#[test]
fn one_quick_answer_does_not_make_a_hanging_endpoint_prompt() {
    let mut lane = Lane::new("a".into(), 64, Throttle::default());
    lane.observe(Duration::from_secs(10));
    lane.observe(Duration::ZERO);
    assert_eq!(lane.standing(1), budget::Standing::Further);
}

#[test]
fn hanging_endpoints_leave_room_for_their_owners_other_endpoints() {
    let mut model = Model::new(LIMITS);
    for endpoint in 0..=100 {
        model.queue("a", endpoint, 1000, 1000);
        model.claim_all();
    }
    model.answer(Duration::from_millis(100), |endpoint| endpoint == id(100));
    model.claim_all();
    assert_eq!(model.claimed_for(100), 64);
}

#[test]
fn large_hanging_payloads_leave_room_for_small_ones() {
    let mut model = Model::new(LIMITS);
    for endpoint in 0..50 {
        model.queue(&endpoint.to_string(), endpoint, 10, 10 << 20);
    }
    model.claim_all();
    assert!(model.in_flight.len() * (10 << 20) <= LIMITS.bytes);
    model.queue("small", 50, 1, 1000);
    model.claim_all();
    assert_eq!(model.claimed_for(50), 1);
}

#[test]
fn prompt_endpoints_fill_nearly_every_slot() {
    let mut model = Model::new(LIMITS);
    (0..500).for_each(|endpoint| model.queue("a", endpoint, 1000, 1000));
    for _ in 0..10 {
        model.answer(Duration::from_millis(200), |_| true);
        model.claim_all();
    }
    assert!(model.in_flight.len() * 100 >= LIMITS.slots * 98);
}

#[test]
fn owners_share_scarce_slots_equally_whatever_their_endpoints() {
    let mut model = Model::new(Limits { slots: 1, ..LIMITS });
    (0..20).for_each(|endpoint| model.queue("many", endpoint, 100, 0));
    model.queue("one", 20, 100, 0);
    let mut served = 0;
    for _ in 0..40 {
        model.claim_all();
        served += model.claimed_for(20);
        model.answer(Duration::from_millis(200), |_| true);
    }
    assert_eq!(served, 20);
}

#[test]
fn an_overloaded_endpoint_is_probed_and_then_ramps_up() {
    let mut model = Model::new(LIMITS);
    model.queue("a", 1, 100_000, 1000);
    model.strain = Strain::Overloaded;
    // One full round, then probes after pauses of 1, 2, 4, 8, 16 and 30 seconds.
    assert_eq!(model.run_for(Duration::from_secs(90)), 64 + 6);

    model.strain = Strain::Coping;
    while model.run_for(Duration::from_millis(1)) == 0 {}
    let rounds: Vec<_> = (0..7).map(|_| model.run_for(Duration::from_millis(1))).collect();
    // Only once it has all its slots back is anything claimed ahead.
    assert_eq!(rounds, [2, 4, 8, 16, 32, 64, 64 + 32]);
}

#[test]
fn a_breaker_and_a_rate_limit_outlast_their_lane() {
    for (strain, interval) in [(Strain::Overloaded, None), (Strain::Coping, Some(Duration::from_secs(1)))] {
        let mut model = Model { strain, interval, ..Model::new(LIMITS) };
        let mut trickle = |_| {
            model.queue("a", 1, 1, 0);
            model.run_for(Duration::from_millis(10))
        };
        assert!((0..90).map(&mut trickle).sum::<usize>() <= 5);
    }
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn a_rate_limit_is_reached_and_not_passed(rate in 1..500u32) {
        let mut model = Model { interval: Some(Duration::from_secs(1) / rate), ..Model::new(LIMITS) };
        model.queue("a", 1, 100_000, 0);
        let (sent, rate) = (model.run_for(Duration::from_secs(2)) as f64, f64::from(rate));
        prop_assert!((1.9 * rate..=2.04 * rate + 1.0).contains(&sent), "{sent}");
    }
}

proptest! {
    #![proptest_config(crate::seeded::config())]

    #[test]
    fn limits_hold_and_everything_drains(
        (slots, slots_per_endpoint) in (1..40usize, 1..10usize),
        steps in prop::collection::vec((0..12usize, 0..30usize, 0..3_000_000usize, 0..2000u64), 1..40),
    ) {
        let mut model = Model::new(Limits { slots, bytes: 1 << 20, slots_per_endpoint });
        let mut waiting = 0;
        for (endpoint, count, size, millis) in steps {
            model.queue(&(endpoint % 3).to_string(), endpoint, count, size >> (endpoint * 2));
            waiting += count;
            model.claim_all();
            let scheduler = &model.scheduler;
            prop_assert!(scheduler.slots.used <= slots && scheduler.bytes.used <= 1 << 20);
            prop_assert!(scheduler.lanes.values().all(|lane| lane.slots <= slots_per_endpoint));
            waiting -= model.answer(Duration::from_millis(millis), |other| other == id(count % 12));
        }
        while !model.scheduler.is_idle() {
            model.claim_all();
            let answered = model.answer(Duration::ZERO, |_| true);
            prop_assert!(answered > 0 || model.scheduler.is_idle() || model.scheduler.can_claim());
            waiting -= answered;
        }
        let Scheduler { slots, bytes, claimed, owners, .. } = model.scheduler;
        prop_assert_eq!((waiting, slots.used, bytes.used, claimed, owners.len()), (0, 0, 0, 0, 0));
    }
}
