heat_template_version: 2021-04-16

description: Two web servers and their database.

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
    type: OS::Heat::ResourceGroup
    properties:
      count: 2
      resource_def:
        type: web.yaml
        properties:
          name: web-%index%
          flavor: {get_param: flavor}
          network: {get_resource: network}
          database: {get_attr: [db, first_address]}

outputs:
  addresses:
    description: Where the shop can be reached.
    value: {list_join: [", ", {get_attr: [web, address]}]}
