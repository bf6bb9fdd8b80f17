# Fault injection; docs/internals/testing.md describes it.

FAULT := $(call objects,tests/faults/fault.c)
FAULT_SUPPORT := $(FAULT) $(call objects,tests/faults/trial.c)
FAULT_SUITES := $(call programs,tests/faults/test_faults*.c,tests)
FAULT_LINK = $(LINK) $(call wrap_options,$(FAULT)) $(DAEMON_LIBS)

$(BUILD)/tests/faulty-poold: $(DAEMON_OBJECTS) $(FAULT)
	$(call say,LINK) $(FAULT_LINK)

$(FAULT_SUPPORT): | have-check
$(FAULT_SUITES): $(BUILD)/tests/%: $(BUILD)/obj/tests/faults/%.o $(FAULT_SUPPORT) \
		$(BUILD)/obj/support.a $(BUILD)/libpoolclient.a | $(BUILD)/tests/faulty-poold
	$(call say,LINK) $(FAULT_LINK) $(TEST_LIBS) -lm

# Under ASan too, which finds the leaks of memory.
.PHONY: torture-faults
torture: torture-faults
torture-faults:
	@POOLD_TORTURE=1 TEST_TIMEOUT=900 $(MAKE) check ONLY='faults*'
