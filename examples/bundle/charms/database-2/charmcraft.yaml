name: database
summary: A database
description: A replicated SQL server, which now elects its primary.
provides:
  server: sql
  metrics: prometheus
peers:
  quorum: raft
config:
  options:
    max-connections:
      type: int
      default: 500
    admin-password:
      type: secret
