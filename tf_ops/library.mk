# Builds the op library for the TensorFlow that $(PYTHON) imports. Run from the project's root;
# the Makefile and setup.py both do.
PYTHON ?= python3
BUILD ?= build/library
OUT ?= python/tf_graft
CXXFLAGS ?= -O3
WARNINGS ?= -Wall -Wextra

.DELETE_ON_ERROR:
.PHONY: library FORCE
library:

# Importing TensorFlow is slow, so ask again only when it, or the interpreter, has changed.
TF_INIT := $(shell "$(PYTHON)" -c "import importlib.util as u, os; \
  path = u.find_spec('tensorflow').origin; print(path, os.stat(path).st_mtime)" 2>/dev/null)
ifeq ($(TF_INIT),)
  $(error $(PYTHON) cannot find TensorFlow, which the library is built against)
endif

# Keeps a text in a file whose time changes only when the text does.
remember = @mkdir -p $(@D); echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

$(BUILD)/tensorflow.txt: FORCE
	$(call remember,$(TF_INIT))
$(BUILD)/tensorflow.mk: $(BUILD)/tensorflow.txt tf_ops/configure.py
	"$(PYTHON)" tf_ops/configure.py > $@
-include $(BUILD)/tensorflow.mk

include tf_ops/cuda.mk

CORE_FLAGS := -std=c++17 -I. -fPIC -fvisibility=hidden -DNDEBUG $(WARNINGS) $(TF_DEFINES) \
  -ffp-contract=fast -fno-trapping-math $(CXXFLAGS)
# The glue is slow to compile and takes no time to run.
GLUE_FLAGS := $(CORE_FLAGS) -O1 $(foreach folder,. external/highwayhash external/farmhash_archive/src,\
  -isystem "$(TF_INCLUDE)/$(folder)")

# Slowest first, so that parallel jobs end together.
SOURCES := $(wildcard tf_ops/xla/*.cc tf_ops/kernels/*.cc tf_ops/core/cuda/*.cu) \
  tf_ops/ops/schema.cc $(shell find tf_ops/core -name '*.cc')
ifeq ($(CUDA),0)
  SOURCES := $(filter-out %.cu %gpu.cc,$(SOURCES))
endif
OBJECTS := $(SOURCES:%=$(BUILD)/%.o)
LIBRARY := $(OUT)/libtf_graft_tf$(TF_VERSION).so

library: $(LIBRARY)

$(BUILD)/flags.txt: FORCE
	$(call remember,$(CXX) $(GLUE_FLAGS) $(TF_VERSION))
$(BUILD)/nvcc.txt: FORCE
	$(call remember,$(NVCC) $(NVCC_FLAGS))
$(BUILD)/objects.txt: FORCE
	$(call remember,$(sort $(OBJECTS)))

# The schemas are compiled as one, since each would spend ten seconds on TensorFlow's headers.
SCHEMAS := $(filter-out %/schema.cc,$(wildcard tf_ops/ops/*.cc))
$(BUILD)/tf_ops/ops/schema.cc.o: $(SCHEMAS)
$(BUILD)/tf_ops/ops/schema.cc.o: JOINED := $(SCHEMAS:%=-include %)

$(BUILD)/tf_ops/core/%.cc.o: tf_ops/core/%.cc $(BUILD)/flags.txt
	@mkdir -p $(@D); echo "CXX $<"
	@$(CXX) $(CORE_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/%.cc.o: %.cc $(BUILD)/flags.txt $(BUILD)/tensorflow.txt
	@mkdir -p $(@D); echo "CXX $<"
	@$(CXX) $(GLUE_FLAGS) $(JOINED) -MMD -MP -c $< -o $@

$(BUILD)/%.cu.o: %.cu $(BUILD)/nvcc.txt
	@mkdir -p $(@D); echo "NVCC $<"
	@"$(NVCC)" $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(OBJECTS) $(BUILD)/objects.txt
	@mkdir -p $(@D); echo "LINK $@"
	@$(CXX) -shared $(OBJECTS) -o $@ $(LDFLAGS) -pthread -Wl,-z,defs $(CUDA_LIBS) \
	  -L"$(TF_LIB)" -l:libtensorflow_framework.so.2 -l:libtensorflow_cc.so.2

-include $(OBJECTS:.o=.d)
