# make demo    installs everything into .venv, then simulates a voyage and evaluates the baselines
# make test    installs everything into .venv, then runs the tests
# make lint    ruff, mypy and import-linter
# make bench   every benchmark; run it on an idle machine
SUITS := import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])
PYTHON ?= $(shell for name in python3 python3.12 python3.11; do \
  $$name -c '$(SUITS)' 2>/dev/null && echo $$name && exit; done; echo python3)
BIN := .venv/bin
# The camera driver's library compiles only where these are installed.
EXTRAS := dev,tracking,postgres,ray,cuda$(shell pkg-config --exists gobject-introspection-1.0 cairo 2>/dev/null && echo ,cameras)
BUILT_FROM := pyproject.toml constraints.txt setup.py CMakeLists.txt entry_points.txt \
  scripts/node.in $(wildcard msg/* srv/* include/*/* launch/*.py config/* config/*/* \
  interfaces/*.* interfaces/*/msg/*.msg reeds_ros/*/kernel/*)

.PHONY: demo test lint bench install platform

demo: install
	$(BIN)/reeds demo

# Two workers to a core, since many tests wait. A file's tests share its fixtures.
WORKERS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))
test: install
	$(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt iceoryx2
	for name in codec fanout evaluate scale calibration leaderboard annotation stepping vulkan faults; do $(BIN)/python bench/$$name.py || exit; done

install: .venv/installed-$(EXTRAS)

platform:
	@command -v $(PYTHON) >/dev/null || \
	  { echo "$(PYTHON) was not found. Install Python 3.11 or 3.12."; exit 1; }
	@$(PYTHON) scripts/check_platform.py

.venv/installed-$(EXTRAS): $(BUILT_FROM) | platform
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing. Compiling the ROS messages takes about four minutes on two cores."
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt \
	  --build-constraint constraints.txt --compile-bytecode --reinstall-package reeds_ros --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q reeds_ros
	touch $@
