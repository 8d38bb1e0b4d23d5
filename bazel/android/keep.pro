# The native library finds classes, methods and constructors by name, where R8 and ProGuard cannot see it.
-keep class org.tensorflow.** { *; }
-keep class org.opkiln.gpu.** { *; }
-keep class org.opkiln.Native { *; }
