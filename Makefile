PYTHON ?= python3
BIN := .venv/bin

.PHONY: run setup test lint platforms test-windows chromium benchmark

run: .venv/runnable
	$(BIN)/nanoloupe $(ARGS)

setup: .venv/installed

.venv/runnable: pyproject.toml requirements.txt
	$(PYTHON) scripts/install.py
	touch $@

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) scripts/install.py test cluster
	touch $@ .venv/runnable

# Two processes, since the browser's tests mostly wait.
test: setup chromium
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

platforms: setup
	$(BIN)/python -m scripts.check_platforms

test-windows: setup
	PATH="$$PATH:$(CURDIR)/$(BIN)" scripts/wine_tests.sh $(ARGS)

# Uses $NANOLOUPE_CHROMIUM or a Chromium on PATH; otherwise installs Debian's (as root) or Playwright's.
chromium: setup
	@[ -n "$$NANOLOUPE_CHROMIUM" ] || command -v chromium >/dev/null || command -v google-chrome >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null \
	     && apt-get update -qq && apt-get install -y -qq chromium fonts-dejavu-core; } \
	|| $(BIN)/playwright install chromium

benchmark: setup
	$(BIN)/python -m benchmarks $(ARGS)
