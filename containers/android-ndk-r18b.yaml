schema: 1
description: Google's Android NDK r18b, for TensorFlow 1.15.
terms:
  name: android-sdk
  url: https://developer.android.com/studio/terms
  instead: point ANDROID_NDK_HOME at an NDK r18 that you have installed
archives:
  - name: android-ndk
    version: r18b
    license: LicenseRef-Android-SDK
    url: https://dl.google.com/android/repository/android-ndk-r18b-linux-x86_64.zip
    sha256: 4f61cbe4bbf6406aa5ef2ae871def78010eed6271af72de83f8bd0b07a9fd3fd
    unpack: [{strip: "*"}]
