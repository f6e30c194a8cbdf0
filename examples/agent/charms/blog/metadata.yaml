name: blog
summary: A pretend blog, which logs in to a database.
requires:
  data:
    interface: sql
    limit: 1
