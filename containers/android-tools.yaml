schema: 1
description: Debian's aapt2, dx, zipalign and apksigner, and Android's API stubs. Mounted beside a JDK.
debian:
  - suite: trixie
    packages: [aapt, zipalign]
  - suite: trixie
    depends: false
    packages: [android-framework-res, apksigner, libapksig-java]
  - suite: bullseye # the last suite with a dexer and an android.jar
    depends: false
    packages: [dalvik-exchange, libandroid-23-java]
remove: [usr/share/doc, usr/lib/x86_64-linux-gnu/gconv]
