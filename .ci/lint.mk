# `make lint`. Each source has a stamp, so that a second run checks only what changed.
# `make lint LINT=daemon/` checks only the paths that start that way.

# Not ?=, since make has a LINT of its own.
LINT :=
lint_find = $(filter $(or $(LINT:=%),%),$(sort $(shell find .ci client daemon proto systemd tests $(1))))
LINT_SOURCES = $(call lint_find,-name '*.c' -o -name '*.cpp')
LINT_HEADERS = $(call lint_find,-name '*.h' -o -name '*.hpp')
LINT_PYTHON = $(call lint_find,-name '*.py' -o -name '*.pyi')
LINT_TYPED_PYTHON = $(strip $(foreach file,$(LINT_PYTHON),$(if $(findstring /test_,$(file)),,$(file))))
LINT_SCRIPTS = $(call lint_find,-name '*.sh') $(if $(LINT),,.ci/run tests/run)
LINT_STAMPS = $(patsubst %,$(BUILD)/lint/%.ok,$(filter-out tests/bench/% $(GST_UNBUILT),$(LINT_SOURCES)))

.PHONY: lint lint-all lint-layers lint-format lint-python lint-shell format
lint:
	@$(DEPENDENCIES) check build test lint
	@$(MAKE) $(SUBMAKE_FLAGS) --keep-going lint-all
	@echo "lint: no findings"

lint-all: lint-layers lint-format lint-python lint-shell $(LINT_STAMPS) $(BENCH_PEERS:%=lint-peer-%)
	$(if $(strip $(LINT_SOURCES) $(LINT_HEADERS) $(LINT_PYTHON) $(LINT_SCRIPTS)),, \
		$(error No source's path starts with $(LINT)))
	@$(if $(filter $(GST_UNBUILT),$(LINT_SOURCES)),echo "  SKIP   the GStreamer plugin: no GStreamer headers")

# bench.mk adds the benchmark's own stamps. Its peers are checked where their headers are present.
lint-peer-%: PEER = $(filter tests/bench/peers/$*.%,$(LINT_SOURCES))
lint-peer-%:
	@$(if $(PEER),if $(CC) $(ALL_CPPFLAGS) $(BENCH_CFLAGS_$*) -M $(PEER) >/dev/null 2>&1; \
	then $(MAKE) -s $(BUILD)/lint/$(PEER).ok; else echo "  SKIP   $(PEER): no $* headers"; fi)

# After the stamps, whose compiles leave the objects that show who calls whom.
lint-layers: $(filter-out $(BUILD)/lint/tests/%,$(LINT_STAMPS))
	@.ci/layers.py $(if $(LINT),,$(BUILD)/obj)

lint-format:
	@clang-format --dry-run --Werror $(LINT_SOURCES) $(LINT_HEADERS) </dev/null

lint-python:
	@$(if $(LINT_PYTHON),flake8 $(LINT_PYTHON))
	@$(if $(LINT_TYPED_PYTHON),mypy --cache-dir=$(BUILD)/lint/mypy $(LINT_TYPED_PYTHON))

lint-shell:
	@$(if $(strip $(LINT_SCRIPTS)),shellcheck -x $(LINT_SCRIPTS))

# The default, 225,000 steps a function, would alone take CI past its ten minutes.
ANALYZER_LIMIT := -Xclang -analyzer-config -Xclang max-nodes=10000

# $(call lint_source,COMPILER,FLAGS). Without carets, clang does not count the warnings that it
# hides in system headers aloud; clang-tidy prints its own findings in full.
lint_source = $(if $(LINT_OBJECT),mkdir -p $(dir $(LINT_OBJECT)) &&) \
	$(1) $(2) -Werror -MT $@ -MF $@.d $(lint_output) $< && \
	clang-tidy --quiet $< -- $(filter-out -O% $(LIBRARY_FLAGS),$(2)) -fno-caret-diagnostics \
	$(ANALYZER_LIMIT) && touch $@
# Of a test, the compiler only lists the headers: `make warnings` compiles those with -Werror.
lint_output = -MP $(if $(filter tests/%,$<),-MM,-MMD \
	$(if $(LINT_OBJECT),-MT $(LINT_OBJECT) -c -o $(LINT_OBJECT),-g0 -S -o /dev/null))

$(BUILD)/lint/%.c.ok: %.c .clang-tidy $(BUILD)/flags
	$(call say,LINT,$<) $(call lint_source,$(CC),$(ALL_CFLAGS))

# For the products, that compile makes the very object that a build wants, and so is not done twice.
LINT_PRODUCTS := $(sort $(LIBRARY_OBJECTS) $(DAEMON_OBJECTS) $(CTL_OBJECTS) $(PYTHON_OBJECTS))
stamp_of = $(1:$(BUILD)/obj/%.o=$(BUILD)/lint/%.c.ok)
$(call stamp_of,$(LINT_PRODUCTS)): private LINT_OBJECT = $(BUILD)/obj/$*.o
$(call stamp_of,$(LIBRARY_OBJECTS)): private OBJECT_FLAGS := $(LIBRARY_FLAGS)

$(BUILD)/lint/%.cpp.ok: %.cpp .clang-tidy $(BUILD)/flags
	$(call say,LINT,$<) $(call lint_source,$(CXX),$(ALL_CXXFLAGS))

format:
	@clang-format -i $(LINT_SOURCES) $(LINT_HEADERS)
