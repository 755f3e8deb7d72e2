PYTHON ?= python3
SHARED ?= ../shared
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT := $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq

.PHONY: demo test lint bench system

demo: .venv/cart
	$(BIN)/edge-node demo

test: system .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: system .venv/dev
	$(BIN)/python -m bench.accuracy geometry consumer no-fix blind starter --shared $(SHARED)
	$(BIN)/python -m bench.accuracy rows --seed 5000 --shared $(SHARED)
	$(BIN)/python -m bench.crew
	$(BIN)/python -m bench.live --shared $(SHARED)
	$(BIN)/python -m bench.live --shared $(SHARED) --model starter

# Ubuntu has Chromium only as a snap; without one, the test that needs it says so and skips.
system:
	@test -x /usr/sbin/gpsd && command -v git >/dev/null || { $(APT) gpsd git; }
	@command -v chromium >/dev/null || ! grep -qx ID=debian /etc/os-release || { $(APT) chromium; }

$(BIN)/pip:
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || { $(APT) python3-venv; }
	$(PYTHON) -m venv .venv

.venv/cart: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	@touch $@ .venv/cart
