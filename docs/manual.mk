# Builds the man pages, and installs them with the rest of the manual.

MANDIR ?= $(PREFIX)/share/man
DOCUMENTS := $(patsubst docs/%,%,$(wildcard docs/*.md docs/*.yml docs/*/*.md docs/*/*.svg))
DOCUMENT_FOLDERS := $(filter-out ./,$(sort $(dir $(DOCUMENTS))))
MANUALS := poolctl.1 libpoolclient.3 poold.conf.5 poold.8
# Each of these gets a link to the library's page.
FUNCTIONS = $(filter-out %_at,$(shell sed -n 's/^ *\(poold_.*\);/\1/p' client/src/poolclient.map))
manual_path = $(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)

products check-programs: $(MANUALS:%=$(BUILD)/man/%)

$(BUILD)/man/libpoolclient.3: client/include/poolclient.h client/include/poolclient_array.h \
		client/include/poolclient_media.h docs/man/from-header.awk | have-build
	$(call say,MAN) awk -f docs/man/from-header.awk $(filter %.h,$^) >$@

# The last step turns off hyphenation, which would split names, and justification.
$(BUILD)/man/poold.8: docs/reference/poold.md
$(BUILD)/man/poold.conf.5: docs/reference/config.md
$(BUILD)/man/poolctl.1: docs/reference/poolctl.md $(BUILD)/man/commands.md
$(addprefix $(BUILD)/man/,poolctl.1 poold.conf.5 poold.8): docs/man/from-markdown.awk | have-build
	$(call say,MAN) awk -v commands=$(BUILD)/man/commands.md -f docs/man/from-markdown.awk \
		$(filter docs/%.md,$^) >$@.md && go-md2man -in $@.md -out $@ && \
		sed -i '/^\.TH/a .nr HY 0\n.nh\n.ad l' $@

# A cross build cannot run poolctl. Its page then only refers to `poolctl help`.
$(BUILD)/man/commands.md: $(BUILD)/poolctl docs/man/from-help.awk
	$(call say,MAN) if $< --version >/dev/null; then awk -v poolctl=$< -f docs/man/from-help.awk; fi >$@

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
