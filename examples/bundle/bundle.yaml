default-base: ubuntu@24.04
machines:
  0:
    constraints: cores=4 mem=16G
applications:
  db:
    charm: database
    revision: 1
    num_units: 2
    to: [0, new]
    constraints: mem=8G
    options:
      max-connections: 200
      legacy-auth: yes
  wiki:
    charm: ch:wiki
    num_units: 2
    to: [lxd:db]
    options:
      title: 1984
  logger:
    charm: logger
relations:
  - [wiki, db]
  - [logger, wiki]
  - [logger, db]
