"""A pretend database. Its leader shares a password as a secret, and rotates it every hour."""

import secrets

import ops

LABEL = "password"


def new_content() -> dict[str, str]:
    return {"password": secrets.token_hex(16)}


class DatabaseCharm(ops.CharmBase):
    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        framework.observe(self.on.start, self.start)
        framework.observe(self.on.update_status, self.update_status)
        framework.observe(self.on.leader_elected, self.publish_login)
        framework.observe(self.on["server"].relation_created, self.publish_login)
        framework.observe(self.on.secret_rotate, self.rotate_password)
        framework.observe(self.on.secret_remove, self.remove_old_password)
        framework.observe(self.on["backup"].action, self.back_up)

    def start(self, _: ops.StartEvent) -> None:
        self.unit.set_workload_version("16.4")
        self.unit.set_ports(5432)
        self.unit.status = ops.ActiveStatus("started")

    def update_status(self, _: ops.UpdateStatusEvent) -> None:
        self.unit.status = ops.ActiveStatus("primary" if self.unit.is_leader() else "standby")

    def publish_login(self, _: ops.EventBase) -> None:
        """Gives each client the leader's address, and the right to read the password."""
        if not self.unit.is_leader():
            return
        secret = self.find_or_add_secret()
        for relation in self.model.relations["server"]:
            secret.grant(relation)
            binding = self.model.get_binding(relation)
            assert binding is not None
            address = str(binding.network.ingress_address)
            # A secret that was found by its label does not know its id.
            secret_id = secret.id or secret.get_info().id
            relation.data[self.app].update({"host": address, "secret": secret_id})

    def find_or_add_secret(self) -> ops.Secret:
        try:
            secret = self.model.get_secret(label=LABEL)
        except ops.SecretNotFoundError:
            return self.app.add_secret(new_content(), label=LABEL, rotate=ops.SecretRotate.HOURLY)
        return secret

    def rotate_password(self, event: ops.SecretRotateEvent) -> None:
        event.secret.set_content(new_content())
        # The owner tracks a revision like any reader, and would keep the old one in use.
        event.secret.get_content(refresh=True)

    def remove_old_password(self, event: ops.SecretRemoveEvent) -> None:
        event.secret.remove_revision(event.revision)

    def back_up(self, event: ops.ActionEvent) -> None:
        event.log("Dumping every table.")
        path = f"{event.params['folder']}/{event.params['name']}.sql"
        event.set_results({"dump": {"path": path}})


if __name__ == "__main__":
    ops.main(DatabaseCharm)
