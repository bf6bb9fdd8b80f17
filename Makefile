# poold. docs/guides/building.md describes the targets and the variables.
#
# Sources are found by wildcard, and everything that is made goes under $(BUILD):
#   client/examples/NAME.c(pp)       examples/NAME
#   tests/FOLDER/test_NAME.c         tests/test_NAME, a cmocka program
#   tests/[FOLDER/]support/*.c       obj/support.a, which the suites are linked with
#   tests/programs/NAME.c(pp)        tests/programs/NAME, a program that tests start
#   tests/programs/*plugin*.c(pp)    tests/programs/NAME.so, for dlopen
# Targets that install packages do the rest in a second make, which sees what was installed.

BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
SANITIZE ?=
JOBS ?= 2
# More than that, since many suites spend their time waiting.
TEST_JOBS ?= $(shell expr $(JOBS) + 3)
OBJCOPY ?= objcopy
PKG_CONFIG ?= pkg-config
export CC CXX PKG_CONFIG

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DOCDIR ?= $(PREFIX)/share/doc/poold
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)

VERSION := $(shell sed -n 's/^.define POOLD_VERSION "\(.*\)"/\1/p' proto/wire/limits.h)
SONAME := libpoolclient.so.1

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

# ---- Flags ----

pkg = $(shell $(PKG_CONFIG) $(1) 2>/dev/null)
MSGPACK := $(if $(call pkg,--modversion msgpack-c),msgpack-c,msgpack)
MSGPACK_LIBS := $(call pkg,--libs $(MSGPACK))
DAEMON_LIBS := $(call pkg,--libs libuv) $(MSGPACK_LIBS)
CTL_LIBS := $(call pkg,--libs jansson libdw ncursesw)
TEST_LIBS := $(call pkg,--libs cmocka jansson vterm) $(MSGPACK_LIBS)

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
ALL_CPPFLAGS := -D_GNU_SOURCE -I. -Iclient/include \
	$(call pkg,--cflags libuv $(MSGPACK) jansson libdw) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 $(ALL_CPPFLAGS) -fPIC -pthread $(WARNINGS) -Wstrict-prototypes \
	-Wmissing-prototypes $(CFLAGS) $(SANITIZE_FLAGS) $(OBJECT_FLAGS)
ALL_CXXFLAGS = -std=c++11 $(ALL_CPPFLAGS) -fPIC -pthread $(WARNINGS) $(CXXFLAGS) \
	$(SANITIZE_FLAGS) $(OBJECT_FLAGS)
# No LTO, because the static library's symbols are made local in machine code.
LIBRARY_FLAGS := -fno-semantic-interposition -fno-plt -fno-lto
# A program carries the sanitizers, also for the libraries that it loads. That is clang's way; gcc's
# two shared libraries nearly double the cost of a process.
SANITIZER_RUNTIME := $(SANITIZE_FLAGS) $(if $(findstring address,$(SANITIZE)), \
	$(if $(findstring clang,$(shell $(CC) --version)),,-static-libasan -static-libubsan -rdynamic))
$(BUILD)/$(SONAME): private SANITIZER_RUNTIME :=
$(BUILD)/tests/programs/%.so: private SANITIZER_RUNTIME :=
ALL_LDFLAGS = -pthread $(SANITIZER_RUNTIME) $(OBJECT_FLAGS) -Wl,--as-needed,-z,relro,-z,now $(LDFLAGS)

# A program with any C++ in it is linked as C++.
LINKER = $(if $(filter %.cpp.o,$^),$(CXX) $(CXXFLAGS),$(CC) $(CFLAGS))
LINK = $(LINKER) $(ALL_LDFLAGS) $(filter %.o %.a %.so,$^) -o $@
# $(call rpath,/..): look for the library there, starting from the program's own folder.
rpath = -Wl,-rpath,'$$ORIGIN$(1)'

# V=1 shows whole commands.
say = @mkdir -p $(@D); $(if $(V),set -x;,printf '  %-6s %s\n' $(1) $(or $(2),$@);)
SUBMAKE_FLAGS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS)) --output-sync=target

# ---- What there is to build ----

objects = $(patsubst %.cpp,$(BUILD)/obj/%.cpp.o,$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1))))
programs = $(addprefix $(BUILD)/$(2)/,$(basename $(notdir $(wildcard $(1)))))

PROTO := $(call objects,proto/*/*.c)
# The library reads no numbers or words that people type, so it leaves these out.
INPUT_OBJECTS := $(call objects,proto/base/quantity.c proto/base/refusal.c proto/base/suggest.c)
LIBRARY_OBJECTS := $(call objects,client/src/*.c client/src/*/*.c) \
	$(filter-out $(INPUT_OBJECTS),$(PROTO))
DAEMON_OBJECTS := $(call objects,daemon/*.c daemon/*/*.c) $(PROTO)
CTL_OBJECTS := $(call objects,client/ctl/*.c client/ctl/*/*.c proto/base/*.c)
SUPPORT_SOURCES := tests/support/*.c tests/*/support/*.c
SUPPORT_OBJECTS := $(call objects,$(SUPPORT_SOURCES) daemon/config/*.c daemon/net/reply.c \
	daemon/audit/privacy_filter.c daemon/base/machine.c) $(PROTO)

LIBRARY := $(BUILD)/libpoolclient.so
PRODUCTS := $(BUILD)/poold $(BUILD)/poolctl $(LIBRARY) $(BUILD)/libpoolclient.a
EXAMPLES := $(call programs,client/examples/*.c client/examples/*.cpp,examples)
TESTS := $(call programs,tests/*/test_*.c,tests)
PLUGINS := $(call programs,tests/programs/*plugin*.c tests/programs/*plugin*.cpp,tests/programs)
HELPER_PROGRAMS := $(PLUGINS:=.so) \
	$(filter-out $(PLUGINS),$(call programs,tests/programs/*.c tests/programs/*.cpp,tests/programs))

# These have ASan in every build, to show that the library needs none. Plain `make` leaves them
# out, and the C++ examples too, so that it needs only a C compiler.
ASAN_SOURCES := client/examples/use_after_release.c $(wildcard tests/programs/*asan*.c)
ASAN_PROGRAMS := $(BUILD)/examples/use_after_release \
	$(call programs,tests/programs/*asan*.c,tests/programs)
PLAIN_EXAMPLES := $(filter-out $(ASAN_PROGRAMS),$(call programs,client/examples/*.c,examples))

.PHONY: all products examples test-programs clean FORCE
all: products $(PLAIN_EXAMPLES)
products: $(PRODUCTS)
examples: $(EXAMPLES)
test-programs: $(PRODUCTS) $(EXAMPLES) $(HELPER_PROGRAMS) $(TESTS)

clean:
	rm -rf $(BUILD)

# ---- Compiling ----

DEPENDENCIES := systemd/debian/dependencies.sh

.PHONY: have-build have-check
have-build:
	@$(DEPENDENCIES) check build
have-check:
	@$(DEPENDENCIES) check build test

# Rewritten only when the flags differ from the last build's, which then rebuilds everything.
FLAGS := $(subst ','\'',$(CC) $(CXX) $(ALL_CFLAGS) $(ALL_CXXFLAGS) $(LIBRARY_FLAGS) $(ALL_LDFLAGS))
$(BUILD)/flags: FORCE | have-build
	@mkdir -p $(@D)
	@printf '%s\n' '$(FLAGS)' | cmp -s - $@ || printf '%s\n' '$(FLAGS)' >$@

$(LIBRARY_OBJECTS): private OBJECT_FLAGS := $(LIBRARY_FLAGS)
$(call objects,$(ASAN_SOURCES)) $(ASAN_PROGRAMS): private OBJECT_FLAGS := -g -fsanitize=address
# Optimising the suites takes longer than running them. -O1 still inlines the library's fast path,
# which ASan's builds never take.
$(call objects,tests/*/test_*.c $(SUPPORT_SOURCES)): private OBJECT_FLAGS := \
	$(if $(findstring address,$(SANITIZE)),-O0,-O1) -g1
$(call objects,tests/*/test_*.c $(SUPPORT_SOURCES) tests/programs/*.c tests/programs/*.cpp): | have-check

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	$(call say,CC,$<) $(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/%.cpp.o: %.cpp $(BUILD)/flags
	$(call say,CXX,$<) $(CXX) $(ALL_CXXFLAGS) -MMD -MP -c $< -o $@

# ---- Linking ----

$(BUILD)/poold: $(DAEMON_OBJECTS)
	$(call say,LINK) $(LINK) $(DAEMON_LIBS)

# nodelete: the library's fork handlers and thread destructors must outlive a dlclose.
# A sanitizer's runtime may come from the program, so only a plain build resolves every symbol.
LIBRARY_LDFLAGS := -shared -Wl,-soname,$(SONAME),--version-script=client/src/poolclient.map \
	-Wl,-z,nodelete $(if $(findstring -fsanitize,$(SANITIZE_FLAGS) $(CFLAGS)),,-Wl,--no-undefined)
$(BUILD)/$(SONAME): $(LIBRARY_OBJECTS) client/src/poolclient.map
	$(call say,LINK) $(LINK) $(LIBRARY_LDFLAGS) $(MSGPACK_LIBS)

$(LIBRARY): $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

# One object, so that the library's inner names can be local and never clash with a program's.
$(BUILD)/libpoolclient.a: $(LIBRARY_OBJECTS)
	$(call say,AR) $(CC) -r -nostdlib $^ -o $(BUILD)/obj/poolclient.o && \
		$(OBJCOPY) --wildcard --keep-global-symbol='poold_*' $(BUILD)/obj/poolclient.o && \
		rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/poolclient.o

$(BUILD)/poolctl: $(CTL_OBJECTS) $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath) $(CTL_LIBS)

.SECONDARY: $(call objects,client/examples/*.c client/examples/*.cpp)
$(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.o $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath,/..) -lm
$(BUILD)/examples/%: $(BUILD)/obj/client/examples/%.cpp.o $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath,/..)

$(BUILD)/obj/support.a: $(SUPPORT_OBJECTS)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

.SECONDEXPANSION:
$(BUILD)/tests/test_%: $$(call objects,tests/*/test_$$*.c) $(BUILD)/obj/support.a $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath,/..) $(TEST_LIBS) -lm -ldl

$(BUILD)/tests/programs/%.so: $(BUILD)/obj/tests/programs/%.o $(LIBRARY)
	$(call say,LINK) $(LINK) -shared $(call rpath,/../..)
$(BUILD)/tests/programs/%.so: $(BUILD)/obj/tests/programs/%.cpp.o $(LIBRARY)
	$(call say,LINK) $(LINK) -shared $(call rpath,/../..)
$(BUILD)/tests/programs/%: $(BUILD)/obj/tests/programs/%.o $(BUILD)/obj/support.a $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath,/../..) $(TEST_LIBS) -ldl
$(BUILD)/tests/programs/%: $(BUILD)/obj/tests/programs/%.cpp.o $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath,/../..) -ldl

# ---- Installing ----

INSTALL ?= install
LDCONFIG ?= ldconfig
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
relative = $(shell realpath -sm --relative-to='$(1)' '$(2)')
# Empty where the system finds the library by itself.
INSTALL_RPATH ?= $(call rpath,/$(call relative,$(BINDIR),$(LIBDIR)))

refresh_linker = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || $(LDCONFIG))
# Makes only the folders that are missing: `install -d` would reset the mode of the others.
folders = umask 022 && mkdir -p

# $(call fill,TEMPLATE,PATH) installs a template with each @NAME@ replaced, so that one build
# serves any PREFIX.
FILLED := PREFIX BINDIR LIBDIR INCLUDEDIR SYSCONFDIR DOCDIR VERSION SONAME MSGPACK_LIBS \
	CMAKE_TO_INCLUDEDIR POINTER_SIZE
fill = sed $(foreach name,$(FILLED),-e 's|@$(name)@|$(subst &,\&,$(strip $($(name))))|g') $(1) \
	>'$(DESTDIR)$(2)' && chmod 644 '$(DESTDIR)$(2)'

.PHONY: install install-programs uninstall
install: install-library install-programs install-service install-manual
	@$(refresh_linker)
	@echo "Installed poold $(VERSION) under $(DESTDIR)$(PREFIX)"

# poolctl is linked again, to look for the library in LIBDIR as seen from BINDIR.
install-programs: products
	@$(folders) '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(COMPLETIONDIR)'
	$(INSTALL) -m 644 client/ctl/completion.sh '$(DESTDIR)$(COMPLETIONDIR)/poolctl'
	ln -sf poolctl '$(DESTDIR)$(COMPLETIONDIR)/poold'
	$(INSTALL) -m 755 $(BUILD)/poold '$(DESTDIR)$(BINDIR)'
	@$(CC) $(CFLAGS) $(ALL_LDFLAGS) $(CTL_OBJECTS) $(LIBRARY) $(CTL_LIBS) \
		$(INSTALL_RPATH) -o '$(DESTDIR)$(BINDIR)/poolctl'
	chmod 755 '$(DESTDIR)$(BINDIR)/poolctl'

uninstall: uninstall-library uninstall-service uninstall-manual
	rm -f $(foreach file,poold poolctl,'$(DESTDIR)$(BINDIR)/$(file)' '$(DESTDIR)$(COMPLETIONDIR)/$(file)')
	@rmdir '$(DESTDIR)$(CMAKEDIR)' '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(SYSCONFDIR)/poold' \
		2>/dev/null || true
	@$(refresh_linker)

include client/packaging/install.mk systemd/install.mk docs/manual.mk systemd/debian/deb.mk

# ---- Testing, the demo and the benchmark ----

# ONLY="config ctl* audit/" picks test_config.c, test_ctl*.c and all of tests/audit/.
ONLY ?= *
CHOSEN_STEMS := $(foreach name,$(ONLY),tests/$(if $(filter %/,$(name)),$(name)test_*,*/test_$(name)))
CHOSEN := $(sort $(call programs,$(CHOSEN_STEMS:=.c),tests))
# These test fast paths, which the library never takes under ASan.
PLAIN_ONLY := %_cache %_caches %_circuit %_circuits %_eviction %_eviction_stress
CHOSEN_SCRIPTS := $(sort $(wildcard $(CHOSEN_STEMS:=.sh)))

.PHONY: test check check-programs demo bench
test:
	@$(DEPENDENCIES) install build test fuzz
	@$(MAKE) check

check: have-check
	$(if $(CHOSEN)$(CHOSEN_SCRIPTS),,$(error No suite matches ONLY=$(ONLY); leave out "test_" and the suffix))
	@$(MAKE) $(SUBMAKE_FLAGS) check-programs
	@$(MAKE) $(SUBMAKE_FLAGS) check-programs BUILD=$(BUILD)/asan SANITIZE=address,undefined \
		CFLAGS='-O0 -g1' CXXFLAGS='-O0 -g1'
	@POOLD_BUILD=$(BUILD) tests/run -j $(TEST_JOBS) $(CHOSEN_SCRIPTS) $(CHOSEN) \
		$(patsubst $(BUILD)/%,$(BUILD)/asan/%,$(filter-out $(PLAIN_ONLY),$(CHOSEN)))

check-programs: $(PRODUCTS) $(EXAMPLES) $(HELPER_PROGRAMS) $(CHOSEN)

demo:
	@$(DEPENDENCIES) install build
	@$(MAKE) $(SUBMAKE_FLAGS) all
	@client/examples/demo.sh $(BUILD)

-include tests/bench/bench.mk

bench:
	@$(DEPENDENCIES) install build $(BENCH_PACKAGES)
	@$(MAKE) run-bench

include tests/unit/unit.mk
include tests/model/model.mk tests/cross/cross.mk tests/crash/torture.mk tests/compat/compat.mk
include client/python/python.mk tests/python/matrix.mk tests/python/torch.mk
include client/gstreamer/gstreamer.mk tests/fuzz/fuzz.mk tests/faults/faults.mk
-include .ci/lint.mk
-include $(shell find $(BUILD)/obj $(BUILD)/lint -name '*.d' 2>/dev/null)
