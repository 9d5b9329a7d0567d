# The library, without CUDA, from the same folders that tf_ops/library.mk builds.
load("@tensorflow//:version.bzl", "TF_VERSION")

COPTS = [
    "-std=c++17",
    "-fvisibility=hidden",
    "-DNDEBUG",
    "-Wall",
    "-Wextra",
    "-ffp-contract=fast",
    "-fno-trapping-math",
]

LEVELS = [
    "baseline",
    "avx2",
    "avx512",
    "avx512bf16",
]

CORE_HEADERS = glob(["tf_ops/core/**/*.h"])

[cc_library(
    name = level,
    srcs = glob(["tf_ops/core/**/*.simd.cc"]),
    copts = COPTS + [
        "-O3",
        # Keeps every multiply-add fused, so that a row's rounding does not depend on its batch.
        "--param=avoid-fma-max-bits=0",
    ],
    linkstatic = True,
    local_defines = ["GRAFT_LEVEL_" + level],
    textual_hdrs = CORE_HEADERS,
    alwayslink = True,
) for level in LEVELS]

cc_library(
    name = "core",
    srcs = glob(
        ["tf_ops/core/**/*.cc"],
        exclude = ["**/*.simd.cc"],
    ),
    copts = COPTS + ["-O3"],
    linkstatic = True,
    textual_hdrs = CORE_HEADERS,
    deps = LEVELS,
    alwayslink = True,
)

# XLA's headers take a minute for each file that includes them, so the lowerings join this one.
LOWERINGS = glob(["tf_ops/xla/lowerings/*.cc"])

cc_library(
    name = "xla_kernels",
    srcs = ["tf_ops/xla/kernels.cc"],
    copts = COPTS + ["-O1"] + ["-include " + path for path in LOWERINGS],
    linkstatic = True,
    textual_hdrs = LOWERINGS + glob(["tf_ops/*/*.h"]),
    deps = [
        ":core",
        "@tensorflow",
    ],
    alwayslink = True,
)

cc_binary(
    name = "libtf_graft_tf{}.so".format(TF_VERSION),
    srcs = glob(
        ["tf_ops/*/*.cc"],
        exclude = [
            "tf_ops/core/*",
            "tf_ops/xla/kernels.cc",
            "**/*gpu.cc",
        ],
    ),
    copts = COPTS + ["-O1"],
    linkshared = True,
    deps = [":xla_kernels"],
)

alias(
    name = "library",
    actual = "libtf_graft_tf{}.so".format(TF_VERSION),
)
