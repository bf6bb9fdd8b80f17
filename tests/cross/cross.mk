# Other compilers and another machine; docs/internals/testing.md describes both targets.

.PHONY: warnings cross strict-programs

strict-programs: test-programs ledger-programs $(BENCH_OWN)

# $(call strictly,FOLDER,CC,CXX): builds every program there, with warnings as errors.
strictly = $(MAKE) $(SUBMAKE_FLAGS) --keep-going strict-programs BUILD=$(BUILD)/$(1) \
	CC='$(2)' CXX='$(3)' CFLAGS='-O2 -Werror' CXXFLAGS='-O2 -Werror'

warnings:
	@$(DEPENDENCIES) install build test clang libclang-rt-dev
	@$(call strictly,gcc,gcc,g++)
	@$(call strictly,clang,clang,clang++)
	@echo "warnings: none from gcc or clang"

ARM := aarch64-linux-gnu
SYSROOT := $(abspath $(BUILD))/sysroot/root
ARM_LIBRARIES := $(SYSROOT)/usr/lib/$(ARM)

$(BUILD)/sysroot/complete: tests/cross/sysroot.sh systemd/debian/dependencies.sh
	$(call say,FETCH,$(@D)) tests/cross/sysroot.sh $(@D) && touch $@

cross:
	@$(DEPENDENCIES) install build test gcc-$(ARM) g++-$(ARM) qemu-user
	@$(MAKE) $(BUILD)/sysroot/complete
	@PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
		PKG_CONFIG_LIBDIR=$(ARM_LIBRARIES)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
		$(call strictly,aarch64,$(ARM)-gcc --sysroot=$(SYSROOT),$(ARM)-g++ --sysroot=$(SYSROOT)) \
		AR=$(ARM)-ar OBJCOPY=$(ARM)-objcopy LDFLAGS=-Wl,-rpath-link,$(ARM_LIBRARIES)
	@for program in $(LEDGER_PROGRAMS:$(BUILD)/%=$(BUILD)/aarch64/%); do \
		qemu-aarch64 -L $(SYSROOT) $$program || exit; \
	done
