# Needs the same privileges as the official image: it starts as root, hands over its folders, and drops to its user.
set -eu
[ "$1" = postgres ] || exec "$@"
PATH=$PATH:$(echo /usr/lib/postgresql/*/bin)

if [ "$(id -u)" = 0 ]; then
  chown -R postgres "$PGDATA" /var/run/postgresql
  chmod 700 "$PGDATA"
  exec setpriv --reuid postgres --regid postgres --init-groups sh "$0" "$@"
fi

if [ -z "${POSTGRES_PASSWORD:-}" ]; then
  echo 'POSTGRES_PASSWORD is not set' >&2
  exit 1
fi
echo "$POSTGRES_PASSWORD" > /tmp/password
initdb --no-sync --pwfile /tmp/password --auth-host scram-sha-256 --auth-local trust
exec "$@"
