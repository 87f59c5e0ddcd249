# Every target first installs what it needs, on Debian, and names what is missing elsewhere.
PG_CONFIG ?= pg_config
export PG_CONFIG

VENV := target/venv/bin

.PHONY: build install demo test lint bench clean

build:
	@scripts/setup build
	@scripts/cargo build --release --locked --package angarium --package angarium-cli

install: build
	@scripts/install "$(DESTDIR)"

demo: build
	@scripts/demo $(if $(STAY),--stay)

test: build
	@scripts/setup test
	cargo test --locked --package angarium-core
	$(VENV)/pytest $(PYTEST_ARGS)

lint:
	@scripts/setup build test lint
	cargo fmt --all --check
	scripts/cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(VENV)/shellcheck --external-sources scripts/* .ci/run
	PATH="$(CURDIR)/target/node/bin:$$PATH" oxlint --deny-warnings bench/baseline-job/worker.js crates/cli/portal
	PATH="$(CURDIR)/target/node/bin:$$PATH" tsc --project crates/cli/portal/jsconfig.json

bench: build
	@scripts/setup test bench
	@$(VENV)/python -m bench $(BENCH_ARGS)

clean:
	rm -rf target bench/baseline-job/node_modules
