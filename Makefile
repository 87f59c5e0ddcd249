# Every target first installs what it needs, on Debian, and names what is missing elsewhere.
PG_CONFIG ?= pg_config
export PG_CONFIG

VENV := target/venv/bin

.PHONY: build install package demo test test-server test-versions test-upgrade test-citus lint fuzz bench bench-citus soak clean

build:
	@scripts/setup build
	@scripts/cargo build --release --locked --package angarium --package angarium-cli

install: build
	@scripts/install "$(DESTDIR)"

package: build
	@scripts/package

demo: build
	@scripts/demo $(if $(STAY),--stay)

test: test-server
	cargo test --locked --workspace --exclude angarium

test-server: build
	@scripts/setup test
	@cargo build --locked --workspace --exclude angarium --examples
	$(VENV)/pytest --numprocesses 3 --dist worksteal $(PYTEST_ARGS)

VERSIONS ?= 15 16 17 18
test-versions:
	@scripts/test-versions $(VERSIONS)

# The commit of 0.1.0.
RELEASE := b61bf18
test-upgrade:
	rm -rf target/earlier/source && mkdir -p target/earlier/source target/earlier/target
	git archive $(RELEASE) | tar --extract --directory target/earlier/source
	ln -s ../target target/earlier/source/target
	$(MAKE) --directory target/earlier/source build
	RELEASE_SOURCE=$(CURDIR)/target/earlier/source $(MAKE) test-server PYTEST_ARGS=tests/in_place.py

test-citus: build
	@scripts/setup citus test
	$(VENV)/pytest --numprocesses 2 --citus --override-ini 'python_files=test_*.py on_citus.py' $(PYTEST_ARGS)

FUZZ_SECONDS ?= 300
fuzz:
	cargo fuzz --version || cargo install --locked cargo-fuzz
	mkdir -p target/fuzz/corpus
	cargo fuzz run --sanitizer none --target-dir target/fuzz parsers target/fuzz/corpus crates/engine/tests/parsers/inputs \
		-- -max_total_time=$(FUZZ_SECONDS) -timeout=2 -rss_limit_mb=512 -artifact_prefix=target/fuzz/

soak: build
	@scripts/setup test
	@$(VENV)/python -m bench.soak $(SOAK_ARGS)

lint: build
	@scripts/setup test lint
	cargo fmt --all --check
	scripts/cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(VENV)/pytest --timeout 900 tests/lint_sql.py tests/lint_lifetimes.py
	$(VENV)/shellcheck --external-sources scripts/* .ci/run
	PATH="$(CURDIR)/target/node/bin:$$PATH" oxlint --deny-warnings bench/baseline-job/worker.js crates/cli/portal examples/*.mjs
	PATH="$(CURDIR)/target/node/bin:$$PATH" tsc --project crates/cli/portal/jsconfig.json
	PATH="$(CURDIR)/target/node/bin:$$PATH" tsc --project examples/jsconfig.json

bench: build
	@scripts/setup test bench
	@$(VENV)/python -m bench $(BENCH_ARGS)

bench-citus: build
	@scripts/setup citus test
	@$(VENV)/python -m bench.citus

clean:
	rm -rf target bench/baseline-job/node_modules examples/node_modules
