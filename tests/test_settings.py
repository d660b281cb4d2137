"""Config files as people save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.gate.errors import SetupError
from sayso.settings import Settings, config_file, read_variables, save_variables


def write(data):
    config_file().parent.mkdir(parents=True, exist_ok=True)
    config_file().write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.mark.parametrize(
    "text",
    [
        "SAYSO_ADMINS=UALICE,UBOB\nSAYSO_CHANNEL=#ops\n",
        "\ufeffSAYSO_ADMINS=UALICE,UBOB\r\nSAYSO_CHANNEL=#ops",
        "# ours\n\nexport SAYSO_ADMINS = \"UALICE, UBOB,\"  # on call\n  SAYSO_CHANNEL='#ops'\n",
        "SAYSO_CHANNEL=#ops\n\ufeffSAYSO_ADMINS=UALICE,UBOB\n",
        "sayso_admins=UALICE UBOB\nSayso_Channel=#ops\n",
        "SAYSO_ADMINS=UDAVE\nnot ours at all\nSAYSO_ADMINS=UALICE,UBOB\nSAYSO_CHANNEL=#ops\nSAYSO_VERSION=1\n",
        "SAYSO_ADMINS=UALICE,UBOB\nSAYSO_CHANNEL= '#ops'\n",
    ],
)
def test_each_usual_form_reads_like_the_clean_one(text):
    write(text)
    settings = Settings.load()
    assert (settings.admin_names, settings.channel) == (["UALICE", "UBOB"], "#ops")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("\n\nSAYSO_ADMINS: xoxb-secret\n", "line 3: write it as NAME=value"),
        ("SAYSO_ADMINS:xoxb-secret\n", "line 1: write it as NAME=value"),
        ("set SAYSO_ADMINS=xoxb-secret\n", "NAME=value"),
        ("A=1\nSLACK_BOT_TOKEN='xoxb-secret\n", "line 2: write it as NAME=value, and close any quote"),
        ("A='xoxb-secret\nSAYSO_ADMINS=UBOB\nB=2'\n", "a quote is left open"),
        ("SAYSO_TOKEN=“xoxb-secret”\n", "curly quotes"),
        ("SAYSO_ADMIN=UBOB\n", "Did you mean SAYSO_ADMINS?"),
        ("SAYSO_CHANNEL = #ops\n", "SAYSO_CHANNEL='#"),
        ("SAYSO_ADMINS=UALICE,\n  UBOB\n", "line 2: write it as NAME=value"),
        ("SAYSO_ADMINS=UBOB\n".encode("utf-16"), "UTF-8"),
        ("SAYSO_ADMINS=UBOB\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_line_that_would_be_lost_is_an_error_that_quotes_no_secret(data, cause):
    write(data)
    with pytest.raises(SetupError) as raised:
        Settings.load()
    assert cause in str(raised.value)
    assert "xoxb-secret" not in str(raised.value)


def test_only_a_server_reads_the_working_folder_and_the_environment_wins(monkeypatch, tmp_path):
    write("SAYSO_URL=http://127.0.0.1:1\nSAYSO_CHANNEL=file\n")
    (tmp_path / ".env").write_text("SAYSO_URL=http://127.0.0.1:2\nSAYSO_CHANNEL=folder\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAYSO_CHANNEL", "environment")
    client, server = Settings.load(), Settings.load(dotenv=True)
    assert (client.url, client.channel) == ("http://127.0.0.1:1", "environment")
    assert (server.url, server.channel) == ("http://127.0.0.1:2", "environment")


def test_a_relative_home_does_not_lead_into_the_working_folder(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    monkeypatch.setenv("HOME", ".")
    assert config_file().is_absolute()


@pytest.mark.parametrize(
    ("listen", "url"),
    [("0.0.0.0:9000", "http://127.0.0.1:9000"), ("[::]:9000", "http://[::1]:9000"), ("x", "http://127.0.0.1:8470")],
)
def test_clients_follow_the_listening_address_unless_given_a_url(listen, url):
    assert Settings.of({"SAYSO_LISTEN": listen}).url == url
    assert Settings.of({"SAYSO_LISTEN": listen, "SAYSO_URL": "http://sayso.test"}).url == "http://sayso.test"


@given(value=st.text("ab #$'\"\\={}é", min_size=1).map(str.strip).filter(bool))
def test_a_saved_value_reads_back_the_same(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "saved.env"
    save_variables(path, {"SAYSO_CHANNEL": value, "SAYSO_ADMINS": "UBOB"})
    assert read_variables(path) == {"SAYSO_CHANNEL": value, "SAYSO_ADMINS": "UBOB"}


PLACEHOLDERS = [
    *("${ADMIN_VALUE}", "$ADMIN_VALUE", "$x", "${X:-d}", "%X%", "%DB_NAME%", "{{ x }}", "${{ secrets.X }}"),
    *("<your-token>", "<paste it here>", "$(cat file)", "`cat file`", "$env:X", "{name}"),
]


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
@pytest.mark.parametrize(
    "line",
    [
        *(f"{name}=*" for name in Settings.__struct_encode_fields__),
        "SAYSO_TOKENS=ci:ask:real-one,ops:admin:*",
        "SAYSO_DATABASE=/srv/*/x.db",
        "SAYSO_DATABASE=postgresql://sayso:real-one@*/sayso",
        "SAYSO_DATABASE=postgresql://*:real-one@db/sayso",
        "SAYSO_ADMINS=UALICE,*",
    ],
)
def test_a_placeholder_is_refused_by_its_settings_name(monkeypatch, line, placeholder):
    name, value = line.replace("*", placeholder).split("=", 1)
    write(f"{name}={value}\n")
    for load in (Settings.load, lambda: Settings.of({name: value})):
        with pytest.raises(SetupError, match=f"{name} holds a placeholder") as raised:
            load()
        assert "real-one" not in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "SAYSO_TOKENS=ops:admin:sayso_$ADMIN_SECRET",
        "SAYSO_TOKENS=ops:admin:YOUR_TOKEN_HERE",
        "SAYSO_TOKENS=ops:admin:prod-$suffix",
        "SAYSO_TOKENS=ops:admin:$A$B",
        "SAYSO_TOKENS=auditor:read:SECRET",
        "SAYSO_DATABASE=./~/x.db",
        "SAYSO_DATABASE=~no-such-user/x.db",
        *(f"SAYSO_DATABASE=postgres://u:{each}@db/x" for each in ("${P}", "$DB_PASS", "<password>", "[YOUR-PASSWORD]")),
    ],
)
def test_less_obvious_placeholders_are_refused(line):
    write(line)
    with pytest.raises(SetupError, match="placeholder"):
        Settings.load()


@pytest.mark.parametrize(
    "line",
    [
        *(f"SAYSO_DATABASE=postgres://u:{each}@db/x" for each in ("pa$$word", "$ecret", "a$B_C9", "%C3%A9", "a${b")),
        "SAYSO_DATABASE=postgres://u@%2Fvar%2Frun/caf%C3%A9?password=pa$word&options=-c%20a%3Db",
        "SAYSO_DATABASE=~/x.db",
        "SAYSO_TOKENS=ops:admin:x9$Kq2<z%Lw%7",
        "SAYSO_ADMINS=<@UALICE>,<!subteam^S1>",
        "SAYSO_CHANNEL=<#COPS|ops>",
        "SAYSO_CHANNEL=<https://acme.slack.com/archives/COPS>",
    ],
)
def test_a_real_value_that_only_resembles_one_is_kept(line):
    write(line)
    name, value = line.split("=", 1)
    assert getattr(Settings.load(), name.removeprefix("SAYSO_").lower()) == value


def test_a_quoted_value_may_span_lines_and_a_foreign_line_is_passed_in_silence(caplog):
    write("not ours at all\nSAYSO_TOKENS='a:ask:one,\nb:ask:two'  # it's ours\nSAYSO_CHANNEL=ops\n")
    assert (Settings.load().tokens, Settings.load().channel, caplog.text) == ("a:ask:one,\nb:ask:two", "ops", "")
