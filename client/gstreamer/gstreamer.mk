# The GStreamer plugin. It is built, installed and checked only where GStreamer's headers are found.
# To use it in place: GST_PLUGIN_PATH=$(BUILD)/gstreamer.

GST_MODULES := gstreamer-base-1.0 gstreamer-video-1.0 gstreamer-audio-1.0
GST_LIBS := $(call pkg,--libs 'gstreamer-1.0 >= 1.20' $(GST_MODULES))
GST_CFLAGS := $(patsubst -I%,-isystem %,$(call pkg,--cflags $(GST_MODULES)))
GST_OBJECTS := $(call objects,client/gstreamer/*.c)
GST_PLUGIN := $(if $(GST_LIBS),$(BUILD)/gstreamer/libgstpoold.so)
GST_TEST_PROGRAMS := $(if $(GST_LIBS),$(call programs,tests/gstreamer/*.c,tests/gstreamer))
GST_UNBUILT := $(if $(GST_LIBS),,client/gstreamer/% tests/gstreamer/%)

# GStreamer does not look under /usr/local. Any other prefix gets nothing outside itself.
GSTPLUGINDIR ?= $(or $(if $(filter /usr /usr/local,$(PREFIX:/=)),$(call \
	pkg,--variable=pluginsdir gstreamer-1.0)),$(LIBDIR)/gstreamer-1.0)
GST_INSTALL_RPATH = $(if $(INSTALL_RPATH),$(call rpath,/$(call relative,$(GSTPLUGINDIR),$(LIBDIR))))

$(foreach kind,obj lint,$(BUILD)/$(kind)/client/gstreamer/% $(BUILD)/$(kind)/tests/gstreamer/%): \
	private OBJECT_FLAGS = $(GST_CFLAGS) -fvisibility=hidden -fno-plt -DG_DISABLE_CAST_CHECKS \
	-DPLUGIN_VERSION='"$(VERSION)"'

$(BUILD)/gstreamer/libgstpoold.so: private SANITIZER_RUNTIME :=
$(BUILD)/gstreamer/libgstpoold.so: $(GST_OBJECTS) $(LIBRARY)
	$(call say,LINK) $(LINK) -shared $(call rpath,/..) $(GST_LIBS)

.SECONDARY: $(call objects,tests/gstreamer/*.c)
$(BUILD)/tests/gstreamer/%: $(BUILD)/obj/tests/gstreamer/%.o $(LIBRARY)
	$(call say,LINK) $(LINK) $(call rpath,/../..) $(GST_LIBS) -lgstallocators-1.0

products check-programs: $(GST_PLUGIN)
check-programs: $(if $(filter tests/gstreamer/%,$(CHOSEN_SCRIPTS)),$(GST_TEST_PROGRAMS) python)
test-programs: $(GST_PLUGIN) $(GST_TEST_PROGRAMS)

.PHONY: install-gstreamer uninstall-gstreamer bench-gstreamer
install: install-gstreamer
uninstall: uninstall-gstreamer

# The plugin is linked again, like poolctl.
install-gstreamer: products
ifneq ($(GST_PLUGIN),)
	@$(folders) '$(DESTDIR)$(GSTPLUGINDIR)'
	@$(CC) $(CFLAGS) $(ALL_LDFLAGS) -shared $(GST_OBJECTS) $(LIBRARY) $(GST_LIBS) \
		$(GST_INSTALL_RPATH) -o '$(DESTDIR)$(GSTPLUGINDIR)/libgstpoold.so'
	chmod 644 '$(DESTDIR)$(GSTPLUGINDIR)/libgstpoold.so'
else
	@echo "The GStreamer plugin is left out: it needs the headers of GStreamer 1.20 or later."
endif

uninstall-gstreamer:
	rm -f '$(DESTDIR)$(GSTPLUGINDIR)/libgstpoold.so'

bench-gstreamer: products $(GST_TEST_PROGRAMS)
	@POOLD_BUILD=$(BUILD) $(PYTHON) tests/gstreamer/bench.py $(BENCH_ARGS)
