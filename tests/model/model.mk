# The protocols on their own, with no daemon; docs/internals/testing.md describes both checks.
#   make model ROWS=channel    the Spin models: every row of tests/model/checks, or those that match

ROWS ?=

.PHONY: model ledger-programs tsan-programs
model:
	@$(DEPENDENCIES) install gcc libc6-dev spin
	@tests/model/verify.sh '$(ROWS)'

# The ledger's suites with only what they call, so that another build of them takes seconds.
LEDGER_PROGRAMS := $(call programs,tests/unit/test_ledger*.c,ledger)
LEDGER_OBJECTS := $(PROTO) $(call objects,client/src/base/thread.c client/src/api/errors.c \
	tests/unit/support/ledger_fixture.c \
	$(patsubst %,tests/support/%.c,procfs scratch testing))

ledger-programs: $(LEDGER_PROGRAMS)
$(LEDGER_PROGRAMS): $(BUILD)/ledger/%: $(BUILD)/obj/tests/unit/%.o $(LEDGER_OBJECTS)
	$(call say,LINK) $(LINK) $(TEST_LIBS)

check: $(if $(filter tests/unit/test_ledger_tsan.sh,$(CHOSEN_SCRIPTS)),tsan-programs)
tsan-programs: have-check
	@$(MAKE) $(SUBMAKE_FLAGS) ledger-programs BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O1 -g'
