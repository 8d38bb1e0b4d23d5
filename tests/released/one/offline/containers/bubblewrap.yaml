# In place of the real one, so that the bundle holds nobody else's files.
schema: 1
archives: [{name: tool, url: "http://downloads.example.invalid/tool", file: tool}]
