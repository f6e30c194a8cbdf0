heat_template_version: 2021-04-16

description: One web server, with its disk.

parameters:
  name: {type: string}
  flavor: {type: string}
  network: {type: string}
  database: {type: string}

resources:
  disk:
    type: OS::Cinder::Volume
    properties:
      size: 10

  server:
    type: OS::Nova::Server
    properties:
      name: {get_param: name}
      flavor: {get_param: flavor}
      networks: [{network: {get_param: network}}]
      block_device_mapping: [{volume_id: {get_resource: disk}}]
      user_data:
        str_replace:
          template: shop serve --database DATABASE
          params: {DATABASE: {get_param: database}}

outputs:
  address:
    value: {get_attr: [server, first_address]}
