# The Python suites on other Pythons, from conda-forge; docs/internals/testing.md describes them.

MATRIX := $(BUILD)/matrix
MICROMAMBA ?= micromamba

MATRIX_PACKAGES_oldest := python=3.11 numpy=1.24
MATRIX_PACKAGES_newest := python=3.14 python-gil numpy pandas pyarrow ml_dtypes
# Ubuntu 24.04's, whose headers assume that None is immortal.
MATRIX_PACKAGES_noble := python=3.12.3
MATRIX_PACKAGES_threaded := python=3.14 python-freethreading numpy

# Each is PYTHON-HEADERS: the Python that runs, and the one whose headers built the extension.
PYTHONS ?= oldest-newest oldest-noble newest-oldest threaded-threaded

.PHONY: python-matrix
python-matrix:
	@$(DEPENDENCIES) install build test
	@$(MAKE) $(SUBMAKE_FLAGS) check-programs ONLY=python
	@$(MAKE) -j1 --keep-going $(PYTHONS:%=python-matrix-%)

.PRECIOUS: $(MATRIX)/%/bin/python
$(MATRIX)/%/bin/python:
	$(call say,FETCH,$(MATRIX)/$*) rm -rf $(MATRIX)/$* && $(MICROMAMBA) create -qy \
		-p $(abspath $(MATRIX))/$* --override-channels -c conda-forge $(MATRIX_PACKAGES_$*)

matrix_python = $(MATRIX)/$(word $(1),$(subst -, ,$*))/bin/python
matrix_header = $$($(call matrix_python,2) -c 'import sysconfig; print(sysconfig.get_path("include"))')

python-matrix-%: $$(call matrix_python,1) $$(call matrix_python,2)
	@rm -rf $(MATRIX)/$* && mkdir -p $(MATRIX)/$* && cp -rs $(abspath $(PYTHON_PACKAGE)) $(MATRIX)/$*
	@cd $(MATRIX)/$*/poolclient && rm -rf _core.abi3.so __pycache__
	$(call say,CC,$(MATRIX)/$*) $(CC) $(ALL_CFLAGS) -Werror -shared -isystem $(matrix_header) \
		$(if $(filter threaded-%,$*),,-DPy_LIMITED_API=0x030b0000) -fvisibility=hidden \
		client/python/src/*.c $(BUILD)/libpoolclient.a $(MSGPACK_LIBS) \
		-Wl,--version-script=client/python/core.map -o $(MATRIX)/$*/poolclient/_core.so
	@PYTHON=$(abspath $(call matrix_python,1)) POOLD_PYTHON_PATH=$(abspath $(MATRIX)/$*) \
		POOLD_BUILD=$(BUILD) tests/run tests/python/test_python.sh
