# The libFuzzer targets; docs/internals/testing.md describes them.
#   make fuzz FUZZ="config ledger" FUZZ_SECONDS=60

FUZZ_TARGETS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ ?= $(FUZZ_TARGETS)
FUZZ_SECONDS ?= 600

# $(call build_fuzzers,FOLDER,OPTIMISATION). Comparisons are not traced: that is slow, and of little
# use where numbers are text.
build_fuzzers = $(MAKE) $(SUBMAKE_FLAGS) fuzzers BUILD=$(BUILD)/$(1) CC=clang \
	SANITIZE=address,undefined CFLAGS='$(2) -gline-tables-only -fsanitize-coverage=$(FUZZ_COVERAGE)'
FUZZ_COVERAGE := inline-8bit-counters,pc-table

.PHONY: fuzz quick-fuzzers fuzzers
fuzz:
	@$(DEPENDENCIES) install build fuzz
	+@$(call build_fuzzers,fuzz,-O1)
	@for target in $(FUZZ); do \
		tests/fuzz/run.sh $(BUILD)/fuzz $$target -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

# For a few seconds of running, it is the compiling that counts.
check: $(if $(filter tests/fuzz/test_fuzz.sh,$(CHOSEN_SCRIPTS)),quick-fuzzers)
quick-fuzzers:
	@$(DEPENDENCIES) check build fuzz
	+@$(call build_fuzzers,quick-fuzz,-O0)

# ---- In that second make ----

FUZZERS := $(FUZZ_TARGETS:%=$(BUILD)/fuzz-%)
fuzzers: $(FUZZERS)

harness = $(call objects,$(1:%=tests/fuzz/harness/%.c))
# Mocks and commands cannot choose their parameters, and leave some unused.
# Only the product's coverage counts.
$(BUILD)/lint/tests/fuzz/%: private OBJECT_FLAGS := -Wno-unused-parameter
$(BUILD)/obj/tests/fuzz/%: private OBJECT_FLAGS := -Wno-unused-parameter \
	-fno-sanitize-coverage=$(FUZZ_COVERAGE)

# $(call wrap_options,OBJECTS): gives the linker a --wrap option for each mock that they define.
wrap_options = $$(nm $(1) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')
# $(call one_object,OBJECTS,MOCKS)
one_object = $(CC) -r -nostdlib -Wl,--force-group-allocation $(call wrap_options,$(2)) $(1) -o $@

$(BUILD)/daemon.o: $(DAEMON_OBJECTS) $(call harness,daemon_*)
	$(call say,LINK) $(call one_object,$(DAEMON_OBJECTS),$(call harness,daemon_*)) && \
		$(OBJCOPY) --redefine-sym main=daemon_main --keep-global-symbol=daemon_main \
		--rename-section .data=daemon_data --rename-section .bss=daemon_bss $@

$(BUILD)/library.o: $(LIBRARY_OBJECTS) $(call harness,library)
	$(call say,LINK) $(call one_object,$(LIBRARY_OBJECTS),$(call harness,library)) && \
		$(OBJCOPY) --wildcard --keep-global-symbol='poold_*' $@

FUZZ_DAEMON := $(BUILD)/daemon.o $(call harness,daemon_* script raw_client)
$(BUILD)/fuzz-config: $(call objects,daemon/config/*.c daemon/base/machine.c)
$(BUILD)/fuzz-requests: $(FUZZ_DAEMON)
$(BUILD)/fuzz-replies: $(FUZZ_DAEMON) $(BUILD)/library.o $(call harness,library mock_replies)
$(BUILD)/fuzz-ledger: $(FUZZ_DAEMON) $(BUILD)/library.o $(call harness,library ledger_fixture)

$(FUZZERS): $(BUILD)/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o $(call harness,mutate) $(PROTO)
	$(call say,LINK) $(LINK) -fsanitize=fuzzer $(call wrap_options,$<) $(DAEMON_LIBS)
