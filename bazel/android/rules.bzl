"""Jars, AARs and APKs from Debian's Android tools.

Bazel's own android_binary needs Google's SDK and downloads more. Every archive here is written by Bazel's
zipper, which gives each entry the same date, so the same inputs give the same bytes.
"""

_TOOLS = {
    "_android_jar": attr.label(default = "@sdk//:android_jar", allow_single_file = True),
    "_zipper": attr.label(default = "@bazel_tools//tools/zip:zipper", allow_single_file = True),
}

# The JDK is Bazel's own, from the container. Debian's programs bring a newer C library than that has.
_PRELUDE = """set -euo pipefail
export PATH=/opt/env/lib/jvm/bin:/usr/bin:/bin LC_ALL=C.UTF-8
sdk=external/sdk/usr scratch=$(mktemp -d)
debian() {
  local libraries=$sdk/lib/x86_64-linux-gnu
  $libraries/ld-linux-x86-64.so.2 --library-path $libraries:$libraries/android:$sdk/lib:$sdk/lib/7zip \
    $sdk/lib/android-sdk/build-tools/debian/"$1" "${@:2}"
}
entries() { find "$1" -type f -printf '%P=%p\\n' | LC_ALL=C sort; }
"""

def _run(ctx, mnemonic, script, out, inputs, arguments = [], **variables):
    """File names reach `script` only as variables and arguments, never as part of its text."""
    ctx.actions.run_shell(
        command = _PRELUDE + script,
        arguments = arguments,
        env = variables | {"out": out.path, "zipper": ctx.file._zipper.path},
        inputs = inputs + [ctx.file._zipper],
        outputs = [out],
        mnemonic = mnemonic,
        progress_message = "Building %{output}",
    )
    return [DefaultInfo(files = depset([out]))]

def _entries(folder, files):
    """Arguments for zipper that put jni/x86_64/libx.so, say, at `folder`/x86_64/libx.so."""
    return ["%s/%s=%s" % (folder, file.short_path.split("/", 1)[1], file.path) for file in files]

def _jar_impl(ctx):
    return _run(
        ctx,
        "Javac",
        # Java 7, as TensorFlow's own build has it: dx cannot turn lambdas into code for old devices.
        """javac -J-XX:TieredStopAtLevel=1 -source 7 -target 7 -encoding UTF-8 -g -nowarn -proc:none \
             -bootclasspath "$android" -classpath "$deps" -d "$scratch" "$@"
           "$zipper" cC "$out" $(entries "$scratch")""",
        ctx.actions.declare_file("lib%s.jar" % ctx.label.name),
        ctx.files.srcs + ctx.files.deps + [ctx.file._android_jar],
        [source.path for source in ctx.files.srcs],
        android = ctx.file._android_jar.path,
        deps = ":".join([jar.path for jar in ctx.files.deps]),
    )

android_jar = rule(
    _jar_impl,
    doc = "libNAME.jar, compiled against Android's API instead of the JDK's.",
    attrs = _TOOLS | {
        "deps": attr.label_list(allow_files = [".jar"]),
        "srcs": attr.label_list(allow_files = [".java"]),
    },
)

def _aar_impl(ctx):
    parts = {"AndroidManifest.xml": ctx.file.manifest, "classes.jar": ctx.file.jar, "proguard.txt": ctx.file.keep_rules}
    return _run(
        ctx,
        "Aar",
        '"$zipper" cC "$out" R.txt= "$@"',
        ctx.actions.declare_file(ctx.label.name + ".aar"),
        parts.values() + ctx.files.libraries,
        ["%s=%s" % (name, file.path) for name, file in parts.items()] + _entries("jni", ctx.files.libraries),
    )

android_aar = rule(
    _aar_impl,
    doc = "NAME.aar, for Gradle. Each of `libraries` lies in FOLDER/ABI/.",
    attrs = _TOOLS | {
        "jar": attr.label(allow_single_file = [".jar"]),
        "keep_rules": attr.label(allow_single_file = True),
        "libraries": attr.label_list(allow_files = [".so"]),
        "manifest": attr.label(allow_single_file = [".xml"]),
    },
)

def _apk_impl(ctx):
    dex = ctx.actions.declare_file(ctx.label.name + ".dex")
    _run(
        ctx,
        "Dex",
        'java -XX:TieredStopAtLevel=1 -jar $sdk/share/java/com.android.dx.jar --dex --output="$out" "$@"',
        dex,
        ctx.files.jars + ctx.files._dx,
        [jar.path for jar in ctx.files.jars],
    )
    return _run(
        ctx,
        "Apk",
        # Nothing is compressed, so Android maps the library from the APK instead of keeping a second copy.
        # Debian's zipalign has no option for 16 KB pages, so every entry is aligned to one.
        """mkdir "$scratch/linked"
           debian aapt2 link -I $sdk/share/android-framework-res/framework-res.apk \
             --manifest "$manifest" --output-to-dir -o "$scratch/linked"
           "$zipper" c "$scratch/unaligned.apk" $(entries "$scratch/linked") "$@"
           debian zipalign 16384 "$scratch/unaligned.apk" "$out"
        """,
        ctx.actions.declare_file(ctx.label.name + "_unsigned.apk"),
        [dex, ctx.file.manifest] + ctx.files.assets + ctx.files.libraries + ctx.files._packaging,
        ["classes.dex=" + dex.path] + _entries("assets", ctx.files.assets) + _entries("lib", ctx.files.libraries),
        manifest = ctx.file.manifest.path,
    )

android_apk = rule(
    _apk_impl,
    doc = "NAME_unsigned.apk. Signing is left to a later step, so that no key passes through Bazel's caches.",
    attrs = _TOOLS | {
        "assets": attr.label_list(allow_files = True),
        "jars": attr.label_list(allow_files = [".jar"]),
        "libraries": attr.label_list(allow_files = [".so"]),
        "manifest": attr.label(allow_single_file = [".xml"]),
        "_dx": attr.label(default = "@sdk//:dx"),
        "_packaging": attr.label(default = "@sdk//:packaging"),
    },
)
