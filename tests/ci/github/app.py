"""A stand-in for a GitHub App and the pages that create one, as more routes of the Actions stand-in."""

import base64
import json
import secrets
import time
from functools import cache
from urllib.parse import urlencode, urlsplit

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from flask import abort, jsonify, make_response, redirect, render_template_string, request

from tests.reconciler import openapi

APP_ID = 123456
PERMISSIONS = {
    "organization_self_hosted_runners": "write",
    "administration": "write",
    "actions": "write",
    "metadata": "read",
}
_MANIFEST_KEYS = {
    "name", "url", "hook_attributes", "redirect_url", "callback_urls", "setup_url", "description", "public",
    "default_events", "default_permissions", "request_oauth_on_install", "setup_on_update",
}  # fmt: skip
_CREATE_PAGE = """<title>Create GitHub App</title>
<form method=post action=/settings/apps><input name=name value="{{ name }}">
<button id=create>Create GitHub App for {{ owner }}</button></form>"""
_INSTALL_PAGE = "<title>Install</title><form method=post><button id=install>Install</button></form>"


@cache
def private_key(name="ours", bits=2048):
    return rsa.generate_private_key(65537, bits)


def pem_of(key, form=serialization.PrivateFormat.TraditionalOpenSSL, passphrase=None):
    encryption = serialization.BestAvailableEncryption(passphrase) if passphrase else None
    return key.private_bytes(
        serialization.Encoding.PEM, form, encryption or serialization.NoEncryption()
    ).decode()


def _refuse(status, message):
    abort(make_response(jsonify(message=message), status))


def _decoded(part):
    return base64.b64decode(part + "=" * (-len(part) % 4), "-_", validate=True)


class App:
    """Make it before the stand-in's first request. With `exists=False`, a manifest has to create it."""

    def __init__(self, actions, owner="acme", *, exists=True, clock=time.time):
        self.actions, self.owner, self.clock, self.exists = actions, owner, clock, exists
        self.id, self.slug, self.key = APP_ID, "fleet-ci", private_key()
        self.installed_on = owner if exists else None
        self.suspended = False
        self.permissions = dict(PERMISSIONS)
        self.granted = None  # the installation's, while the owner has not accepted the App's
        self.events = ["workflow_job"]
        self.hook = {"url": "https://example.test/old", "content_type": "json", "secret": "old"}  # or None
        self.deliveries = []  # their status codes, newest first
        self.delivered_to = None  # where they went, if not to the webhook's address
        self.selected = None  # the repositories that it is installed on, if not all
        self.issued = {}  # each installation token, to when it expires
        self.lag = 0  # how many requests with a new token are refused, by servers that do not know it yet
        self._refusals_left = 0
        self.jwts = []
        self.manifest = self.code = self._state = None
        self.client_secret = secrets.token_hex(20)
        self.user = "octocat"  # who is signed in, in the browser
        self.is_private = False  # as an Enterprise Server that tells nothing without a login

        actions.group.setdefault("restricted_to_workflows", False)
        web = actions.app
        web.before_request_funcs[None].insert(0, self._expire_tokens)
        web.get("/app", endpoint="app")(self._as_app(self._integration))
        for path in ("/orgs/<org>/installation", "/users/<username>/installation"):
            web.get(path, endpoint=path)(self._as_app(self._installation))
        tokens = "/app/installations/<int:installation_id>/access_tokens"
        web.post(tokens, endpoint="token")(self._as_app(self._issue))
        web.route("/app/hook/config", methods=["GET", "PATCH"], endpoint="hook")(self._as_app(self._hook))
        web.get("/app/hook/deliveries", endpoint="deliveries")(self._as_app(self._deliveries))
        web.get("/app/hook/deliveries/<int:delivery_id>", endpoint="delivery")(self._as_app(self._delivery))
        web.get("/users/<username>")(self._show_owner)
        web.get("/installation/repositories")(self._installed_repositories)
        for path in ("/organizations/<org>/settings/apps/new", "/settings/apps/new"):
            web.post(path)(self._take_manifest)
        web.post("/settings/apps")(self._create)
        web.post("/app-manifests/<code>/conversions")(self._convert)
        web.route("/apps/<slug>/installations/new", methods=["GET", "POST"])(self._install)

    @property
    def pem(self):
        return pem_of(self.key)

    def _expire_tokens(self):
        self.actions.tokens -= {
            token for token, end in self.issued.items() if end <= self.clock() or self.suspended
        }
        if self._refusals_left and request.headers.get("Authorization", "").startswith("Bearer ghs_"):
            self._refusals_left -= 1
            _refuse(401, "Bad credentials")

    def _as_app(self, view):
        def checked(**arguments):
            self._check_jwt(request.headers.get("Authorization", "").removeprefix("Bearer "))
            return view(**arguments)

        return checked

    def _check_jwt(self, token):
        self.jwts.append(token)
        try:
            header, claims, signature = map(_decoded, token.split("."))
            header, claims = json.loads(header), json.loads(claims)
        except ValueError:
            _refuse(401, "A JSON web token could not be decoded")
        if not self.exists or str(claims["iss"]) != str(self.id):
            _refuse(404, "Integration not found")
        try:
            signed = token.rpartition(".")[0].encode()
            self.key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            _refuse(401, "A JSON web token could not be decoded")
        if header["alg"] != "RS256" or "=" in token:
            _refuse(401, "A JSON web token could not be decoded")
        now = self.clock()
        if not isinstance(claims["iat"], int) or claims["iat"] > now:
            _refuse(401, "'Issued at' claim ('iat') must be an Integer, the time of its issue")
        if not isinstance(claims["exp"], int) or not now < claims["exp"] <= now + 600:
            _refuse(401, "'Expiration time' claim ('exp') is past, or too far in the future")

    def _integration(self):
        known = openapi.example("integration")
        return known | {
            "id": self.id,
            "slug": self.slug,
            "name": self.slug,
            "owner": known["owner"] | {"login": self.owner.title()},
            "html_url": f"{request.host_url}apps/{self.slug}",
            "permissions": self.permissions,
            "events": self.events,
        }

    def _installation(self, org=None, username=None):
        if (org or username).lower() != self.installed_on:
            _refuse(404, "Not Found")
        return openapi.example("installation") | {
            "id": 77,
            # The description's only other choice is a user who is an enterprise too.
            "account": None,
            "app_id": self.id,
            "app_slug": self.slug,
            "html_url": f"{request.host_url}organizations/{self.owner}/settings/installations/77",
            "permissions": self.permissions if self.granted is None else self.granted,
            "events": self.events,
            "repository_selection": "all" if self.selected is None else "selected",
            "suspended_at": "2026-01-01T00:00:00Z" if self.suspended else None,
        }

    def _issue(self, installation_id):
        if installation_id != 77 or not self.installed_on:
            _refuse(404, "Not Found")
        if self.suspended:
            _refuse(403, "This installation has been suspended")
        # GitHub promises no length.
        token, end = f"ghs_{self.id}_{secrets.token_urlsafe(380)}", int(self.clock()) + 3600
        self.issued[token], self._refusals_left = end, self.lag
        self.actions.tokens.add(token)
        return {"token": token, "expires_at": time.strftime("%FT%TZ", time.gmtime(end))}, 201

    def _hook(self):
        # The description leaves the key out where there are none.
        for operation in openapi.description()["paths"]["/app/hook/config"].values():
            operation.setdefault("parameters", [])
        if self.hook is None:
            _refuse(404, "Not Found")
        if request.method == "PATCH":
            self.hook |= request.json
        shown = {key: "********" if key == "secret" else value for key, value in self.hook.items() if value}
        return {"insecure_ssl": "0"} | shown

    def _deliveries(self):
        known = openapi.example("hook-delivery-items")[0] | {"event": "workflow_job"}
        shown = self.deliveries[: request.args.get("per_page", 30, int)]
        return [known | {"id": id, "status_code": code} for id, code in enumerate(shown)]

    def _delivery(self, delivery_id):
        own = {"status_code": self.deliveries[delivery_id], "url": self.delivered_to or self.hook["url"]}
        return openapi.example("hook-delivery") | own

    def _show_owner(self, username):
        if self.is_private:
            _refuse(401, "Must authenticate to access this API.")
        kind = "User" if username.lower() == self.user else "Organization"
        known = openapi.example("public-user-default-response")
        return known | {"login": username.title(), "type": kind}

    def _installed_repositories(self):
        (known,) = openapi.example("repository-paginated-2")["repositories"]
        names = self.actions.repositories if self.selected is None else self.selected
        own = [self.actions._repository(name) | {"owner": known["owner"]} for name in names]
        return self.actions._paged("repositories", own, lambda each: known | each)

    def _take_manifest(self, org=None):
        manifest = json.loads(request.form["manifest"])
        hook, permissions = manifest.get("hook_attributes"), manifest.get("default_permissions", {})
        known = openapi.description()["components"]["schemas"]["app-permissions"]["properties"]
        faults = {
            "unknown keys": manifest.keys() - _MANIFEST_KEYS,
            "url wasn't supplied": "url" not in manifest or (hook is not None and "url" not in hook),
            "the hook is not public": hook and urlsplit(hook["url"]).hostname in ("localhost", "127.0.0.1"),
            "the name is too long": len(manifest.get("name", "")) > 34,
            "unknown permissions": any(
                level not in known[name]["enum"] for name, level in permissions.items()
            ),
            "events need a hook": manifest.get("default_events") and not hook,
            "workflow_job needs actions": manifest.get("default_events") and "actions" not in permissions,
            "redirect_url has a query": urlsplit(manifest["redirect_url"]).query,
        }
        if found := [fault for fault, is_so in faults.items() if is_so]:
            return f"Invalid GitHub App configuration: {found}", 422
        self.manifest, self._state, self.owner = manifest, request.args.get("state"), org or self.user
        return render_template_string(_CREATE_PAGE, name=manifest.get("name", ""), owner=self.owner)

    def _create(self):
        manifest, self.code = self.manifest, secrets.token_hex(20)
        self.exists, self.slug = True, request.form["name"].lower().replace(" ", "-")
        self.permissions, self.events = manifest["default_permissions"], manifest.get("default_events", [])
        hook = manifest.get("hook_attributes")
        self.hook = hook and {"url": hook["url"], "content_type": "json", "secret": secrets.token_hex(20)}
        return redirect(f"{manifest['redirect_url']}?{urlencode({'code': self.code, 'state': self._state})}")

    def _convert(self, code):
        if "Authorization" in request.headers:
            _refuse(401, "Bad credentials")
        if code != self.code:
            _refuse(404, "Not Found")
        self.code = None
        secret = self.hook and self.hook["secret"]
        given = {"pem": self.pem, "webhook_secret": secret, "client_secret": self.client_secret}
        return self._integration() | given, 201

    def _install(self, slug):
        if slug != self.slug:
            abort(404)
        if request.method == "GET":
            return _INSTALL_PAGE
        self.installed_on = self.owner
        return "<title>Installed</title>"
