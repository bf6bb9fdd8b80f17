# This suite tests a module of the library whose names the library does not export.
$(BUILD)/tests/test_payload: $(call objects,client/src/model/payload.c client/src/base/*.c) $(PROTO)
