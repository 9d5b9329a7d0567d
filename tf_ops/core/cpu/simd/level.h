// Defines one SimdLevel. The including file first defines:
//   GRAFT_LEVEL         the constant's name       GRAFT_VECTOR_BYTES  the width of a register
//   GRAFT_LEVEL_NAME    its name for users        GRAFT_REGISTERS     how many there are
//   GRAFT_TARGET        the x86 features to use, unless it is the baseline
//
// Only the loops are compiled for the target, and they are local to the file. With compiler flags
// instead, the linker could hand an AVX copy of a shared inline function to the baseline code.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "tf_ops/core/arithmetic.h"
#include "tf_ops/core/cpu/simd.h"
#include "tf_ops/core/float16.h"

#define GRAFT_PRAGMA_TEXT(text) _Pragma(#text)
#define GRAFT_PRAGMA(text) GRAFT_PRAGMA_TEXT(text)

#if defined(GRAFT_TARGET) && defined(__clang__)
GRAFT_PRAGMA(clang attribute push(__attribute__((target(GRAFT_TARGET))), apply_to = function))
#elif defined(GRAFT_TARGET)
GRAFT_PRAGMA(GCC target(GRAFT_TARGET))
#endif

#include "tf_ops/core/cpu/simd/convert.h"
#include "tf_ops/core/cpu/simd/elements.h"
#include "tf_ops/core/cpu/simd/product.h"
#include "tf_ops/core/cpu/simd/rows.h"

#if defined(GRAFT_TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif

namespace graft::cpu {
namespace {

template <class T>
constexpr FloatLoops<T> kFloatLoops = {
    kPanelColumns<T>, RunProduct<T>,  SumRows<T, 1>, SumRows<T, 3>, KeepMax<T>,
    KeepMaxSum<T>,    ScaleAndAdd<T>, LoadAs<T>,     StoreAs<T>,
};

template <class T>
constexpr ElementLoops<T> kElementLoops = {MultiplyRun<false, T>, MultiplyRun<true, T>, AddRun<T>,
                                           DotRun<T>};

template <class... Elements>
constexpr LoopsFor<Elements...> AllLoops(const LoopsFor<Elements...>&) {
  return {kFloatLoops<float>, kFloatLoops<double>, kElementLoops<Elements>...};
}

}  // namespace

extern const SimdLevel GRAFT_LEVEL;
constexpr SimdLevel GRAFT_LEVEL = {GRAFT_LEVEL_NAME, AllLoops(SimdLevel{}.loops)};

}  // namespace graft::cpu
