schema: 1
archives: [{name: ndk, url: 'http://downloads.example.invalid/ndk.tar.gz'}]
