# Installs the library, with its headers and its files for pkg-config and CMake.

PUBLIC_HEADERS := $(notdir $(wildcard client/include/*))
CMAKEDIR := $(LIBDIR)/cmake/poolclient
CMAKE_FILES := poolclientConfig.cmake poolclientConfigVersion.cmake
CMAKE_TO_INCLUDEDIR = $(call relative,$(CMAKEDIR),$(INCLUDEDIR))
# Asked once, at its first use.
POINTER_SIZE = $(eval POINTER_SIZE := \
	$$(shell echo __SIZEOF_POINTER__ | $$(CC) $$(CFLAGS) -E -P -))$(POINTER_SIZE)

.PHONY: install-library uninstall-library
install-library: products
	@$(folders) '$(DESTDIR)$(INCLUDEDIR)' '$(DESTDIR)$(LIBDIR)/pkgconfig' '$(DESTDIR)$(CMAKEDIR)'
	$(INSTALL) -m 644 $(PUBLIC_HEADERS:%=client/include/%) '$(DESTDIR)$(INCLUDEDIR)'
	$(INSTALL) -m 644 $(BUILD)/$(SONAME) $(BUILD)/libpoolclient.a '$(DESTDIR)$(LIBDIR)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libpoolclient.so'
	@$(call fill,client/packaging/poolclient.pc.in,$(LIBDIR)/pkgconfig/poolclient.pc)
	@$(foreach file,$(CMAKE_FILES),$(call fill,client/packaging/$(file).in,$(CMAKEDIR)/$(file)) &&) :

uninstall-library:
	rm -f $(foreach file,$(PUBLIC_HEADERS),'$(DESTDIR)$(INCLUDEDIR)/$(file)') \
		$(foreach file,$(SONAME) libpoolclient.so libpoolclient.a,'$(DESTDIR)$(LIBDIR)/$(file)') \
		'$(DESTDIR)$(LIBDIR)/pkgconfig/poolclient.pc' \
		$(foreach file,$(CMAKE_FILES),'$(DESTDIR)$(CMAKEDIR)/$(file)')
