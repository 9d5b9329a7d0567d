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
include tf_ops/core/core.mk

CORE_FLAGS := -std=c++17 -I. -fPIC -fvisibility=hidden -DNDEBUG $(WARNINGS) $(TF_DEFINES) \
  $(if $(filter 0,$(CUDA)),,-DGRAFT_CUDA) -ffp-contract=fast -fno-trapping-math $(CXXFLAGS)
# Recent GCCs split the fused multiply-add in a loop with one sum. A row would then round
# differently in a small tile than in a large one, and so depend on its batch. Clang has no such flag.
KEEP_FMA := --param=avoid-fma-max-bits=0
KEEP_FMA := $(shell $(CXX) -Werror $(KEEP_FMA) -E -x c++ /dev/null > /dev/null 2>&1 && echo $(KEEP_FMA))
# The glue is slow to compile and takes no time to run.
GLUE_FLAGS := $(CORE_FLAGS) -O1 $(foreach folder,. external/highwayhash external/farmhash_archive/src,\
  -isystem "$(TF_INCLUDE)/$(folder)")

# Slowest first, so that parallel jobs end together.
OBJECTS := $(patsubst %,%.o,tf_ops/xla/kernels.cc tf_ops/ops/schema.cc \
  $(filter-out %/kernels.cc,$(wildcard tf_ops/xla/*.cc tf_ops/kernels/*.cc))) $(CORE_OBJECTS)
ifeq ($(CUDA),0)
  OBJECTS := $(filter-out %.cu.o %gpu.cc.o,$(OBJECTS))
endif
OBJECTS := $(OBJECTS:%=$(BUILD)/%)
LIBRARY := $(OUT)/libtf_graft_tf$(TF_VERSION).so

library: $(LIBRARY)

$(BUILD)/flags.txt: FORCE
	$(call remember,$(CXX) $(GLUE_FLAGS) $(TF_VERSION))
$(BUILD)/nvcc.txt: FORCE
	$(call remember,$(NVCC) $(NVCC_FLAGS))
$(BUILD)/objects.txt: FORCE
	$(call remember,$(sort $(OBJECTS)))

# TensorFlow's and XLA's headers take up to a minute for each file that includes them. So the
# schemas are compiled as one file, and the lowerings as another.
$(BUILD)/tf_ops/ops/schema.cc.o: JOINED := $(filter-out %/schema.cc,$(wildcard tf_ops/ops/*.cc))
$(BUILD)/tf_ops/xla/kernels.cc.o: JOINED := $(wildcard tf_ops/xla/lowerings/*.cc)
$(BUILD)/tf_ops/ops/schema.cc.o: $(wildcard tf_ops/ops/*.cc)
$(BUILD)/tf_ops/xla/kernels.cc.o: $(wildcard tf_ops/xla/lowerings/*.cc)

define level_rule
$(BUILD)/%.$(1).o: %.simd.cc $(BUILD)/flags.txt
	@mkdir -p $$(@D); echo "CXX $$< ($(1))"
	@$$(CXX) $$(CORE_FLAGS) $$(KEEP_FMA) -DGRAFT_LEVEL_$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach level,$(LEVELS),$(eval $(call level_rule,$(level))))

$(BUILD)/tf_ops/core/%.cc.o: tf_ops/core/%.cc $(BUILD)/flags.txt
	@mkdir -p $(@D); echo "CXX $<"
	@$(CXX) $(CORE_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/%.cc.o: %.cc $(BUILD)/flags.txt $(BUILD)/tensorflow.txt
	@mkdir -p $(@D); echo "CXX $<"
	@$(CXX) $(GLUE_FLAGS) $(JOINED:%=-include %) -MMD -MP -c $< -o $@

$(BUILD)/%.cu.o: %.cu $(BUILD)/nvcc.txt
	@mkdir -p $(@D); echo "NVCC $<"
	@"$(NVCC)" $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(LIBRARY): $(OBJECTS) $(BUILD)/objects.txt
	@mkdir -p $(@D); echo "LINK $@"
	@$(CXX) -shared $(OBJECTS) -o $@ $(LDFLAGS) -pthread -Wl,-z,defs $(CUDA_LIBS) \
	  -L"$(TF_LIB)" -l:libtensorflow_framework.so.2 -l:libtensorflow_cc.so.2

-include $(OBJECTS:.o=.d)
