"""A stand-in for RSTensorFlow that real git and real Bazel build in seconds.

It has the fork's three branches and labels, its hard-coded cache folder, a prebuilt RenderScript library,
and repositories that Bazel downloads in two layers. The NDK is a tree of the right shape around clang 18, so
Bazel's own Android toolchain drives the compiler. Nothing made from it runs on a phone.
"""

import hashlib
import io
import shutil
import subprocess
import tarfile
import textwrap

from support import REPO

from opkiln.containers.jobs import Job, Mount

CONTAINER = "bazel-6-clang-18"
BRANCHES = {"master": [], "matmul_only": ["MatMul"], "matmul_and_conv": ["MatMul", "Conv2D"]}
AUTHORS_CACHE = "/data/data/edu.ucla.nesl.rsbenchmark/cache"
RS = "tensorflow/contrib/android_renderscript_ops"
CLANG = "/opt/env/bin/clang-18"

NDK_CLANG = f"""
    #!/bin/bash
    words=()
    for word; do
      [[ $word == @* ]] && mapfile -t -O ${{#words[@]}} words <"${{word#@}}" || words+=("$word")
    done
    set -- "${{words[@]}}"
    kept=()
    while (($#)); do [[ $1 == -gcc-toolchain ]] && shift || kept+=("$1"); shift; done
    [[ " ${{kept[*]}} " == *" -c "* ]] || kept+=(-nostdlib --ld-path=/opt/env/bin/ld.lld /android-ndk/libc.so)
    exec {CLANG} -Qunused-arguments -nostdinc "${{kept[@]}}"
"""

LIBRARY_BUILD = """
    package(default_visibility = ["//visibility:public"])

    cc_binary(
        name = "libtensorflow_inference.so",
        srcs = ["jni.c"],
        linkshared = 1,
        deps = ["@numbers"] + {deps},
    )

    genrule(
        name = "android_tensorflow_inference_java",
        srcs = ["Inference.java"],
        outs = ["libandroid_tensorflow_inference_java.jar"],
        cmd = "javac -J-XX:TieredStopAtLevel=1 -d classes $< && jar cfM $@ -C classes .",
    )
"""

DEMO_BUILD = """
    load("@rules_tiny//:defs.bzl", "apk")

    cc_binary(name = "libtensorflow_demo.so", srcs = ["demo.c"], linkshared = 1)

    apk(
        name = "tensorflow_demo",
        files = ["AndroidManifest.xml", "@demo_model//:model.txt"],
        libraries = {rs} + [
            "libtensorflow_demo.so",
            "//tensorflow/contrib/android:libtensorflow_inference.so",
        ],
    )
"""

RULES = """
    load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")

    def repositories():
    {repositories}

    def _for_android(settings, attr):
        return {{
            "//command_line_option:cpu": settings["//command_line_option:fat_apk_cpu"][0],
            "//command_line_option:crosstool_top": "//external:android/crosstool",
        }}

    def _apk(ctx):
        out = ctx.actions.declare_file(ctx.label.name + ".apk")
        ctx.actions.run_shell(
            inputs = ctx.files.files + ctx.files.libraries,
            outputs = [out],
            command = "L=z/lib/armeabi-v7a; mkdir -p $L && cp %s z && cp %s $L && %s cfM %s -C z ." % (
                " ".join([file.path for file in ctx.files.files]),
                " ".join([file.path for file in ctx.files.libraries]),
                "/opt/env/bin/jar",
                out.path,
            ),
        )
        return DefaultInfo(files = depset([out]))

    apk = rule(_apk, attrs = {{
        "files": attr.label_list(allow_files = True),
        "libraries": attr.label_list(allow_files = True, cfg = transition(
            implementation = _for_android,
            inputs = ["//command_line_option:fat_apk_cpu"],
            outputs = ["//command_line_option:cpu", "//command_line_option:crosstool_top"],
        )),
        "_allowlist_function_transition": attr.label(
            default = "@bazel_tools//tools/allowlists/function_transition_allowlist",
        ),
    }})
"""


def as_bytes(content):
    return content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()


def tarball(files, level=9):
    """Another `level` gives the same files in other bytes, as when GitHub regenerated its archives."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=level) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(as_bytes(content)), 0o755
            archive.addfile(member, io.BytesIO(as_bytes(content)))
    return buffer.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def git(folder, *arguments):
    identity = ("-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "commit.gpgsign=false")
    argv = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message=Change the tree")
    return git(folder, "rev-parse", "HEAD")


class TinyFork:
    """Serves its downloads through `routes`, the mapping behind `server`."""

    def __init__(self, folder, shop, server, routes):
        self.repository, self.url, self.routes = folder / "fork", server.url, routes
        self.archives = {}
        libc, self.prebuilt = self._prebuild(folder, shop)
        self._serve("ndk", self._ndk(libc))
        self._serve("sdk", {"platforms/android-23/android.jar": "", "build-tools/30.0.3/aapt": ""})
        self._serve_repositories()

        self.repository.mkdir()
        git(self.repository, "init", "--initial-branch=master")
        shutil.copytree(REPO / "bazel/stubs", self.repository / "stubs")
        with (self.repository / "stubs/rules_java/java/defs.bzl").open("a") as stub:
            stub.write("\ndef java_binary(**kwargs):\n    native.java_binary(**kwargs)\n")
        self.commits = {}
        for branch, ops in BRANCHES.items():
            git(self.repository, "checkout", "-B", branch)
            self.commits[branch] = commit(self.repository, self._tree(ops))

    def add_to(self, project, branch, artifacts="[library, graphs, demo]"):
        """The recipe `app`, with the release and containers that build this branch."""
        ops = ", ".join(BRANCHES[branch])
        project.write(
            "releases/fork.yaml",
            f"""
            schema: 1
            version: "2.14.1" # a version that takes the one Bazel which can be had here
            worker: tf-1.1.0
            tables: "1.1.0"
            drivers: {{android: upstream}}
            source: {{git: "{self.repository.as_uri()}", ref: {branch}}}
            upstream:
              bazel: 6.5.0
              container: {CONTAINER}
              jdk: 11
              ndk: r21e
              ndk_api_level: 21
              sdk_api_level: 23
              build_tools: 30.0.3
              flags: [--repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=1, --http_timeout_scaling=0.01]
              renderscript: [{ops}]
            """,
        )
        project.write(
            "recipes/app.yaml",
            f"""
            schema: 1
            tensorflow: fork
            targets: [android-armeabi-v7a]
            artifacts: {artifacts}
            app_id: com.example.camera
            """,
        )
        for container, name in (("android-ndk-r21e", "ndk"), ("android-sdk-23-30.0.3", "sdk")):
            archive = f"{{name: {name}, url: '{self.url}/{name}.tar.gz'}}"
            project.write(f"containers/{container}.yaml", f"schema: 1\narchives: [{archive}]\n")

    def _prebuild(self, folder, shop):
        link = f"{CLANG} --target=armv7a-linux-androideabi21 -shared -nostdlib --ld-path=/opt/env/bin/ld.lld"
        script = f"""
            echo 'int errno_;' | {link} -Wl,-soname,libc.so -o libc.so -xc -
            echo 'int rs_init(const char* path) {{ return *path; }}' |
                {link} -fPIC -Wl,-soname,libRSSupport.so -o libRSSupport.so libc.so -xc -
        """
        shop.run(Job(CONTAINER, ["sh", "-ec", script], [Mount(folder, "/work", writable=True)], cwd="/work"))
        return (folder / "libc.so").read_bytes(), (folder / "libRSSupport.so").read_bytes()

    def _ndk(self, libc):
        binutils = "toolchains/arm-linux-androideabi-4.9/prebuilt/linux-x86_64/bin/arm-linux-androideabi"
        return {
            "source.properties": "Pkg.Desc = Android NDK\nPkg.Revision = 21.4.7075529\n",
            "platforms/android-21/arch-arm/usr/lib/libc.so": libc,
            "libc.so": libc,
            "toolchains/llvm/prebuilt/linux-x86_64/bin/clang": NDK_CLANG,
            f"{binutils}-ar": '#!/bin/sh\nexec /opt/env/bin/llvm-ar-18 "$@"\n',
        }

    def _serve(self, name, files):
        """At two addresses. Returns the rule that downloads it."""
        self.archives[name] = {**files, "origin": self.url}  # New bytes each run, so no cache holds them.
        paths = [f"/{name}.tar.gz", f"/mirror/{name}.tar.gz"]
        self.routes |= dict.fromkeys(paths, tarball(self.archives[name]))
        urls = [self.url + path for path in paths]
        return f'http_archive(name = "{name}", urls = {urls}, sha256 = "{sha256(self.routes[paths[0]])}")'

    def _serve_repositories(self):
        public = 'package(default_visibility = ["//visibility:public"])\n'
        library = 'cc_library(name = "numbers", hdrs = ["numbers.h"])'
        numbers = {"numbers.h": "#define ANSWER 42\n", "COPYING.MPL2": "The licence of numbers.\n"}
        rules = [
            self._serve("numbers", {"BUILD": public + library, **numbers}),
            self._serve("demo_model", {"BUILD": 'exports_files(["model.txt"])', "model.txt": "weights"}),
            self._serve("unused", {"BUILD": ""}),
        ]
        defs = textwrap.dedent(RULES).format(repositories="\n".join(f"    {rule}" for rule in rules))
        self._rules = self._serve("rules_tiny", {"BUILD": "", "defs.bzl": defs})

    def _tree(self, ops):
        stubs = (
            f'local_repository(name = "{n}", path = "stubs/{n}")'
            for n in ("local_jdk", "rules_cc", "rules_java")
        )
        workspace = [
            'workspace(name = "org_tensorflow")',
            'load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")',
            self._rules,
            'load("@rules_tiny//:defs.bzl", "repositories")',
            "repositories()",
            'android_ndk_repository(\n    name = "androidndk",\n    path = "/Users/author/ndk",\n)',
            *stubs,
        ]
        call = "rs_init(kCachePath)" if ops else "ANSWER"
        prebuilt = [f"//{RS}:libRSSupport.so"] if ops else []
        files = {
            "WORKSPACE": "\n".join(workspace) + "\n",
            "LICENSE": "The stand-in's licence.\n",
            "tensorflow/contrib/android/BUILD": LIBRARY_BUILD.format(deps=[f"//{RS}:rs"] if ops else []),
            "tensorflow/contrib/android/jni.c": f"""
                #include "numbers.h"
                {f'#include "{RS}/RScommon.h"' if ops else ""}
                const char offloaded[] = "offloads [{" ".join(ops)}]";
                int Java_org_tensorflow_Inference_run(void) {{ return {call}; }}
            """,
            "tensorflow/contrib/android/Inference.java": """
                package org.tensorflow;
                public class Inference { static native int run(); }
            """,
            "tensorflow/examples/android/BUILD": DEMO_BUILD.format(rs=prebuilt),
            "tensorflow/examples/android/demo.c": "int demo;\n",
            "tensorflow/examples/android/AndroidManifest.xml": """
                <manifest xmlns:android="http://schemas.android.com/apk/res/android"
                    package="org.tensorflow.demo">
                  <application><activity android:name=".ClassifierActivity"/></application>
                </manifest>
            """,
        }
        renderscript = {
            f"{RS}/BUILD": """
                package(default_visibility = ["//visibility:public"])
                exports_files(["libRSSupport.so"])
                cc_library(name = "rs", srcs = ["libRSSupport.so"], hdrs = ["RScommon.h"])
            """,
            f"{RS}/RScommon.h": f"""
                static const char* kCachePath = "{AUTHORS_CACHE}";
                int rs_init(const char*);
            """,
            f"{RS}/libRSSupport.so": self.prebuilt,
        }
        return files | renderscript if ops else files
