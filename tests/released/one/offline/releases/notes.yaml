schema: 1
version: 2.14.1
worker: notes
tables: 2.14.1
