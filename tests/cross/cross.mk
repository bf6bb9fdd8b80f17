# Other compilers and other platforms; docs/internals/testing.md describes the targets.

.PHONY: warnings cross musl 32-bit strict-programs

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
	$(call say,FETCH,$(@D)) tests/cross/sysroot.sh $(@D) arm64 && touch $@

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

# ---- Clients on other platforms, with the native daemon ----

# $(call tour,FOLDER,CC): runs tests/library/guest/tour.c against the library in that folder, linked
# in and as a plugin.
tour = $(2) -O2 -Wall -Werror -pthread -Iclient/include -fPIC -shared tests/library/guest/tour.c \
		-L$(1) -lpoolclient -Wl,-rpath,$(abspath $(1)) -o $(1)/tour.so && \
	$(2) -pthread tests/library/guest/host.c -o $(1)/host && \
	$(2) -O2 -pthread -Iclient/include -DTOUR_MAIN tests/library/guest/tour.c \
		-L$(1) -lpoolclient -Wl,-rpath,$(abspath $(1)) -o $(1)/tour && \
	$(BUILD)/poolctl run -- $(1)/tour && $(BUILD)/poolctl run -- $(1)/host $(1)/tour.so tour 1

# musl-gcc sees none of the machine's headers, so it is given the kernel's and msgpack's.
MUSL := $(abspath $(BUILD))/musl
musl: products
	@$(DEPENDENCIES) install musl-tools
	@mkdir -p $(MUSL)/include && ln -sf /usr/include/linux /usr/include/asm-generic \
		/usr/include/$$($(CC) -print-multiarch)/asm /usr/include/msgpack* $(MUSL)/include
	@musl-gcc -fPIC -fno-builtin -c tests/cross/fortify.c -o $(MUSL)/fortify.o
	@$(MAKE) $(SUBMAKE_FLAGS) $(MUSL)/libpoolclient.so BUILD=$(MUSL) CC=musl-gcc CFLAGS='-O2 -Werror' \
		CPPFLAGS='-isystem $(MUSL)/include' \
		MSGPACK_LIBS="$(MUSL)/fortify.o $$($(CC) -print-file-name=$(MSGPACK_LIBS:-l%=lib%.a))"
	@$(call tour,$(MUSL),musl-gcc)
	@echo "musl: passed"

I386 := i686-linux-gnu
I386_ROOT := $(abspath $(BUILD))/sysroot-i386/root
I386_LIBRARIES := $(I386_ROOT)/usr/lib/i386-linux-gnu
I386_CC := $(I386)-gcc --sysroot=$(I386_ROOT) -D_TIME_BITS=64 -D_FILE_OFFSET_BITS=64 \
	-L$(I386_LIBRARIES) -Wl,--dynamic-linker=$(I386_LIBRARIES)/ld-linux.so.2 \
	-Wl,--disable-new-dtags,-rpath,$(I386_LIBRARIES)
I386_SUITES := $(addprefix $(BUILD)/i386/tests/test_,acquire release waiting interrupt threads \
	thread_cache batch_cache channel_circuit two_way_circuit \
	channel_queue channel_broadcast channel_waiting ticket_claim ticket_share)

$(BUILD)/sysroot-i386/complete: tests/cross/sysroot.sh systemd/debian/dependencies.sh
	$(call say,FETCH,$(@D)) tests/cross/sysroot.sh $(@D) i386 && touch $@

32-bit: products
	@$(DEPENDENCIES) install build test gcc-$(I386) libc6-dev-i386-cross
	@$(MAKE) $(BUILD)/sysroot-i386/complete
	@$(MAKE) $(SUBMAKE_FLAGS) $(I386_SUITES) $(BUILD)/i386/tests/programs/late_loader \
		BUILD=$(BUILD)/i386 CC='$(I386_CC)' CFLAGS=-O2
	@$(call tour,$(BUILD)/i386,$(I386_CC))
	@ln -sf ../poold ../poolctl $(BUILD)/i386
	@tests/run -j $(TEST_JOBS) $(I386_SUITES)
