name: wiki
summary: A wiki
description: Pages that anybody can edit.
requires:
  data:
    interface: sql
    limit: 1
provides:
  website: http
