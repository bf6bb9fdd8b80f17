# The long forms of the suites. Each reads POOLD_TORTURE, or its own variables.

TORTURED := $(call programs,$(patsubst %,tests/crash/test_%.c, \
	crash_points_* corruption_caches eviction_stress slow_holders random_sequences soak uptime),tests)

.PHONY: torture torture-suites
torture: torture-suites

torture-suites: have-check
	@$(MAKE) $(SUBMAKE_FLAGS) $(PRODUCTS) $(TORTURED)
	@export POOLD_TORTURE=1 POOLD_BUILD=$(BUILD) POOLD_CALLS=$${POOLD_CALLS:-300000} \
		POOLD_SEED=$${POOLD_SEED:-$$(date +%s)}; \
	for program in $(TORTURED); do $$program || status=1; done; exit $${status:-0}

SOAK_SECONDS ?= 600

.PHONY: soak
soak: have-check
	@$(MAKE) $(SUBMAKE_FLAGS) $(PRODUCTS) $(BUILD)/tests/test_soak
	@POOLD_SOAK_SECONDS=$(SOAK_SECONDS) POOLD_BUILD=$(BUILD) $(BUILD)/tests/test_soak 'kills_and_stops*'
