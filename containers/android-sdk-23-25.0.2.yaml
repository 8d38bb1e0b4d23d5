schema: 1
description: Google's Android SDK with API 23 and build-tools 25.0.2.
# No sha256 is published for these files: `lock` downloads them, checks the sha1 and records the sha256.
terms:
  name: android-sdk
  url: https://developer.android.com/studio/terms
archives:
  - name: android-platform
    version: 23_r03
    license: LicenseRef-Android-SDK
    url: https://dl.google.com/android/repository/platform-23_r03.zip
    sha1: 027fede3de6aa1649115bbd0bffff30ccd51c9a0
    unpack: [{strip: "*", to: platforms/android-23}]
  - name: android-build-tools
    version: 25.0.2
    license: LicenseRef-Android-SDK
    url: https://dl.google.com/android/repository/build-tools_r25.0.2-linux.zip
    sha1: ff953c0177e317618fda40516f3e9d95fd43c7ae
    unpack: [{strip: "*", to: build-tools/25.0.2}]
  # Bazel's SDK rule also names ProGuard, the annotations jar and adb.
  - name: android-sdk-tools
    version: 25.2.5
    license: LicenseRef-Android-SDK
    url: https://dl.google.com/android/repository/tools_r25.2.5-linux.zip
  - name: android-platform-tools
    version: 25.0.3
    license: LicenseRef-Android-SDK
    url: https://dl.google.com/android/repository/platform-tools_r25.0.3-linux.zip
