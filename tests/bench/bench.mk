# The benchmark; docs/reference/performance.md describes it.
#   make bench BENCH_ARGS='--rounds 3 direct'   installs the peers first; run-bench installs nothing
#   make run-bench AGAINST=../old/build         also compares each row with that build
#   make bench-plot                             draws the last run's headline rows for the docs

BENCH_PACKAGES := g++ libdpdk-dev libnuma-dev libbsd-dev iceoryx libiceoryx-binding-c-dev libboost-dev \
	python3-dev python3-numpy python3-torch
BENCH_ARGS ?=
AGAINST ?=
AGAINST_INCLUDE ?= $(AGAINST)/../client/include

BENCH := $(BUILD)/bench
BENCH_OWN := $(addprefix $(BENCH)/,bench probe poold echo futex malloc)
BENCH_PEERS := dpdk iceoryx boost
BENCH_SOURCES := $(wildcard tests/bench/*/*.c tests/bench/*/*.cpp)

# ---- The peers' flags ----

BENCH_CFLAGS_dpdk = $(patsubst -I%,-isystem %,$(call pkg,--cflags libdpdk))
# Only these archives, so that no device driver loads.
BENCH_LIBS_dpdk = $(call pkg,--libs-only-L libdpdk) -Wl,--whole-archive \
	$(patsubst %,-l:librte_%.a,eal mempool mempool_ring ring telemetry kvargs) \
	-Wl,--no-whole-archive -lnuma -lbsd -ldl -lm
BENCH_CFLAGS_iceoryx = $(addprefix -isystem ,$(lastword $(wildcard /usr/include/iceoryx/v*)))
BENCH_LIBS_iceoryx = -liceoryx_binding_c
BENCH_LIBS_boost = -lrt
BENCH_LIBS_bench = -lm

# -fPIE, as in any program: -fPIC would slow the thread-local lookup in DPDK's inlined calls.
$(BUILD)/obj/tests/bench/% $(BUILD)/lint/tests/bench/%: private OBJECT_FLAGS = -fPIE \
	$(BENCH_CFLAGS_$(firstword $(subst ., ,$(@F))))

# ---- Building and running ----

bench_objects = $(call objects,$(addprefix tests/bench/,$(1)))
BENCH_HARNESS := $(call bench_objects,harness/clock.c harness/params.c harness/process.c)
BENCH_LOOP_SOURCES := peers/peer.c peers/handoff.c peers/contention.c peers/tail.c peers/eviction.c
BENCH_LOOP := $(call bench_objects,$(BENCH_LOOP_SOURCES)) $(BENCH_HARNESS)
BENCH_DAEMON := $(call bench_objects,harness/daemon.c harness/idle_clients.c harness/other_pools.c \
	harness/top.c) $(LIBRARY)

$(BENCH)/bench: $(call bench_objects,driver/*.c) $(BENCH_HARNESS)
$(BENCH)/probe: $(call bench_objects,probe/*.c) $(BENCH_HARNESS) $(BENCH_DAEMON)
$(BENCH)/poold: $(call bench_objects,peers/poold.c peers/exported.c peers/messages.c) $(BENCH_LOOP) \
	$(BENCH_DAEMON)
$(BENCH)/echo: $(call bench_objects,peers/echo.c) $(BENCH_LOOP)
$(BENCH)/futex: $(call bench_objects,peers/futex.c) $(BENCH_LOOP)
$(BENCH)/malloc: $(call bench_objects,peers/malloc.c) $(BENCH_LOOP)
$(BENCH)/dpdk: $(call bench_objects,peers/dpdk.c) $(BENCH_LOOP)
$(BENCH)/iceoryx: $(call bench_objects,peers/iceoryx.c) $(BENCH_LOOP)
$(BENCH)/boost: $(call bench_objects,peers/boost.cpp) $(BENCH_LOOP)

$(BENCH_OWN) $(BENCH_PEERS:%=$(BENCH)/%):
	$(call say,LINK) $(LINK) $(call rpath,/..) $(BENCH_LIBS_$(@F))

BENCH_NEEDS_ml = $(PYTHON) -c 'import torch' &&
$(BENCH)/python $(BENCH)/ml: python
	$(call say,WRITE) $(BENCH_NEEDS_$(@F)) \
		printf '#!/bin/sh\nPYTHONPATH="%s" OPENBLAS_NUM_THREADS=1 exec "%s" "%s" "$$@"\n' \
		'$(abspath $(BUILD)/python)' '$(PYTHON)' '$(abspath tests/bench/peers/$(@F).py)' >$@ && \
		chmod +x $@

# Another build's fast paths are in its headers, so these two programs are compiled again for it.
# OTHER_BUILD leaves out what the first release lacks.
BENCH_OTHER := $(BUILD)/against
BENCH_OTHER_poold := peers/poold.c peers/exported.c $(BENCH_LOOP_SOURCES)
BENCH_OTHER_probe := probe/*.c
$(BENCH_OTHER)/bench/%: FORCE
	$(call say,CC) ln -sf $(abspath $(AGAINST)/poold $(AGAINST)/poolctl) $(BENCH_OTHER) && \
		$(CC) -DOTHER_BUILD -I$(AGAINST_INCLUDE) $(ALL_CFLAGS) -fPIE $(ALL_LDFLAGS) -o $@ \
		$(wildcard $(addprefix tests/bench/,$(BENCH_OTHER_$*) harness/*.c)) \
		$(AGAINST)/libpoolclient.so -Wl,-rpath,$(abspath $(AGAINST))

.PHONY: bench-programs run-bench bench-plot
# A peer that does not build is left out, and its rows say so.
bench-programs: $(BUILD)/poold $(BUILD)/poolctl $(BENCH_OWN)
	@for peer in $(BENCH_PEERS) python ml; do \
		$(MAKE) $(BENCH)/$$peer >$(BENCH)/$$peer.log 2>&1 && continue; \
		rm -f $(BENCH)/$$peer; \
		echo "$$peer was not built: see $(BENCH)/$$peer.log. \`make bench\` installs the peers."; \
	done

run-bench: bench-programs $(if $(AGAINST),$(BENCH_OTHER)/bench/poold $(BENCH_OTHER)/bench/probe)
	@$(BENCH)/bench --results $(BENCH)/results.tsv $(if $(AGAINST),--against $(BENCH_OTHER)) \
		$(BENCH_ARGS)

bench-plot:
	$(PYTHON) tests/bench/plot.py $(BENCH)/results.tsv docs/reference/performance.svg

# ---- Linting ----

# The sources that need no peer's headers. LINT counts only from the command line: make has its own.
BENCH_LINT := $(if $(filter command,$(origin LINT)),$(LINT:=%))
BENCH_PEER_SOURCES := $(foreach peer,$(BENCH_PEERS),tests/bench/peers/$(peer).%)
lint-all: $(patsubst %,$(BUILD)/lint/%.ok, \
	$(filter $(or $(BENCH_LINT),%),$(filter-out $(BENCH_PEER_SOURCES),$(BENCH_SOURCES))))
