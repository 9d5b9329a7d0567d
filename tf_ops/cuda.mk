# Finds nvcc, and says how to call it. CUDA=0 ignores it, and with CUDA=1 the build fails without
# it. CUDA_ARCHS="80 90" picks architectures.
ifneq ($(CUDA),0)
  NVCC_CANDIDATES := $(or $(NVCC),$(shell command -v nvcc) $(sort $(realpath $(wildcard /usr/local/cuda*/bin/nvcc))))
  override NVCC := $(shell sh tf_ops/find_nvcc.sh "$(CXX)" $(NVCC_CANDIDATES))
endif
CUDA ?= $(if $(NVCC),1,0)

ifneq ($(CUDA),0)
  ifeq ($(NVCC),)
    $(error CUDA=$(CUDA), but no nvcc that works was found; set NVCC)
  endif
  # TensorFlow's architectures that this nvcc has, and 75 in place of those that CUDA 13 dropped.
  # Blackwell gets code of its own, since our PTX may need a newer driver than TensorFlow's does.
  ifndef CUDA_ARCHS
    CUDA_ARCHS := $(filter $(patsubst sm_%,%,$(shell "$(NVCC)" --list-gpu-code)),60 70 75 80 89 90 100 120)
  endif
  NEWEST_ARCH := $(shell printf '%s\n' $(CUDA_ARCHS) | sort -n | tail -n 1)
  NVCC_FLAGS := -std=c++17 -O3 -I. -DNDEBUG -ccbin $(CXX) -Wno-deprecated-gpu-targets \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(NEWEST_ARCH),code=compute_$(NEWEST_ARCH) \
    $(addprefix -Xcompiler ,-fPIC -fvisibility=hidden $(WARNINGS)) \
    $(if $(filter -Werror,$(WARNINGS)),-Werror all-warnings -Xptxas --warn-on-spills)
  # Static and hidden, so that the library loads with no driver and beside TensorFlow's own runtime.
  CUDA_LIBS = $(shell "$(NVCC)" --dryrun -c none.cu 2>&1 | sed -n 's/^.. LIBRARIES=//p') \
    -l:libcudart_static.a -Wl,--exclude-libs,ALL -ldl -lrt
endif
