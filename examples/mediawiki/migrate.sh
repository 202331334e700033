# Makes the tables of an empty database, and brings those of any other up to date.
set -eu
run() { php /usr/share/mediawiki/maintenance/run.php "$@"; }
sql() { php -r '(new mysqli(getenv("DB_HOST"), getenv("DB_USER"), getenv("DB_PASSWORD"), getenv("DB_NAME"), getenv("DB_PORT")))->query($argv[1]);' "$1"; }
has() { sql "SELECT 1 FROM $1 LIMIT 1" >/dev/null 2>&1; }

if ! has page; then
    private=$(mktemp -d)
    trap 'rm -rf "$private"' EXIT
    printf %s "$DB_PASSWORD" >"$private/database"
    printf %s "$ADMIN_PASSWORD" >"$private/admin"
    run install --confpath "$private" --dbserver "$DB_HOST:$DB_PORT" --dbname "$DB_NAME" --dbuser "$DB_USER" --dbpassfile "$private/database" \
        --passfile "$private/admin" "Opening Night" Admin
fi
run update --quick --conf "$PWD/LocalSettings.php"
has sessions || sql "CREATE TABLE sessions LIKE objectcache"
