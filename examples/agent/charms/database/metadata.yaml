name: database
summary: A pretend database, which shares its password as a secret and rotates it.
provides:
  server:
    interface: sql
