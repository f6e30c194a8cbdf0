"""A pretend blog. It keeps the login for its database in a file, as a real workload would."""

import json

import ops


class BlogCharm(ops.CharmBase):
    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        self.login_file = self.charm_dir / "login.json"
        framework.observe(self.on["data"].relation_changed, self.write_login)
        framework.observe(self.on.secret_changed, self.write_login)
        framework.observe(self.on["data"].relation_broken, self.forget_login)
        framework.observe(self.on["show-login"].action, self.show_login)
        framework.observe(self.on.collect_unit_status, self.collect_status)

    def write_login(self, _: ops.EventBase) -> None:
        relation = self.model.get_relation("data")
        if relation is None or "secret" not in relation.data[relation.app]:
            return
        settings = relation.data[relation.app]
        content = self.model.get_secret(id=settings["secret"]).get_content(refresh=True)
        login = {"host": settings["host"], "password": content["password"]}
        self.login_file.write_text(json.dumps(login))

    def forget_login(self, _: ops.RelationBrokenEvent) -> None:
        self.login_file.unlink(missing_ok=True)

    def show_login(self, event: ops.ActionEvent) -> None:
        if self.login_file.exists():
            event.set_results(json.loads(self.login_file.read_text()))
        else:
            event.fail("The blog has no database.")

    def collect_status(self, event: ops.CollectStatusEvent) -> None:
        if self.login_file.exists():
            event.add_status(ops.ActiveStatus("serving"))
        else:
            event.add_status(ops.BlockedStatus("needs a database"))


if __name__ == "__main__":
    ops.main(BlogCharm)
