# Makes the tables of an empty database, and brings those of any other up to date.
set -eu
run() { php /usr/share/mediawiki/maintenance/run.php "$@"; }

if ! php -r '(new mysqli(getenv("DB_HOST"), getenv("DB_USER"), getenv("DB_PASSWORD"), getenv("DB_NAME"), getenv("DB_PORT")))->query("SELECT 1 FROM page LIMIT 1");' >/dev/null 2>&1; then
    private=$(mktemp -d)
    trap 'rm -rf "$private"' EXIT
    printf %s "$DB_PASSWORD" >"$private/database"
    printf %s "$ADMIN_PASSWORD" >"$private/admin"
    run install --confpath "$private" --dbserver "$DB_HOST:$DB_PORT" --dbname "$DB_NAME" --dbuser "$DB_USER" --dbpassfile "$private/database" \
        --passfile "$private/admin" "Opening Night" Admin
fi
# A purge would empty the table that holds the sessions, and sign everyone out.
run update --quick --nopurge --conf "$PWD/LocalSettings.php"
