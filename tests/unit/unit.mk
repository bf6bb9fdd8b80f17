# This suite tests a module of the library whose names the library does not export.
$(BUILD)/tests/test_payload: $(call objects,client/src/model/payload.c client/src/base/*.c) $(PROTO)
# So does this one, which also counts that module's calls of the system's unwinder.
$(BUILD)/tests/test_stack: $(call objects,client/src/base/*.c) $(PROTO)
$(BUILD)/tests/test_stack: private OBJECT_FLAGS := -Wl,--wrap=backtrace
$(BUILD)/tests/test_stack: | $(BUILD)/tests/programs/calling_plugin.so
$(BUILD)/tests/test_bench_verdict: $(call objects,tests/bench/driver/verdict.c)
