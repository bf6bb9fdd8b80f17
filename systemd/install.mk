# Installs the service: its units, its user and its config file.

USERUNITDIR ?= $(PREFIX)/lib/systemd/user
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
CONFIG := $(DESTDIR)$(SYSCONFDIR)/poold/poold.conf
CONFIG_EXAMPLE := $(DESTDIR)$(DOCDIR)/poold.conf.example
units_in = $(notdir $(wildcard $(1)/*.service $(1)/*.socket $(1)/*.timer))
UNITS := $(call units_in,systemd)
USER_UNITS := $(call units_in,systemd/user)
SYSUSERS := $(basename $(notdir $(wildcard systemd/*.sysusers)))

.PHONY: install-service uninstall-service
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

uninstall-service:
	@if [ ! -L '$(CONFIG)' ] && cmp -s '$(CONFIG)' '$(CONFIG_EXAMPLE)'; then rm '$(CONFIG)'; \
	elif [ -e '$(CONFIG)' ]; then echo "Keeping your $(CONFIG)"; fi
	rm -f '$(CONFIG_EXAMPLE)' $(foreach file,$(UNITS),'$(DESTDIR)$(UNITDIR)/$(file)') \
		$(foreach file,$(USER_UNITS),'$(DESTDIR)$(USERUNITDIR)/$(file)') \
		$(foreach name,$(SYSUSERS),'$(DESTDIR)$(SYSUSERSDIR)/$(name).conf')
