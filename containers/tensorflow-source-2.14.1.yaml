schema: 1
description: TensorFlow 2.14.1's source and that of the libraries it needs. No file is patched.
archives:
  - name: tensorflow
    version: "2.14.1"
    license: Apache-2.0
    debian: pool/main/t/tensorflow/tensorflow_2.14.1+dfsg.orig.tar.xz
    sha256: 9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93
    size: 55936404
    unpack:
      - strip: "*"
        only:
          - LICENSE
          - tensorflow/c/*
          - tensorflow/cc/*.h
          - tensorflow/compiler/jit/defs.*
          - tensorflow/compiler/xla/autotuning.proto
          - tensorflow/core/*.cc
          - tensorflow/core/*.h
          - tensorflow/core/*.inc
          - tensorflow/core/*.proto
          - tensorflow/java/src/main/*
          - tensorflow/tools/android/inference_interface/*
          - tensorflow/tsl/*
          - third_party/eigen3/*Eigen/*
          - third_party/fft2d/*.h
        exclude:
          # TensorFlow's own BUILD files would split the tree into packages.
          - "*/BUILD"
          - "*/BUILD.bazel"
          - "*_test.cc"
          - "*.cu.cc"
          - "*/testdata/*"
          - tensorflow/core/runtime_fallback/*
          - tensorflow/core/tfrt/*
          - tensorflow/core/tpu/*
          - tensorflow/core/transforms/*
          - tensorflow/core/kernels/mlir_generated/*
          - tensorflow/tsl/cuda/*
  # Debian's archive has no Eigen new enough; TensorFlow's wheel carries the headers that it was built with.
  - name: eigen-and-ml_dtypes
    version: "2.14.1"
    license: MPL-2.0 AND Apache-2.0
    pypi: tensorflow-cpu/tensorflow_cpu-2.14.1-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl
    sha256: 7f9d705b4d57acc5835de9d926515a70535e3a178a89ad59f0d380503b69f705
    size: 198258937
    unpack:
      - {to: eigen, strip: tensorflow/include, only: ["Eigen/*", "unsupported/*"]}
      - {to: eigen, strip: tensorflow, only: [THIRD_PARTY_NOTICES.txt]}
      - {to: ml_dtypes, strip: tensorflow/include/external/ml_dtypes, only: ["*.h", "LICENSE"]}
  - name: abseil
    version: "20240722.0"
    license: Apache-2.0
    debian: pool/main/a/abseil/abseil_20240722.0.orig.tar.gz
    sha256: df6d1f5ef540725f3851201176a60486aab332410788465c9877910bb471c34a
    size: 2242710
    unpack:
      - {to: absl, strip: "*", only: ["LICENSE", "absl/*.h", "absl/*.inc", "absl/*.cc"], exclude: ["*_test.cc"]}
  - name: protobuf
    version: "3.21.12"
    license: BSD-3-Clause
    debian: pool/main/p/protobuf/protobuf_3.21.12.orig.tar.gz
    sha256: 930c2c3b5ecc6c9c12615cf5ad93f1cd6e12d0aba862b572e076259970ac3a53
    size: 5141502
    unpack:
      - {to: protobuf, strip: "*", only: ["LICENSE", "src/google/*"], exclude: ["*/compiler/*", "*/test*", "*_test*", "*unittest*"]}
  - name: nsync
    version: "1.29.2"
    license: Apache-2.0
    debian: pool/main/n/nsync/nsync_1.29.2.orig.tar.gz
    sha256: 1d63e967973733d2c97e841e3c05fac4d3fa299f01d14c86f2695594c7a4a2ec
    size: 157190
    unpack:
      - {to: nsync, strip: "*", only: ["LICENSE", "public/*", "internal/*", "platform/*"]}
  - name: re2
    version: "2022-06-01"
    license: BSD-3-Clause
    debian: pool/main/r/re2/re2_20220601+dfsg.orig.tar.xz
    sha256: 3bc61251da3b0b97be40a8a127818c517c62516e4eda11fc901d29496663df54
    size: 253636
    unpack:
      - {to: re2, strip: "*", only: ["LICENSE", "re2/*", "util/*"]}
  # Debian's copy of that RE2 lacks its generated tables. A later one has them, in the same form.
  - name: re2-tables
    version: "2024-07-02"
    license: BSD-3-Clause
    debian: pool/main/r/re2/re2_20240702.orig.tar.gz
    sha256: eb2df807c781601c14a260a507a5bb4509be1ee626024cb45acbd57cb9d4032b
    size: 390672
    unpack:
      - {to: re2, strip: "*", only: [re2/perl_groups.cc, re2/unicode_casefold.cc, re2/unicode_groups.cc]}
  - name: gemmlowp
    version: "e844ffd"
    license: Apache-2.0
    debian: pool/main/g/gemmlowp/gemmlowp_0.0~git20211220.e844ffd.orig.tar.xz
    sha256: b43ad962deaa41ba6727888a48ecf4dad181a70fcdd82505d9dbdcc8388a98e7
    size: 544168
    unpack:
      - {to: gemmlowp, strip: "*", only: ["LICENSE", "*.h"]}
  - name: farmhash
    version: "0d859a8"
    license: MIT
    debian: pool/main/f/farmhash/farmhash_0~git20190513.0d859a8.orig.tar.xz
    sha256: e2fc97337d22a598d1b35697c20a9a9c638abccff2793e2cab12d01eec5bc496
    size: 297756
    unpack:
      - {to: farmhash, strip: "*", only: ["COPYING", "src/farmhash.*"]}
  - name: double-conversion
    version: "3.2.1"
    license: BSD-3-Clause
    debian: pool/main/d/double-conversion/double-conversion_3.2.1.orig.tar.gz
    sha256: e40d236343cad807e83d192265f139481c51fc83a1c49e406ac6ce0a0ba7cd35
    size: 7032718
    unpack:
      - {to: double_conversion, strip: "*", only: ["LICENSE", "double-conversion/*"]}
  - name: zlib
    version: "1.2.13"
    license: Zlib
    debian: pool/main/z/zlib/zlib_1.2.13.dfsg.orig.tar.bz2
    sha256: 71feb7947e3c00ef125f83b79a4e529bde31171e5babe48b391f06758d1ab0a1
    size: 1239825
    unpack:
      - {to: zlib, strip: "*", only: ["LICENSE", "z*.[ch]", "adler32.c", "crc32.[ch]", "deflate.[ch]", "inf*.[ch]", "trees.[ch]", "gzguts.h"]}
  - name: highwayhash
    version: "9490b14"
    license: Apache-2.0
    debian: pool/main/h/highwayhash/highwayhash_0~git20200803.9490b14.orig.tar.xz
    sha256: 00e76b3387fdb2941301fb1883b8f3d9f0f6cd74be2e3a3776f8dcfbb4564615
    size: 133600
    unpack:
      - {to: highwayhash, strip: "*/highwayhash", only: ["*.h"]}
      - {to: highwayhash, strip: "*", only: [LICENSE]}
  - name: icu
    version: "72.1"
    license: ICU
    debian: pool/main/i/icu/icu_72.1.orig.tar.gz
    sha256: a2d2d38217092a7ed56635e34467f92f976b370e20182ad325edea6681a71d68
    size: 26303933
    unpack:
      - {to: icu, strip: icu/source/common, only: ["*.h", "*.cpp"]}
      - {to: icu, strip: icu/source/stubdata, only: [stubdata.h, stubdata.cpp]}
      - {to: icu, strip: icu, only: [LICENSE]}
  - name: libjpeg-turbo
    version: "2.1.5"
    license: IJG AND BSD-3-Clause
    debian: pool/main/libj/libjpeg-turbo/libjpeg-turbo_2.1.5.orig.tar.gz
    sha256: 254f3642b04e309fee775123133c6464181addc150499561020312ec61c1bf7c
    size: 2264471
    unpack:
      - {to: jpeg, strip: "*", only: [LICENSE.md, README.ijg, "j*.[ch]", jversion.h.in], exclude: ["java/*"], rename: {.h.in: .h}}
  - name: libpng
    version: "1.6.48"
    license: libpng-2.0
    debian: pool/main/libp/libpng1.6/libpng1.6_1.6.48.orig.tar.gz
    sha256: b17e99026055727e8cba99160c3a9a7f9af788e9f786daeadded5a42243f1dd0
    size: 1572923
    unpack:
      - {to: png, strip: "*", only: [LICENSE, "png*.[ch]"]}
      - {to: png, strip: "*/scripts", only: [pnglibconf.h.prebuilt], rename: {.h.prebuilt: .h}}
  - name: giflib
    version: "5.2.2"
    license: MIT
    debian: pool/main/g/giflib/giflib_5.2.2.orig.tar.gz
    sha256: be7ffbd057cadebe2aa144542fd90c6838c6a083b5e8a9048b8ee3b66b29d5fb
    size: 447175
    unpack:
      - {to: gif, strip: "*", only: [COPYING, "gif_*.[ch]", dgif_lib.c, gifalloc.c, openbsd-reallocarray.c]}
  - name: jni-header
    version: "29.0.6"
    license: Apache-2.0
    debian: pool/main/a/android-platform-tools/android-libnativehelper-dev_29.0.6-28_amd64.deb
    sha256: 46f01e1f5d7a44991531ffb5a1be61dfdf43f66838af6468e2980edf5e10e77a
    size: 44300
    unpack:
      - {to: jni, strip: usr/include/android/nativehelper, only: ["jni.h"]}
ships:
  tensorflow: {texts: [LICENSE]}
  eigen-and-ml_dtypes: {texts: [eigen/THIRD_PARTY_NOTICES.txt, ml_dtypes/LICENSE]}
  highwayhash: {texts: [highwayhash/LICENSE]}
  icu: {texts: [icu/LICENSE]}
  re2-tables: {texts: [re2/LICENSE]}
  abseil: {texts: [absl/LICENSE]}
  protobuf: {texts: [protobuf/LICENSE]}
  nsync: {texts: [nsync/LICENSE]}
  re2: {texts: [re2/LICENSE]}
  gemmlowp: {texts: [gemmlowp/LICENSE]}
  farmhash: {texts: [farmhash/COPYING]}
  double-conversion: {texts: [double_conversion/LICENSE]}
  zlib: {texts: [zlib/LICENSE]}
  libjpeg-turbo: {texts: [jpeg/LICENSE.md, jpeg/README.ijg]}
  libpng: {texts: [png/LICENSE]}
  giflib: {texts: [gif/COPYING]}
  jni-header: {texts: [LICENSE]}
