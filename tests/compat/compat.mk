# `make compat` runs today's products with those of the release, which it builds from the history.

RELEASE := 679036c
# What the release needs to build, and today's tree does not.
RELEASE_PACKAGES := libsystemd-dev
RELEASE_TREE := $(BUILD)/compat/release

$(RELEASE_TREE)/Makefile:
	@git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null || { echo "make compat needs commit" \
		"$(RELEASE), which is not in this tree's git history. Use a full clone, or run:" \
		"git fetch --unshallow" >&2; exit 1; }
	$(call say,GIT,$(RELEASE)) git archive -o $(@D).tar $(RELEASE) && tar -xf $(@D).tar -C $(@D)

# Its check for packages is left out, since it also asks for the tool that made its man pages.
$(RELEASE_TREE)/built: $(RELEASE_TREE)/Makefile
	@$(MAKE) -C $(@D) --assume-old=have-build BUILD=build SANITIZE= \
		build/poold build/poolctl examples python
	@touch $@

# $(call contender,TREE,ITS BUILD). The wrappers count the calls that leave the inline fast path.
contender = $(CC) -O2 -I$(1)/client/include $< -o $@ -L$(2) -lpoolclient \
	-Wl,--wrap=poold_acquire_at,--wrap=poold_release_at,-rpath,$(abspath $(2))
$(RELEASE_TREE)/build/contender: tests/compat/contender.c $(RELEASE_TREE)/built
	$(call say,LINK) $(call contender,$(RELEASE_TREE),$(RELEASE_TREE)/build)
$(BUILD)/contender: tests/compat/contender.c $(LIBRARY)
	$(call say,LINK) $(call contender,.,$(BUILD))
$(BUILD)/hot: tests/compat/hot.c $(LIBRARY)
	$(call say,LINK) $(CC) -O2 -I. -Iclient/include $< -o $@ -L$(BUILD) -lpoolclient

.PHONY: compat
compat:
	@$(DEPENDENCIES) install build test $(RELEASE_PACKAGES)
	@$(MAKE) $(SUBMAKE_FLAGS) all python $(BUILD)/hot $(BUILD)/contender \
		$(RELEASE_TREE)/build/contender
	@POOLD_BUILD=$(BUILD) POOLD_RELEASE=$(RELEASE_TREE) $(PYTHON) -B -m unittest discover -v \
		-s tests/compat $(if $(CASES),-k '$(CASES)')
