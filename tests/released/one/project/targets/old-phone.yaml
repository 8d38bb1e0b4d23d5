schema: 1
os: android
abi: armeabi-v7a
api_level: 21
driver: upstream
