# Builds the man pages, and installs them with the rest of the manual.

MANDIR ?= $(PREFIX)/share/man
DOCUMENTS := $(patsubst docs/%,%,$(wildcard docs/*.md docs/*.yml docs/*/*.md))
DOCUMENT_FOLDERS := $(filter-out ./,$(sort $(dir $(DOCUMENTS))))
MANUALS := $(basename $(notdir $(wildcard docs/man/*.scd)))
# Each of these gets a link to the library's page.
FUNCTIONS = $(filter-out %_at,$(shell sed -n 's/^ *\(poold_.*\);/\1/p' client/src/poolclient.map))
manual_path = $(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)

products check-programs: $(MANUALS:%=$(BUILD)/man/%)
$(BUILD)/man/%: docs/man/%.scd | have-build
	$(call say,SCDOC,$<) scdoc <$< >$@

.PHONY: install-manual uninstall-manual
install-manual: products
	@$(folders) $(foreach folder,$(DOCUMENT_FOLDERS),'$(DESTDIR)$(DOCDIR)/$(folder)') \
		$(foreach page,$(MANUALS),'$(DESTDIR)$(dir $(call manual_path,$(page)))')
	@$(foreach file,$(DOCUMENTS),$(INSTALL) -m 644 docs/$(file) '$(DESTDIR)$(DOCDIR)/$(file)' &&) :
	@$(foreach page,$(MANUALS),$(call fill,$(BUILD)/man/$(page),$(call manual_path,$(page))) &&) :
	@cd '$(DESTDIR)$(MANDIR)/man3' && umask 022 && for name in $(FUNCTIONS); do \
		echo '.so man3/libpoolclient.3' >$$name.3 || exit; done

uninstall-manual:
	@rm -f $(foreach page,$(MANUALS) $(FUNCTIONS:=.3),'$(DESTDIR)$(call manual_path,$(page))') \
		$(foreach file,$(DOCUMENTS),'$(DESTDIR)$(DOCDIR)/$(file)')
	@rmdir $(foreach folder,$(DOCUMENT_FOLDERS),'$(DESTDIR)$(DOCDIR)/$(folder)') 2>/dev/null || true
