"""The target's compiler and flags. Written by opkiln."""

TOOLCHAIN = {
    "cpu": "armv7",
    "clang": "bin/clang-18",
    "flags": [
        "--target=armv7a-linux-gnueabihf",
        "-mfpu=neon",
        "-mfloat-abi=hard",
        "-mthumb",
    ],
    "c_flags": [
        "-nostdinc",
        "-isystemexternal/compiler/lib/clang/18/include",
        "-isystemexternal/sysroot/usr/arm-linux-gnueabihf/include",
    ],
    "cxx_flags": ["-isystemexternal/sysroot/usr/lib/llvm-16/include/c++/v1"],
    "link_flags": [
        "--sysroot=external/sysroot",
        "-Bexternal/sysroot/usr/lib/gcc-cross/arm-linux-gnueabihf/12",
        "-Lexternal/sysroot/usr/lib/gcc-cross/arm-linux-gnueabihf/12",
        "-Bexternal/sysroot/usr/arm-linux-gnueabihf/lib",
        "-Lexternal/sysroot/usr/arm-linux-gnueabihf/lib",
        "-Lexternal/sysroot/usr/lib/llvm-16/lib",
        "-l:libc++.a",
        "-l:libc++abi.a",
        "-l:libatomic.a",
        "-lm",
    ],
    "tools": [
        "bin/clang-18",
        "bin/ld.lld",
        "lib/libLLVM.so.18.1",
        "lib/libclang-cpp.so.18.1",
        "lib/libgcc_s.so.1",
        "lib/libiconv.so.2",
        "lib/libicudata.so.78",
        "lib/libicuuc.so.78",
        "lib/libstdc++.so.6",
        "lib/libxml2.so.16",
        "lib/libz.so.1",
        "lib/libzstd.so.1",
    ],
    "headers": ["lib/clang/18/include/*.h"],
    "libraries": [],
    "sysroot_headers": [
        "usr/arm-linux-gnueabihf/include/**",
        "usr/lib/llvm-16/include/c++/**",
    ],
    "sysroot_libraries": [
        "usr/arm-linux-gnueabihf/lib*/*",
        "usr/lib/gcc-cross/arm-linux-gnueabihf/12/*",
        "usr/lib/llvm-16/lib/*.a",
    ],
    "stripped_archives": [
        "usr/lib/llvm-16/lib/libc++.a",
        "usr/lib/llvm-16/lib/libc++abi.a",
    ],
}
