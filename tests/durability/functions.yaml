heat_template_version: 2021-04-16
description: What format 1 left to the host.

parameters:
  debug: {type: string, default: false, immutable: true}

resources:
  db:
    type: Database
    properties:
      debug: {get_param: debug}
      name: {list_join: ["-", [shop, db]]}
  web:
    type: Server
    properties:
      user_data:
        str_replace:
          template: {get_file: boot.sh}
          params: {DB: {get_attr: [db, address]}, DEBUG: {get_param: debug}}
  workers:
    type: OS::Heat::ResourceGroup
    properties:
      count: 2
      resource_def: {type: Server}
  cache: {type: cache.yaml}

outputs:
  workers: {value: {get_attr: [workers, address]}}
