show-login:
  description: Shows the host and the password that the blog uses for its database.
