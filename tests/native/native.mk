# Builds the core without TensorFlow. Run from the project's root, for one of
#   build/native/address/runner   AddressSanitizer and UndefinedBehaviorSanitizer; CUDA emulated
#   build/native/thread/runner    ThreadSanitizer; CUDA emulated
#   build/native/gpu/runner       optimised, for a real GPU
#   build/native/plain/runner     no sanitizer; CUDA emulated
#   build/native/loops/runner     counts the kernels' loops; takes the rest from the first build
# Beside "gpu" and "plain", handlers.so holds the FFI handlers for the JAX that $(PYTHON) imports.
PYTHON ?= python3
WARNINGS ?= -Wall -Wextra
VARIANT := $(word 3,$(subst /, ,$(MAKECMDGOALS)))
OUT := build/native/$(VARIANT)

FLAGS_address := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_thread := -O1 -g1 -fsanitize=thread
FLAGS_gpu := -O3 -fPIC
FLAGS_plain := -O1 -fPIC
FLAGS_loops := -O2 -fsanitize-coverage=trace-pc
FLAGS := -std=c++17 -I. -pthread -DGRAFT_CUDA -Wno-psabi -ffp-contract=fast $(WARNINGS) $(FLAGS_$(VARIANT))
MORE_LEVELS := wide
include tf_ops/core/core.mk
SOURCES := $(wildcard tests/native/*.cc)

ifeq ($(VARIANT),gpu)
  CUDA := 1
  include tf_ops/cuda.mk
  SOURCES += tests/native/real_gpu.cu
  COMPILE_CUDA = "$(NVCC)" $(NVCC_FLAGS) -lineinfo
else
  SOURCES += $(wildcard tests/native/emulated/*.cc)
  COMPILE_CUDA = $(CXX) $(FLAGS) -Itests/native/emulated -x c++
endif
OBJECTS := $(CORE_OBJECTS:%=$(OUT)/%) $(SOURCES:%=$(OUT)/%.o)
ifeq ($(VARIANT),loops)
  # The counting objects come first, so that the linker takes their copies of inline functions.
  OBJECTS := $(filter %.cu.o,$(OBJECTS)) $(OUT)/tests/native/loops/loops.cu.o \
    $(subst /loops/,/address/,$(filter-out %.cu.o %/core_backends.cc.o,$(OBJECTS)))
  CUDA_LIBS := -fsanitize=address,undefined
endif
HANDLERS := $(patsubst %,$(OUT)/%.o,$(wildcard tf_ops/xla/handler_*.cc tests/native/jax_host/*.cc))

.DELETE_ON_ERROR:
$(HANDLERS): FLAGS += -isystem "$(shell $(PYTHON) -c 'import jax; print(jax.ffi.include_dir())')"
$(OUT)/handlers.so: $(HANDLERS) $(CORE_OBJECTS:%=$(OUT)/%) $(filter %/device.cc.o,$(OBJECTS))
	@$(CXX) -shared -pthread -Wl,-z,defs $^ -o $@ $(CUDA_LIBS) -ldl
$(OUT)/runner: $(OBJECTS)
	@$(CXX) $(FLAGS) $^ -o $@ $(CUDA_LIBS)
$(OUT)/%.cc.o: %.cc
	@mkdir -p $(@D); echo "CXX ($(VARIANT)) $<"
	@$(CXX) $(FLAGS) -MMD -MP -c $< -o $@
$(OUT)/%.cu.o: %.cu
	@mkdir -p $(@D); echo "CUDA ($(VARIANT)) $<"
	@$(COMPILE_CUDA) -MMD -MP -c $< -o $@

define level_rule
$(OUT)/%.$(1).o: %.simd.cc
	@mkdir -p $$(@D); echo "CXX ($(VARIANT)) $$< ($(1))"
	@$$(CXX) $$(FLAGS) -DGRAFT_LEVEL_$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach level,$(LEVELS),$(eval $(call level_rule,$(level))))

-include $(OBJECTS:.o=.d) $(HANDLERS:.o=.d)
