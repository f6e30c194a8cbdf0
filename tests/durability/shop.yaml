heat_template_version: 2021-04-16
description: Uses each part of a template that is stored.

parameters:
  password: {type: string, hidden: true}
  backups: {type: boolean, default: false}
  zone: {type: string, default: east, immutable: true}
  extra: {type: json, default: {value: null}}

resources:
  network: {type: Network, external_id: net-1}
  db:
    type: Database
    deletion_policy: Snapshot
    properties:
      password: {get_param: password}
      extra: {get_param: [extra, value]}
      networks: [{get_resource: network}, {get_attr: [network, address]}]
  vault:
    type: Volume
    condition: {get_param: backups}
    deletion_policy: Retain
    depends_on: db
  web:
    type: Server
    update_policy: {batch: 2}
    metadata: {everything: {get_attr: [db]}}
    properties:
      database: {get_attr: [db, address]}
      size: {if: [{get_param: backups}, 2.5, null]}

outputs:
  address: {description: Where it is., value: {get_attr: [web, address]}}
  nothing: {value: null}
  vault: {condition: {get_param: backups}, value: {get_resource: vault}}
