heat_template_version: 2021-04-16

description: A web server and its database.

parameters:
  flavor:
    type: string
    default: m1.small
  db_password:
    type: string
    default: change-me
    hidden: true
  backups:
    type: boolean
    default: false

conditions:
  keeps_backups: {get_param: backups}

resources:
  network:
    type: OS::Neutron::Net

  db:
    type: OS::Nova::Server
    properties:
      flavor: {get_param: flavor}
      networks: [{network: {get_resource: network}}]
      admin_pass: {get_param: db_password}

  backup_volume:
    type: OS::Cinder::Volume
    condition: keeps_backups
    depends_on: db
    properties:
      size: 50

  web:
    type: OS::Nova::Server
    properties:
      flavor: {get_param: flavor}
      networks: [{network: {get_resource: network}}]
      metadata:
        database: {get_attr: [db, first_address]}

outputs:
  address:
    description: Where the shop can be reached.
    value: {get_attr: [web, first_address]}
