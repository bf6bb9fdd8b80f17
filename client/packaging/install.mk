# `make install` and `make uninstall`. The package files and units are made here, from templates,
# so that one build serves any PREFIX.

INSTALL ?= install
LDCONFIG ?= ldconfig
CMAKEDIR := $(LIBDIR)/cmake/poolclient
CONFIG := $(DESTDIR)$(SYSCONFDIR)/poold/poold.conf
CONFIG_EXAMPLE := $(DESTDIR)$(DOCDIR)/poold.conf.example
PUBLIC_HEADERS := $(notdir $(wildcard client/include/*))
UNITS := $(notdir $(wildcard systemd/*.service systemd/*.socket systemd/*.timer))
CMAKE_FILES := poolclientConfig.cmake poolclientConfigVersion.cmake

relative = $(shell realpath -sm --relative-to='$(1)' '$(2)')
CMAKE_TO_INCLUDEDIR = $(call relative,$(CMAKEDIR),$(INCLUDEDIR))
POINTER_SIZE = $(shell echo __SIZEOF_POINTER__ | $(CC) $(CFLAGS) -E -P -)

# $(call fill,TEMPLATE,PATH) installs a template with each @NAME@ replaced.
FILLED := PREFIX BINDIR LIBDIR INCLUDEDIR SYSCONFDIR DOCDIR VERSION SONAME MSGPACK_LIBS \
	CMAKE_TO_INCLUDEDIR POINTER_SIZE
fill = sed $(foreach name,$(FILLED),-e 's|@$(name)@|$(subst &,\&,$(strip $($(name))))|g') $(1) \
	>'$(DESTDIR)$(2)' && chmod 644 '$(DESTDIR)$(2)'

refresh_linker = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || $(LDCONFIG))
# Makes only the folders that are missing: `install -d` would reset the mode of the others.
folders = umask 022 && mkdir -p

.PHONY: install install-library install-programs install-service uninstall
install: install-library install-programs install-service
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
	@$(folders) '$(DESTDIR)$(BINDIR)'
	$(INSTALL) -m 755 $(BUILD)/poold '$(DESTDIR)$(BINDIR)'
	@$(CC) $(CFLAGS) $(ALL_LDFLAGS) $(CTL_OBJECTS) $(LIBRARY) $(CTL_LIBS) \
		$(call rpath,/$(call relative,$(BINDIR),$(LIBDIR))) -o '$(DESTDIR)$(BINDIR)/poolctl'
	chmod 755 '$(DESTDIR)$(BINDIR)/poolctl'

# A config that still equals the installed example was never edited, and is ours to replace.
install-service: products
	@$(folders) '$(DESTDIR)$(UNITDIR)' '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(SYSCONFDIR)/poold'
	@$(foreach unit,$(UNITS),$(call fill,systemd/$(unit),$(UNITDIR)/$(unit)) &&) :
	@if [ -L '$(CONFIG)' ] || { [ -e '$(CONFIG)' ] && ! cmp -s '$(CONFIG)' '$(CONFIG_EXAMPLE)'; }; \
	then echo "Keeping your $(CONFIG)"; \
	elif [ -e '$(CONFIG)' ]; then cat systemd/poold.conf >'$(CONFIG)'; \
	else $(INSTALL) -m 644 systemd/poold.conf '$(CONFIG)'; fi
	$(INSTALL) -m 644 systemd/poold.conf '$(CONFIG_EXAMPLE)'

uninstall:
	@if [ ! -L '$(CONFIG)' ] && cmp -s '$(CONFIG)' '$(CONFIG_EXAMPLE)'; then rm '$(CONFIG)'; \
	elif [ -e '$(CONFIG)' ]; then echo "Keeping your $(CONFIG)"; fi
	rm -f '$(CONFIG_EXAMPLE)' $(foreach file,poold poolctl,'$(DESTDIR)$(BINDIR)/$(file)') \
		$(foreach file,$(PUBLIC_HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(file)') \
		$(foreach file,$(SONAME) libpoolclient.so libpoolclient.a,'$(DESTDIR)$(LIBDIR)/$(file)') \
		'$(DESTDIR)$(LIBDIR)/pkgconfig/poolclient.pc' \
		$(foreach file,$(CMAKE_FILES),'$(DESTDIR)$(CMAKEDIR)/$(file)') \
		$(foreach file,$(UNITS),'$(DESTDIR)$(UNITDIR)/$(file)')
	@rmdir '$(DESTDIR)$(CMAKEDIR)' '$(DESTDIR)$(DOCDIR)' '$(DESTDIR)$(SYSCONFDIR)/poold' \
		2>/dev/null || true
	@$(refresh_linker)
