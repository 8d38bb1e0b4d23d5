schema: 1
description: Google's Android NDK r12b, for TensorFlow 1.1 and RSTensorFlow.
terms:
  name: android-sdk
  url: https://developer.android.com/studio/terms
  instead: point ANDROID_NDK_HOME at an NDK r12 that you have installed
archives:
  - name: android-ndk
    version: r12b
    license: LicenseRef-Android-SDK
    url: https://dl.google.com/android/repository/android-ndk-r12b-linux-x86_64.zip
    sha256: eafae2d614e5475a3bcfd7c5f201db5b963cc1290ee3e8ae791ff0c66757781e
    unpack: [{strip: "*"}]
