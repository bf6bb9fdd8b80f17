# The DataLoader's suite on conda-forge's newest torch. `make test` runs it on the system's.

TORCH_NEWEST := $(BUILD)/torch-newest

.PHONY: test-torch-newest
test-torch-newest: python
	$(call say,FETCH,$(TORCH_NEWEST)) $(MICROMAMBA) $(if $(wildcard $(TORCH_NEWEST)/bin/python),update,create) \
		-qy -p $(abspath $(TORCH_NEWEST)) --override-channels -c conda-forge pytorch-cpu numpy
	@$(TORCH_NEWEST)/bin/python -c 'import torch; print("torch", torch.__version__)'
	@TORCH_PYTHON=$(abspath $(TORCH_NEWEST))/bin/python POOLD_BUILD=$(BUILD) \
		tests/run tests/python/test_torch.sh
