"""Where each program takes a password. To teach masking another, add a row.

Long options that say what they hold, such as `--password` and `--api-key`, need no row.
"""

from itertools import pairwise
from typing import NamedTuple

from sayso.gate.commands import runners
from sayso.gate.masking.values import is_mixed


class Row(NamedTuple):
    """Lists are separated by spaces."""

    programs: str
    # The password follows one of these, in the same word or the next.
    flags: str = ""
    # Short flags that take no value, and so may come first in a cluster, as `s` does in `curl -su`.
    switches: str = ""
    # The row holds only after one of these words.
    subcommands: str = ""
    # A pattern for the start of the value, which stays. A value without it holds no password.
    prefix: str = ""
    # The password is never the next word: `mysql -p shop` prompts for one, and opens `shop`.
    attached: bool = False
    # The password is always the next word: `openssl -key` is not `-k` with the password `ey`.
    apart: bool = False
    # The first argument is another program, with flags of its own.
    wraps: bool = False
    # The flag takes no value, and says that the password is somewhere else. With no flags, it always is.
    on_stdin: bool = False
    is_last: bool = False


_USER = "[^:]*:"
_MYSQL = "mysql mysqldump mysqladmin mysqlimport mysqlshow mysqlcheck mysqlpump mysqlbinlog mysqlslap mysqlsh mycli"
_MARIADB = "mariadb mariadb-dump mariadb-admin mariadb-import mariadb-check mariadb-backup mariabackup xtrabackup"
_MONGO = "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat mongotop mongofiles"
_LDAP = "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami"
_REDIS = "redis-cli valkey-cli keydb-cli redis-benchmark"
_LOG_IN = "docker podman buildah skopeo nerdctl helm oras crane az oc cf argocd"

ROWS = (
    Row("curl", "-u -U --user --proxy-user", switches="0123456#aBfgGiIjJklLMnNOpqRsSvVZ", prefix=_USER),
    Row("curl", "-E --cert", prefix=_USER),
    Row("curl", "--pass --oauth2-bearer"),
    Row("curl", "-b --cookie", switches="fiIkLsSv", prefix="[^=]*="),
    Row("http https xh", "-a --auth", prefix=_USER),
    Row("lftp", "-u", prefix="[^,]*,"),
    Row(f"{_MYSQL} {_MARIADB}", "-p", switches="ABbCcEfGHNnqrstvX", attached=True),
    Row("mysqladmin mariadb-admin", "password"),
    Row(_MONGO, "-p", switches="v"),
    Row(_REDIS, "-a --pass", switches="cx"),
    Row(_REDIS, "auth AUTH", is_last=True),
    Row(_REDIS, "requirepass masterauth"),
    Row("redis-server", "--requirepass --masterauth"),
    Row("sqlcmd bcp osql mosquitto_pub mosquitto_sub", "-P"),
    Row("cqlsh cypher-shell rabbitmqadmin", "-p"),
    Row("rabbitmqctl", "add_user change_password authenticate_user", is_last=True),
    Row("sshpass", "-p", switches="v", wraps=True),
    Row(_LOG_IN, "-p", subcommands="login"),
    Row("skopeo podman buildah", "--creds --src-creds --dest-creds", prefix=_USER),
    Row("openssl", "-passin -passout -pass -password", prefix="pass:"),
    Row("openssl", "-k -K", apart=True),
    Row("keytool jarsigner", "-storepass -keypass -srcstorepass -deststorepass -srckeypass -destkeypass"),
    Row("ssh-keygen", "-N -P", switches="pqy"),
    Row(_LDAP, "-w", switches="cLvxZ"),
    Row("smbclient rpcclient", "-U --user", prefix="[^%]*%"),
    Row("twine", "-p"),
    Row("gh", "-b --body", subcommands="secret"),
    Row("ipmitool", "-P"),
    Row("zip unzip", "-P", switches="0123456789ejloqrtv"),
    Row("7z 7za 7zz rar unrar", "-p", attached=True),
    Row("useradd usermod", "-p", switches="mr"),
    Row("nmcli", "password wifi-sec.psk"),
    Row("htpasswd", "-b", switches="BcdmnpsvD25", is_last=True),
    Row("htpasswd", "-i", switches="BcdmnpsvD25", on_stdin=True),
    Row("sudo", "-S --stdin", switches="EHkn", wraps=True, on_stdin=True),
    Row("passwd", "--stdin", on_stdin=True),
    Row("chpasswd", prefix=_USER, on_stdin=True),
    Row("kinit", on_stdin=True),
    Row("gh", "--with-token", subcommands="login", on_stdin=True),
    Row("gpg gpg2", "--passphrase-fd", on_stdin=True),
)

# What is echoed may reach a shell too.
REREADERS = runners.REREADERS | {"echo"}
# What these read on standard input may be a program, or the contents of a file.
INTERPRETERS = frozenset(
    [
        "sh",
        "bash",
        "zsh",
        "dash",
        "ksh",
        "ash",
        "su",
        "python",
        "python3",
        "perl",
        "ruby",
        "node",
        "xargs",
        "at",
        "tee",
        "psql",
        "mysql",
    ]
)
# `find -exec` aside, these run no other program. So in `mkdir mysql -pv`, `mysql` is a name and `-pv` no password.
ORDINARY = frozenset(
    [
        "mkdir",
        "cp",
        "mv",
        "rm",
        "ls",
        "ps",
        "find",
        "grep",
        "tar",
        "scp",
        "rsync",
        "chown",
        "chmod",
        "netstat",
        "ss",
        "pgrep",
        "pkill",
        "man",
        "tail",
        "cat",
    ]
)
# The word after one of these is a name, even if a program has it too: `docker run --name mysql -p3306`.
NAMING = frozenset({"--name", "--link", "--user", "--host", "-name", "-iname", "-user", "-group", "-u", "-h", "-D"})

_POSTGRES = "psql pg_dump pg_dumpall pg_restore pg_basebackup createdb dropdb createuser dropuser vacuumdb reindexdb"
_PROMPTING = frozenset(f"{_POSTGRES} {_MYSQL} {_MARIADB}".split()) - {"mycli"}


def prompts(words: list[str], following: str) -> bool:
    """Whether `--password` after these words only asks for one, as in `pg_dump --password shop`."""
    for index, (word, after) in enumerate(pairwise([*words, "--password"])):
        if word.lstrip("\"'").rpartition("/")[2] in _PROMPTING:
            # Further along, it may only be a name: `docker exec mysql deploy --password hunter2`.
            if index == 0 or (after.startswith("-") and not is_mixed(following)):
                return True
    return False
