# `make install` and `make uninstall`. The package files and units are made here, from templates,
# so that one build serves any PREFIX.

INSTALL ?= install
LDCONFIG ?= ldconfig
MANDIR ?= $(PREFIX)/share/man
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
USERUNITDIR ?= $(PREFIX)/lib/systemd/user
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
CMAKEDIR := $(LIBDIR)/cmake/poolclient
CONFIG := $(DESTDIR)$(SYSCONFDIR)/poold/poold.conf
CONFIG_EXAMPLE := $(DESTDIR)$(DOCDIR)/poold.conf.example
PUBLIC_HEADERS := $(notdir $(wildcard client/include/*))
units_in = $(notdir $(wildcard $(1)/*.service $(1)/*.socket $(1)/*.timer))
UNITS := $(call units_in,systemd)
USER_UNITS := $(call units_in,systemd/user)
SYSUSERS := $(basename $(notdir $(wildcard systemd/*.sysusers)))
DOCUMENTS := $(notdir $(wildcard docs/*.md docs/*.yml))
MANUALS := $(basename $(notdir $(wildcard docs/man/*.scd)))
# Each of these gets a link to the library's page.
FUNCTIONS = $(filter-out %_at,$(shell sed -n 's/^ *\(poold_.*\);/\1/p' client/src/poolclient.map))
CMAKE_FILES := poolclientConfig.cmake poolclientConfigVersion.cmake

relative = $(shell realpath -sm --relative-to='$(1)' '$(2)')
CMAKE_TO_INCLUDEDIR = $(call relative,$(CMAKEDIR),$(INCLUDEDIR))
# Asked once, at its first use.
POINTER_SIZE = $(eval POINTER_SIZE := \
	$$(shell echo __SIZEOF_POINTER__ | $$(CC) $$(CFLAGS) -E -P -))$(POINTER_SIZE)

# $(call fill,TEMPLATE,PATH) installs a template with each @NAME@ replaced.
FILLED := PREFIX BINDIR LIBDIR INCLUDEDIR SYSCONFDIR DOCDIR VERSION SONAME MSGPACK_LIBS \
	CMAKE_TO_INCLUDEDIR POINTER_SIZE
fill = sed $(foreach name,$(FILLED),-e 's|@$(name)@|$(subst &,\&,$(strip $($(name))))|g') $(1) \
	>'$(DESTDIR)$(2)' && chmod 644 '$(DESTDIR)$(2)'

manual_path = $(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)
# Empty where the system finds the library by itself.
INSTALL_RPATH ?= $(call rpath,/$(call relative,$(BINDIR),$(LIBDIR)))

refresh_linker = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || $(LDCONFIG))
# Makes only the folders that are missing: `install -d` would reset the mode of the others.
folders = umask 022 && mkdir -p

products check-programs: $(MANUALS:%=$(BUILD)/man/%)
$(BUILD)/man/%: docs/man/%.scd | have-build
	$(call say,SCDOC,$<) scdoc <$< >$@

.PHONY: install install-library install-programs install-service install-manual uninstall
install: install-library install-programs install-service install-manual
	@$(refresh_linker)
	@echo "Installed poold $(VERSION) under $(DESTDIR)$(PREFIX)"

install-library: products
	@$(folders) '$(DESTDIR)$(INCLUDEDIR)' '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(CMAKEDIR)'
	$(INSTALL) -m 644 $(PUBLIC_HEADERS:%=client/include/%) '$(DESTDIR)$(INCLUDEDIR)'
	$(INSTALL) -m 644 $(BUILD)/$(SONAME) $(BUILD)/libpoolclient.a '$(DESTDIR)$(LIBDIR)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libpoolclient.so'
	@$(call fill,client/packaging/poolclient.pc.in,$(LIBDIR)/pkgconfig/poolclient.pc)
	@$(foreach file,$(CMAKE_FILES),$(call fill,client/packaging/$(file).in,$(CMAKEDIR)/$(file)) &&) :

# poolctl is linked again, to look for the library in LIBDIR as seen from BINDIR.
install-programs: products
	@$(folders) '$(DESTDIR)$(BINDIR)' '$(DESTDIR)$(COMPLETIONDIR)'
	$(INSTALL) -m 644 client/packaging/completion.sh '$(DESTDIR)$(COMPLETIONDIR)/poolctl'
	ln -sf poolctl '$(DESTDIR)$(COMPLETIONDIR)/poold'
	$(INSTALL) -m 755 $(BUILD)/poold '$(DESTDIR)$(BINDIR)'
	@$(CC) $(CFLAGS) $(ALL_LDFLAGS) $(CTL_OBJECTS) $(LIBRARY) $(CTL_LIBS) \
		$(INSTALL_RPATH) -o '$(DESTDIR)$(BINDIR)/poolctl'
	chmod 755 '$(DESTDIR)$(BINDIR)/poolctl'

# A config that still equals the installed example was never edited, and is ours to replace.
install-service: products
	@$(folders) '$(DESTDIR)$(UNITDIR)' '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(SYSCONFDIR)/poold' \
		'$(DESTDIR)$(USERUNITDIR)' '$(DESTDIR)$(SYSUSERSDIR)'
	@$(foreach unit,$(UNITS),$(call fill,systemd/$(unit),$(UNITDIR)/$(unit)) &&) :
	@$(foreach unit,$(USER_UNITS),$(call fill,systemd/user/$(unit),$(USERUNITDIR)/$(unit)) &&) :
	@$(foreach name,$(SYSUSERS),$(call fill,systemd/$(name).sysusers,$(SYSUSERSDIR)/$(name).conf) &&) :
	@if [ -L '$(CONFIG)' ] || { [ -e '$(CONFIG)' ] && ! cmp -s '$(CONFIG)' '$(CONFIG_EXAMPLE)'; }; \
	then echo "Keeping your $(CONFIG)"; \
	elif [ -e '$(CONFIG)' ]; then cat systemd/poold.conf >'$(CONFIG)'; \
	else $(INSTALL) -m 644 systemd/poold.conf '$(CONFIG)'; fi
	$(INSTALL) -m 644 systemd/poold.conf '$(CONFIG_EXAMPLE)'

install-manual: products
	@$(folders) '$(DESTDIR)$(DOCDIR)' \
		$(foreach page,$(MANUALS),'$(DESTDIR)$(dir $(call manual_path,$(page)))')
	@$(INSTALL) -m 644 $(DOCUMENTS:%=docs/%) '$(DESTDIR)$(DOCDIR)'
	@$(foreach page,$(MANUALS),$(call fill,$(BUILD)/man/$(page),$(call manual_path,$(page))) &&) :
	@cd '$(DESTDIR)$(MANDIR)/man3' && umask 022 && for name in $(FUNCTIONS); do \
		echo '.so man3/libpoolclient.3' >$$name.3 || exit; done

uninstall:
	@rm -f $(foreach page,$(MANUALS) $(FUNCTIONS:=.3),'$(DESTDIR)$(call manual_path,$(page))') \
		$(foreach file,$(DOCUMENTS),'$(DESTDIR)$(DOCDIR)/$(file)')
	@if [ ! -L '$(CONFIG)' ] && cmp -s '$(CONFIG)' '$(CONFIG_EXAMPLE)'; then rm '$(CONFIG)'; \
	elif [ -e '$(CONFIG)' ]; then echo "Keeping your $(CONFIG)"; fi
	rm -f '$(CONFIG_EXAMPLE)' $(foreach file,poold poolctl,'$(DESTDIR)$(BINDIR)/$(file)') \
		$(foreach file,$(PUBLIC_HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(file)') \
		$(foreach file,$(SONAME) libpoolclient.so libpoolclient.a,'$(DESTDIR)$(LIBDIR)/$(file)') \
		'$(DESTDIR)$(LIBDIR)/pkgconfig/poolclient.pc' \
		$(foreach file,$(CMAKE_FILES),'$(DESTDIR)$(CMAKEDIR)/$(file)') \
		$(foreach file,poold poolctl,'$(DESTDIR)$(COMPLETIONDIR)/$(file)') \
		$(foreach file,$(USER_UNITS),'$(DESTDIR)$(USERUNITDIR)/$(file)') \
		$(foreach name,$(SYSUSERS),'$(DESTDIR)$(SYSUSERSDIR)/$(name).conf') \
		$(foreach file,$(UNITS),'$(DESTDIR)$(UNITDIR)/$(file)')
	@rmdir '$(DESTDIR)$(CMAKEDIR)' '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(SYSCONFDIR)/poold' \
		2>/dev/null || true
	@$(refresh_linker)

include client/packaging/deb/deb.mk
