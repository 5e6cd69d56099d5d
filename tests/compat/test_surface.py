"""Programs keep working: all that the release offered is still offered."""

from provisioner.cli import deploy
from tests.compat import surface
from tests.compat.release import recorded
from tests.compat.surface import lost
from tests.compat.tours import offline_tour


def lost_commands():
    return lost(recorded("commands.json"), surface.commands())


def test_commands_and_flags():
    assert lost_commands() == []


def test_spec_and_lock_fields():
    assert lost(recorded("spec-fields.json"), surface.spec_fields()) == []


def test_exit_codes_and_json_keys_without_an_account(project):
    assert lost(recorded("offline-tour.json"), offline_tour(project)) == []


def test_a_removed_command_is_noticed(monkeypatch):
    kept = [each for each in deploy.app.registered_commands if each.callback.__name__ != "unlock"]
    monkeypatch.setattr(deploy.app, "registered_commands", kept)
    assert lost_commands() == ["/fleet unlock is gone"]
