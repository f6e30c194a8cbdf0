name: logger
summary: A log shipper
description: It runs beside any application.
subordinate: true
requires:
  host:
    interface: juju-info
    scope: container
