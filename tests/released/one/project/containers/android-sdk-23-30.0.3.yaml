schema: 1
archives: [{name: sdk, url: 'http://downloads.example.invalid/sdk.tar.gz'}]
