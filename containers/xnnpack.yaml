schema: 1
description: XNNPACK's microkernels, which the CPU back end calls. No file is patched.
archives:
  - name: xnnpack
    version: "0.0~git20241108.4ea82e5"
    license: BSD-3-Clause
    debian: pool/main/x/xnnpack/xnnpack_0.0~git20241108.4ea82e5.orig.tar.xz
    sha256: 90bde2caef0f880f627bab0dc805a86c4b8070cd98e3243db3046ab3f3be1a99
    size: 2707704
    unpack:
      - only:
          - LICENSE
          - include/*
          - src/*.h
          - src/f32-gemm/gen/*
          - src/f32-igemm/*
          - src/f32-raddstoreexpminusmax/gen/*
          - src/f32-vgelu/gen/*
          - src/f32-vsigmoid/gen/*
          - src/f32-vtanh/gen/*
          - src/qd8-f32-qc8w-gemm/gen/*
        exclude: ["*wasm*.c", "*rvv*.c", "*hvx*.c", "*.in", "*-lut*.c", "*amx*.c", "*i8mm*.c", "*avx256*.c", "*avxvnni*.c"]
  # XNNPACK's headers include this one's. None of its code is compiled.
  - name: pthreadpool
    version: "0.0~git20240616.560c60d"
    license: BSD-2-Clause
    debian: pool/main/p/pthreadpool/pthreadpool_0.0~git20240616.560c60d.orig.tar.xz
    sha256: 4cc3cbd933b28131d2a34edc54f76af9fb41bc490af5eae1a5bd3cd07ea90708
    size: 42284
    unpack:
      - {strip: "*", only: ["include/*"]}
ships:
  xnnpack: {texts: [LICENSE]}
