name: database
summary: A database
description: A replicated SQL server.
provides:
  server: sql
peers:
  replicas: replication
config:
  options:
    max-connections:
      type: int
      default: 100
    legacy-auth:
      type: boolean
      default: false
