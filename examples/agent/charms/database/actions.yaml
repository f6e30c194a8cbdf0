backup:
  description: Pretends to dump the database.
  params:
    name:
      type: string
      description: The name of the dump.
    folder:
      type: string
      description: The folder for the dump.
      default: /var/dumps
  required: [name]
