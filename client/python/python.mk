# The Python package, built in place: `make python`, and then PYTHONPATH=$(BUILD)/python.
# setup.py builds the wheel. Nothing here runs Python unless a target needs it.

PYTHON ?= /usr/bin/python3
export PYTHON

PYTHON_PACKAGE := $(BUILD)/python/poolclient
PYTHON_FILES := $(patsubst client/python/%,$(BUILD)/python/%, \
	$(wildcard $(addprefix client/python/poolclient/,*.py *.pyi py.typed)))
PYTHON_PROGRAMS := $(PYTHON_PACKAGE)/bin/poold $(PYTHON_PACKAGE)/bin/poolctl
PYTHON_OBJECTS := $(call objects,client/python/src/*.c)
PYTHON_INCLUDE = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

$(BUILD)/obj/client/python/% $(BUILD)/lint/client/python/%: private OBJECT_FLAGS = \
	-isystem $(PYTHON_INCLUDE) -DPy_LIMITED_API=0x030b0000 -fvisibility=hidden
$(PYTHON_OBJECTS): | have-python

.PHONY: python have-python
python: $(PYTHON_PACKAGE)/_core.abi3.so $(PYTHON_FILES) $(PYTHON_PROGRAMS)
have-python:
	@$(DEPENDENCIES) check python

$(PYTHON_PACKAGE)/_core.abi3.so: private SANITIZER_RUNTIME := $(SANITIZE_FLAGS)
$(PYTHON_PACKAGE)/_core.abi3.so: $(PYTHON_OBJECTS) $(BUILD)/libpoolclient.a client/python/core.map
	$(call say,LINK) $(LINK) -shared -Wl,--version-script=client/python/core.map $(MSGPACK_LIBS)

$(PYTHON_FILES): $(BUILD)/python/%: client/python/%
	@mkdir -p $(@D) && cp $< $@

$(PYTHON_PROGRAMS): $(PYTHON_PACKAGE)/bin/%: $(BUILD)/%
	@mkdir -p $(@D) && ln -sf ../../../$* $@

check-programs: $(if $(filter tests/python/%,$(CHOSEN_SCRIPTS)),python)
test-programs: python

.PHONY: torture-sdist
torture: torture-sdist
torture-sdist:
	@POOLD_TORTURE=1 POOLD_BUILD=$(BUILD) tests/run tests/python/test_python_wheel.sh
