PYTHON ?= python3
BIN := .venv/bin

.PHONY: agents mcp-servers demo test test-slow soak lint tree bench

demo: .venv/.installed
	$(BIN)/sayso demo

# More workers than cores, since tests spend much of their time waiting.
WORKERS ?= 4
# Tests start Python hundreds of times. Without cached bytecode it would compile Sayso each time.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(WORKERS) --dist worksteal

test: .venv/.installed-dev
	$(PYTEST) --both-engines-where-needed -m 'not slow' $(ARGS)

test-slow: .venv/.installed-dev
	$(PYTEST) --both-engines-where-needed -m slow $(ARGS)

# Real MCP servers, for tests/mcp. It needs npm.
mcp-servers: build/mcp-servers/.installed

build/mcp-servers/.installed: tests/mcp/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

# The hook, with the real Claude Code, Codex and Gemini CLI. It needs npm, Linux, `unshare` and `ip`.
agents: .venv/.installed-dev build/agents/.installed
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - \
		env $(PYTEST) -o python_files='check_*.py' tests/agents $(ARGS)

build/agents/.installed: tests/agents/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

SEED ?= 0
STEPS ?= 1000000
KILLS ?= 200

soak: .venv/.installed-dev
	$(PYTEST) --engine sqlite --engine postgres --hypothesis-profile soak
	$(BIN)/python -m tests.simulation --seed $(SEED) --steps $(STEPS)
	SEED=$(SEED) KILLS=$(KILLS) $(BIN)/pytest --quiet -rP --show-capture=stdout tests/crashes

lint: .venv/.installed-dev tree
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p sayso
	cd build/tree && ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

# In a venv of its own, so that the peers stay out of .venv.
bench: build/bench-venv/.installed
	build/bench-venv/bin/python -m bench $(ARGS)

build/bench-venv/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -e '.[bench]'
	@touch $@

# The package as it installs, made of links. Without it mypy checks sayso/ alone and reports success.
tree:
	@mkdir -p build/tree/sayso
	@ln -sf $(addprefix ../../../,$(filter-out %__pycache__,$(wildcard sayso/*)) bot gate sandbox storage) build/tree/sayso/
	@find -L build/tree/sayso -maxdepth 1 -type l -exec rm {} +

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/.installed
