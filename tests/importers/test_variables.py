"""An imported file's variables keep their meaning, and bring no secret into the recipe."""

import json

import pytest


def imported(bring, variables):
    return bring(json.dumps({"dependencies": ["alpha"], "variables": variables}, indent=1))


def test_a_variable_named_like_a_secret_is_dropped(bring):
    names = """PGPASSWORD SSHPASS MYSQL_PWD DB_PASSWORD REDISCLI_AUTH GPG_PASSPHRASE OPENAI_KEY
        SECRET_KEY_BASE GITHUB_TOKEN_RO DB_PASSWORD2 dbPassword AZURE_DEVOPS_EXT_PAT NGCAPIKEY
        AWS_SECRET_ACCESS_KEY REGISTRY_CREDENTIALS ADMIN_PW"""
    result = imported(bring, dict.fromkeys(names.split(), "hunter2") | {"PIN_PASS": "1234"})
    assert result.recipe.activation.env == ()
    assert {tuple(result.outcomes(name)) for name in names.split()} == {("dropped",)}
    assert "hunter2" not in result.text + repr(result.imported)


@pytest.mark.parametrize(
    "value",
    [
        "postgresql://ann:hunter2@db.example.org/x",
        "redis://:hunter2@cache.example.org",
        "host=db user=ann password=hunter2",
        "--user ann --password hunter2",
        "Authorization: Bearer hunter2",
        '{"token": "hunter2"}',
        "hf_hunter2" + "A" * 24,
        "-----BEGIN PRIVATE KEY-----\nhunter2",
    ],
)
def test_a_value_that_shows_a_secret_is_dropped(bring, value):
    result = imported(bring, {"CONNECTION": value})
    assert result.outcomes("CONNECTION") == ["dropped"]
    assert "hunter2" not in result.text + repr(result.imported)


def test_settings_with_similar_names_stay(bring):
    variables = {
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKENS": "512",
        "TOKEN_LIMIT": "512",
        "PROXY_BYPASS": "local",
        "UCX_IB_PKEY": "0x8001",
        "PGPASSFILE": "/etc/pgpass",
        "HF_TOKEN_PATH": "${HOME}/token",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/site.json",
        "DATABASE": "postgresql://ann:${PGPASSWORD}@db.example.org/x",
    }
    assert dict(imported(bring, variables).recipe.activation.env) == variables


def test_a_shells_forms_are_rewritten_or_reported(bring):
    result = imported(bring, {"PATH": "~/bin:$PATH", "ODD": "${A:+x}", "NONE": None})
    assert result.recipe.activation.env == (("PATH", "${HOME}/bin:${PATH}"),)
    assert result.outcomes("ODD") == ["dropped"]
