# Builds the man pages, and installs them with the rest of the manual.

MANDIR ?= $(PREFIX)/share/man
DOCUMENTS := $(notdir $(wildcard docs/*.md docs/*.yml))
MANUALS := $(basename $(notdir $(wildcard docs/man/*.scd)))
# Each of these gets a link to the library's page.
FUNCTIONS = $(filter-out %_at,$(shell sed -n 's/^ *\(poold_.*\);/\1/p' client/src/poolclient.map))
manual_path = $(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)

products check-programs: $(MANUALS:%=$(BUILD)/man/%)
$(BUILD)/man/%: docs/man/%.scd | have-build
	$(call say,SCDOC,$<) scdoc <$< >$@

.PHONY: install-manual uninstall-manual
install-manual: products
	@$(folders) '$(DESTDIR)$(DOCDIR)' \
		$(foreach page,$(MANUALS),'$(DESTDIR)$(dir $(call manual_path,$(page)))')
	@$(INSTALL) -m 644 $(DOCUMENTS:%=docs/%) '$(DESTDIR)$(DOCDIR)'
	@$(foreach page,$(MANUALS),$(call fill,$(BUILD)/man/$(page),$(call manual_path,$(page))) &&) :
	@cd '$(DESTDIR)$(MANDIR)/man3' && umask 022 && for name in $(FUNCTIONS); do \
		echo '.so man3/libpoolclient.3' >$$name.3 || exit; done

uninstall-manual:
	@rm -f $(foreach page,$(MANUALS) $(FUNCTIONS:=.3),'$(DESTDIR)$(call manual_path,$(page))') \
		$(foreach file,$(DOCUMENTS),'$(DESTDIR)$(DOCDIR)/$(file)')
