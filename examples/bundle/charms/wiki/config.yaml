options:
  title:
    description: What the pages are headed with.
    default: Wiki
  read-only:
    type: boolean
    default: false
  zoom:
    type: float
    default: 1.25
